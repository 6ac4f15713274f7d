//! Reads the oldest due sessions from the store: as many as can run soon, and some of each tenant's.

use std::time::Duration;

use abide_domain::ports::{Capability, Due, DueQuery, StoreError, Tenants};
use abide_schema::{SessionId, Timestamp};

use super::slots::Queued;
use crate::{Scope, shared::Shared};

/// How many due sessions a scan remembers, beyond those that it has slots for.
pub(super) const BACKLOG: usize = 256;
const PAGE: usize = 512;
/// Of more tenants than this, each scan reads another choice.
const MAX_TENANTS: usize = 64;

/// Due sessions that this runtime could run, oldest first.
pub(super) async fn read(shared: &Shared) -> Result<Vec<Queued>, StoreError> {
    let store = &shared.store.inner;
    let wanted = shared.slots.free().saturating_add(BACKLOG);
    let mut backlog = read_oldest(shared, &Tenants::All, wanted).await?;
    if backlog.len() < wanted || !store.supports(Capability::Tenants) {
        return Ok(backlog);
    }
    // One tenant's older work may hide all of another's.
    let mut tenants = store.due_tenants(&shared.policy.pool, shared.clock.now()).await?;
    if tenants.len() > MAX_TENANTS {
        let start = (shared.entropy)() % tenants.len() as u128;
        tenants.rotate_left(start as usize);
        tenants.truncate(MAX_TENANTS);
    }
    if tenants.len() > 1 {
        let share = wanted.div_ceil(tenants.len());
        for tenant in tenants {
            backlog.extend(read_oldest(shared, &Tenants::Only(tenant), share).await?);
        }
        backlog.sort_unstable();
        backlog.dedup();
    }
    Ok(backlog)
}

/// How long the oldest session that no runtime has taken has been due.
pub(crate) async fn oldest_wait(shared: &Shared) -> Result<Duration, StoreError> {
    let now = shared.clock.now();
    let mut longest = Duration::ZERO;
    // The lowest due times of each kind are markers, and say nothing about how long work has waited.
    let first_accepted = Due::at_once(Timestamp(2));
    let first_timer = Timestamp(1);
    for after in [first_accepted, first_timer].map(starting_at) {
        let query = DueQuery { pool: shared.policy.pool.clone(), now, after, limit: 1 };
        let first = shared.store.inner.due(&query).await?.pop();
        longest =
            longest.max(first.map(|due| now.since(Due::waiting_since(due.at))).unwrap_or_default());
    }
    Ok(longest)
}

/// The cursor of a query that begins with the sessions that are due at this time.
fn starting_at(at: Timestamp) -> Option<Due> {
    Some(Due { at, session: SessionId::from_bits(0) })
}

async fn read_oldest(
    shared: &Shared,
    tenants: &Tenants,
    wanted: usize,
) -> Result<Vec<Queued>, StoreError> {
    let (mut oldest, stopped_at) = read_due(shared, tenants, None, wanted).await?;
    // The store lists all work that is due at once before any timer, however old that is.
    if stopped_at.is_some_and(|last| last.at < Timestamp::EPOCH) {
        let before_all_timers = starting_at(Timestamp(-1));
        oldest.extend(read_due(shared, tenants, before_all_timers, wanted).await?.0);
    }
    oldest.sort_unstable();
    oldest.dedup();
    oldest.truncate(wanted);
    Ok(oldest)
}

/// At least `wanted` sessions, if there are as many. Also returns the last row read, unless it has
/// read all.
async fn read_due(
    shared: &Shared,
    tenants: &Tenants,
    after: Option<Due>,
    wanted: usize,
) -> Result<(Vec<Queued>, Option<Due>), StoreError> {
    let (store, now) = (&shared.store.inner, shared.clock.now());
    let limit = PAGE.min(wanted.saturating_mul(2));
    let mut query = DueQuery { pool: shared.policy.pool.clone(), now, after, limit };
    let mut found = Vec::new();
    loop {
        let page = match tenants {
            Tenants::All => store.due(&query).await?,
            Tenants::Only(tenant) => store.tenant_due(tenant.as_ref(), &query).await?,
        };
        query.after = page.last().filter(|_| page.len() == limit).cloned();
        let ours = page.into_iter().filter(|due| is_wanted(shared, &due.session, now));
        found.extend(
            ours.map(|Due { at, session }| Queued { since: Due::waiting_since(at), session }),
        );
        if query.after.is_none() || found.len() >= wanted {
            return Ok((found, query.after));
        }
    }
}

/// Whether this runtime would run the session, and is not at it already.
pub(super) fn is_wanted(shared: &Shared, session: &SessionId, now: Timestamp) -> bool {
    let runs_all = shared.options.scope == Scope::All;
    shared.hub.find(session).map_or(runs_all, |channel| !channel.is_awake())
        && !shared.backoff.holds_back(session, now)
}
