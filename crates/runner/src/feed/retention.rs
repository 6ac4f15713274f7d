//! Deletes the notices that are past the feed's retention, and that no consumer has yet to get.

use std::{sync::Arc, time::Duration};

use abide_domain::ports::{Capability, StoreError};
use abide_schema::NoticeId;

use super::all_after;
use crate::{Scope, shared::Shared};

const PAGE: usize = 1024;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_mins(10);

/// Runs until the runtime shuts down. It waits first, so that this runtime's consumers are known.
pub(crate) async fn enforce(shared: Arc<Shared>) {
    if shared.options.scope != Scope::All || !shared.store.inner.supports(Capability::Feed) {
        return;
    }
    let interval = (shared.options.feed_retention / 10).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    while shared.draining.run_until_cancelled(shared.sleep(interval)).await.is_some() {
        if let Some(Err(error)) = shared.draining.run_until_cancelled(delete_old(&shared)).await {
            tracing::warn!(%error, "cannot delete old notices yet");
        }
    }
}

async fn delete_old(shared: &Shared) -> Result<(), StoreError> {
    let store = &shared.store.inner;
    loop {
        let page = store.notices(&all_after(NoticeId::default(), PAGE)).await?.notices;
        let now = shared.clock.now();
        let consumers =
            store.consumers().await?.into_iter().filter(|it| it.holds_notices_back(now));
        let done_through = consumers.map(|it| it.done_through).min().unwrap_or(NoticeId(u64::MAX));
        let is_old = |it: &&abide_schema::Notice| {
            it.id <= done_through && now.since(it.time) >= shared.options.feed_retention
        };
        let Some(last) = page.iter().take_while(is_old).last() else { return Ok(()) };
        store.forget_notices(last.id).await?;
    }
}
