//! The feed of notices: reading it, handing each notice to a consumer, and deleting old ones.

pub(crate) mod consume;
pub(crate) mod read;
pub(crate) mod retention;

use abide_domain::ports::{LocationFilter, NoticeQuery, StoreError, Tenants};
use abide_schema::NoticeId;

use crate::shared::Shared;

/// A query for everyone's notices.
pub(crate) fn all_after(after: NoticeId, limit: usize) -> NoticeQuery {
    NoticeQuery { locations: LocationFilter::new(Tenants::All, None), root: None, after, limit }
}

/// Wakes this runtime's readers, if it has any, when another process has added notices.
pub(crate) async fn look_for_notices(shared: &Shared) -> Result<(), StoreError> {
    if shared.feed_end.receiver_count() > 0 {
        let last = shared.store.inner.notices(&all_after(NoticeId::default(), 0)).await?.last;
        shared.feed_end.send_if_modified(|seen| std::mem::replace(seen, last) != last);
    }
    Ok(())
}
