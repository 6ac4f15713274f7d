//! What this runtime has seen of the store's availability.

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide_schema::Timestamp;

use crate::shared::lock;

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Health {
    /// How many appends have found the store unavailable, and are still being tried.
    failing_writes: AtomicUsize,
    scans: Mutex<Scans>,
    last_warning: Mutex<Option<Timestamp>>,
}

#[derive(Default)]
struct Scans {
    last_success: Option<Timestamp>,
    has_failed_since: bool,
    /// From the last success before some failures to the first after them.
    last_outage: Option<Range<Timestamp>>,
}

/// Counts one append as failing, until it is dropped.
pub(crate) struct FailingWrite<'a>(&'a Health);

impl Health {
    pub(crate) fn write_is_failing(&self) -> FailingWrite<'_> {
        self.failing_writes.fetch_add(1, Ordering::Relaxed);
        FailingWrite(self)
    }

    pub(crate) fn has_failing_writes(&self) -> bool {
        self.failing_writes.load(Ordering::Relaxed) > 0
    }

    /// Every session meets an outage many times, and the log needs it only now and then.
    pub(crate) fn warn(&self, cause: &str, now: Timestamp) {
        let mut last = lock(&self.last_warning);
        if last.is_none_or(|last| !(last..last + WARNING_INTERVAL).contains(&now)) {
            *last = Some(now);
            tracing::warn!(cause, "the store is unavailable; trying again");
        }
    }

    pub(crate) fn record_scan(&self, succeeded: bool, now: Timestamp) {
        let mut scans = lock(&self.scans);
        if succeeded {
            if let Some(began) = scans.last_success.filter(|_| scans.has_failed_since) {
                // A shorter failure right after an outage must not replace it.
                let earlier = scans
                    .last_outage
                    .take()
                    .filter(|earlier| now.since(earlier.end) < earlier.end.since(earlier.start));
                scans.last_outage = Some(earlier.unwrap_or(began..now));
            }
            scans.last_success = Some(now);
        }
        scans.has_failed_since = !succeeded;
    }

    /// Whether a lease that ends at `expires_at` may have run out only because of an outage that
    /// ended less than one `lease` ago.
    pub(crate) fn expired_during_outage(
        &self,
        expires_at: Timestamp,
        now: Timestamp,
        lease: Duration,
    ) -> bool {
        lock(&self.scans).last_outage.as_ref().is_some_and(|outage| {
            outage.end.since(outage.start) >= lease / 2
                && expires_at > outage.start
                && (outage.end..outage.end + lease).contains(&now)
        })
    }
}

impl Drop for FailingWrite<'_> {
    fn drop(&mut self) {
        self.0.failing_writes.fetch_sub(1, Ordering::Relaxed);
    }
}
