//! A circuit breaker for each model, so that many waiting sessions do not all retry one that is down.
//!
//! While a model is failing, about one retry a second is sent as a probe. The others are skipped,
//! and wait again as if they had failed. The first output of any response lets them all through.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use abide_schema::Timestamp;

use crate::shared::lock;

/// How many transient errors in a row open the breaker. One session's own retries are more than a
/// probe's interval apart by then, so a session that is alone is never skipped.
const THRESHOLD: u32 = 8;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_MODELS: usize = 1024;

#[derive(Default)]
struct Failing {
    errors: u32,
    last_probe: Option<Timestamp>,
}

/// The models whose last request failed, by origin.
#[derive(Default)]
pub(crate) struct Breakers(Mutex<BTreeMap<String, Failing>>);

impl Breakers {
    /// Whether a retry should be sent now. If so, it counts as the probe.
    pub(crate) fn admits_retry(&self, origin: &str, now: Timestamp) -> bool {
        let mut models = lock(&self.0);
        let Some(failing) = models.get_mut(origin).filter(|it| it.errors >= THRESHOLD) else {
            return true;
        };
        let is_due =
            failing.last_probe.is_none_or(|last| now < last || now >= last + PROBE_INTERVAL);
        if is_due {
            failing.last_probe = Some(now);
        }
        is_due
    }

    pub(crate) fn record_success(&self, origin: &str) {
        lock(&self.0).remove(origin);
    }

    pub(crate) fn record_transient_error(&self, origin: &str) {
        let mut models = lock(&self.0);
        if models.len() < MAX_MODELS || models.contains_key(origin) {
            let failing = models.entry(origin.to_owned()).or_default();
            failing.errors = failing.errors.saturating_add(1);
        }
    }
}
