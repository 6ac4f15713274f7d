//! Listing and searching sessions, with whatever help the store can give.

use abide_domain::{
    ports::{Capability, SessionOrder, SessionQuery},
    projection::SessionRow,
};
use abide_schema::SessionInfo;

use crate::{Error, Runtime};

/// How many rows to read at a time, once a store has given some that were not asked for.
const SCAN_ROWS: usize = 256;

impl Runtime {
    /// A page of its tenant's sessions, of every pool. By default the newest comes first.
    pub async fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionInfo>, Error> {
        let store = &self.shared.store;
        let mut query = query.clone();
        query.tenants = self.own_tenant();
        query.after = query.after.map(|id| id.within(self.tenant_name()));
        let is_by_update = query.order == SessionOrder::Updated;
        if is_by_update
            && query.after_updated.is_none()
            && let Some(after) = &query.after
        {
            let Some(row) = store.session(after).await? else { return Ok(Vec::new()) };
            query.after_updated = Some(row.progress.time_updated);
        }
        let rows = if is_by_update && !store.inner.supports(Capability::UpdatedOrder) {
            self.latest_of_all(&query).await?
        } else {
            self.matching_rows(query).await?
        };
        self.describe_all(rows).await
    }

    /// Reads on until the page is full, since a store may give rows that do not match.
    async fn matching_rows(&self, mut query: SessionQuery) -> Result<Vec<SessionRow>, Error> {
        let wanted = query.limit;
        let mut found = Vec::new();
        loop {
            let rows = self.shared.store.sessions(&query).await?;
            let last = rows.get(query.limit.saturating_sub(1)).map(SessionRow::updated_place);
            found.extend(
                rows.into_iter().filter(|row| {
                    query.matches(&row.details.profile, row.details.title.as_deref())
                }),
            );
            match last {
                Some((time, key)) if found.len() < wanted => {
                    query = query.after_updated(key, time).limit(wanted.max(SCAN_ROWS));
                }
                _ => {
                    found.truncate(wanted);
                    return Ok(found);
                }
            }
        }
    }

    /// Orders the sessions of a store that cannot, and holds only two pages while it does.
    async fn latest_of_all(&self, query: &SessionQuery) -> Result<Vec<SessionRow>, Error> {
        let mut scan = query.clone().order(SessionOrder::Created).after(None).limit(SCAN_ROWS);
        let mut latest = Vec::new();
        loop {
            let rows = self.matching_rows(scan.clone()).await?;
            scan.after = rows.get(SCAN_ROWS - 1).map(|row| row.details.profile.key());
            latest.extend(rows);
            query.keep_latest(&mut latest, SessionRow::updated_place);
            if scan.after.is_none() {
                return Ok(latest);
            }
        }
    }
}
