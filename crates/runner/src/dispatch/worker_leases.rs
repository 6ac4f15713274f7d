//! Ends the claims of workers that have stopped sending heartbeats.
//!
//! A worker cannot renew its lease while no runtime is up, or while the store is down. So only the
//! time for which this runtime has been able to take a heartbeat counts against a lease.

use std::{collections::VecDeque, ops::Range, sync::Arc, time::Duration};

use abide_domain::{
    Action, Report,
    ports::{
        Capability, RemoteCall, RemoteCallFilter, RemoteCallQuery, StoreError, Tenants, WorkerLease,
    },
};
use abide_schema::Timestamp;
use futures_util::future::join_all;

use crate::{Error, Scope, shared::Shared};

const PAGE: usize = 256;
/// How much later than planned a check may come, before the process counts as having been paused.
const LATENESS: Duration = Duration::from_millis(500);
const MAX_OUTAGES: usize = 64;

/// Checks the leases at each poll, until the runtime shuts down.
pub(crate) async fn watch(shared: Arc<Shared>) {
    let store = &shared.store;
    if shared.options.scope != Scope::All || !store.inner.supports(Capability::RemoteCalls) {
        return;
    }
    let interval = shared.options.poll_interval;
    let mut uptime = Uptime::new(shared.clock.now(), interval + LATENESS);
    while shared.draining.run_until_cancelled(shared.sleep(interval)).await.is_some() {
        let now = shared.clock.now();
        uptime.record(now, !store.health.has_failing_writes());
        let is_over = |held: &WorkerLease| uptime.since(held.renewed_at) >= held.duration();
        match end_claims(&shared, Tenants::All, RemoteCallFilter::Expired(now), is_over).await {
            Ok(()) => {}
            Err(error @ (Error::Store(StoreError::Unavailable(_)) | Error::ShutDown)) => {
                tracing::debug!(%error, "cannot check the workers' leases");
                uptime.record(shared.clock.now(), false);
            }
            // One damaged session is no outage, and must not keep the other leases from ending.
            Err(error) => tracing::warn!(%error, "cannot end a worker's claim"),
        }
    }
}

/// Ends each claim that matches `filter` and `is_over`. It tries all, and returns the first error.
pub(crate) async fn end_claims(
    shared: &Arc<Shared>,
    tenants: Tenants,
    filter: RemoteCallFilter,
    is_over: impl Fn(&WorkerLease) -> bool,
) -> Result<(), Error> {
    let pool = shared.policy.pool.clone();
    let mut query = RemoteCallQuery { pool, tenants, filter, after: None, limit: PAGE };
    let mut result = Ok(());
    loop {
        // Without retries, since what is judged after a wait for the store would be out of date.
        let page = shared.store.inner.remote_calls(&query).await?;
        let last = page.last().filter(|_| page.len() == PAGE);
        query.after = last.map(|last| (last.offered_at, last.key.clone()));
        let ends = page.into_iter().filter_map(|RemoteCall { session, key, lease, .. }| {
            let token = lease.filter(&is_over)?.claim.token;
            let action = Action::Report { key, token, report: Report::Lost };
            Some(async move { shared.hub.channel(&session).send(shared, action.into()).await })
        });
        let ended = join_all(ends).await;
        result = result.and(ended.into_iter().try_for_each(|reply| reply.map(drop)));
        if query.after.is_none() {
            return result;
        }
    }
}

/// When this runtime could have taken a heartbeat.
struct Uptime {
    started: Timestamp,
    last_check: Timestamp,
    longest_gap: Duration,
    /// Oldest first.
    outages: VecDeque<Range<Timestamp>>,
}

impl Uptime {
    fn new(now: Timestamp, longest_gap: Duration) -> Self {
        Self { started: now, last_check: now, longest_gap, outages: VecDeque::new() }
    }

    /// Notes whether the store has been usable since the last check.
    fn record(&mut self, now: Timestamp, was_usable: bool) {
        if now < self.last_check {
            *self = Self::new(now, self.longest_gap);
        }
        let period = self.last_check..now;
        self.last_check = now;
        if was_usable && now.since(period.start) <= self.longest_gap {
            return;
        }
        match self.outages.back_mut() {
            Some(last) if last.end == period.start => last.end = now,
            _ => self.outages.push_back(period),
        }
        // Nothing is known of the time before a forgotten outage, so none of it counts.
        if self.outages.len() > MAX_OUTAGES {
            self.started = self.outages.pop_front().map_or(now, |oldest| oldest.end);
        }
    }

    /// How long it has been up between `time` and the last check.
    fn since(&self, time: Timestamp) -> Duration {
        let from = time.max(self.started);
        let down = self.outages.iter().map(|outage| outage.end.since(outage.start.max(from)));
        self.last_check.since(from).saturating_sub(down.sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GAP: Duration = Duration::from_millis(10);

    #[test]
    fn only_time_in_which_a_heartbeat_could_arrive_counts() {
        let mut uptime = Uptime::new(Timestamp(100), GAP);
        // Up for 10 ms, paused for 90, up for 10, without a store for 10, and up for 10.
        for (time, was_usable) in [(110, true), (200, true), (210, true), (220, false), (230, true)]
        {
            uptime.record(Timestamp(time), was_usable);
        }
        let counted =
            [0, 105, 150, 215, 230, 999].map(|it| uptime.since(Timestamp(it)).as_millis());
        assert_eq!(counted, [30, 25, 20, 10, 0, 0]);
    }

    #[test]
    fn a_forgotten_outage_never_counts_against_a_worker() {
        let mut uptime = Uptime::new(Timestamp(0), GAP);
        for round in 0..1000 {
            uptime.record(Timestamp(round * 101 + 100), true);
            uptime.record(Timestamp(round * 101 + 101), true);
        }
        assert_eq!(uptime.since(Timestamp(0)).as_millis(), MAX_OUTAGES as u128 + 1);
    }
}
