//! Figures for monitoring: what this runtime has done since it started, and what its store holds.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use abide_domain::{
    Event, EventBody,
    ports::{Append, Capability, SessionCount},
};
use abide_schema::Usage;

use crate::{Error, Runtime, dispatch::backlog, feed, shared::lock};

/// Later models count as one, so that no session can make the labels grow for ever.
const MAX_MODELS: usize = 64;
const BOUNDS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0];

/// A runtime's figures at one moment. They are of all tenants.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Metrics {
    /// The sessions of its pool, if the store can count them.
    pub sessions: Vec<SessionCount>,
    /// How long the oldest work of its pool that no runtime has taken has been due.
    pub oldest_due: Duration,
    /// For each consumer of the feed, the age of the oldest notice that it has yet to get.
    pub consumer_lag: BTreeMap<String, Duration>,
    /// How many sessions this runtime is running.
    pub running: usize,
    /// How long its commits have taken, retries included.
    pub commits: Histogram,
    /// How many sessions it has recovered.
    pub recoveries: u64,
    /// What it has asked of each model.
    pub models: BTreeMap<String, ModelMetrics>,
}

/// What one runtime has asked of one model.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelMetrics {
    /// How long its responses have taken, to their end.
    pub responses: Histogram,
    /// How many of them failed.
    pub failures: u64,
    /// The tokens. The cost is that of the responses which have a price.
    pub usage: Usage,
}

/// Durations, counted by their size.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Histogram {
    within: [u64; BOUNDS.len()],
    count: u64,
    sum: Duration,
}

impl Histogram {
    /// Each bound in seconds, with how many durations were no longer than it.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS.into_iter().zip(self.within)
    }

    /// How many there were.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// All of them together.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    fn record(&mut self, duration: Duration) {
        self.count += 1;
        self.sum = self.sum.saturating_add(duration);
        for (bound, within) in BOUNDS.into_iter().zip(&mut self.within) {
            *within += u64::from(duration.as_secs_f64() <= bound);
        }
    }
}

/// The share of the [`Metrics`] that a runtime counts itself.
#[derive(Default)]
pub(crate) struct Meters(Mutex<Metrics>);

impl Meters {
    pub(crate) fn record_commit(&self, append: &Append, events: &[Event], took: Duration) {
        let mut metrics = lock(&self.0);
        metrics.commits.record(took);
        let is_recovery = |event: &Event| matches!(event.body, EventBody::RecoveryPlanned { .. });
        metrics.recoveries += u64::from(events.iter().any(is_recovery));
        for spending in &append.spending {
            // A counter must not vanish, so a response without a price adds nothing to the cost.
            let total = &mut metrics.model(&spending.model).usage;
            let costs = total.cost_micros.into_iter().chain(spending.usage.cost_micros);
            let known_cost = costs.reduce(u64::saturating_add);
            *total += spending.usage;
            total.cost_micros = known_cost;
        }
    }

    pub(crate) fn record_response(&self, origin: &str, took: Duration, has_failed: bool) {
        let mut metrics = lock(&self.0);
        let model = metrics.model(origin);
        model.responses.record(took);
        model.failures += u64::from(has_failed);
    }
}

impl Metrics {
    fn model(&mut self, origin: &str) -> &mut ModelMetrics {
        let has_room = self.models.len() < MAX_MODELS || self.models.contains_key(origin);
        self.models.entry(if has_room { origin } else { "other" }.to_owned()).or_default()
    }
}

impl Runtime {
    /// Its figures now. Counting the sessions reads the row of each.
    pub async fn metrics(&self) -> Result<Metrics, Error> {
        let shared = &self.shared;
        let (store, now) = (&shared.store.inner, shared.clock.now());
        let mut metrics = lock(&shared.meters.0).clone();
        metrics.running = shared.slots.running();
        metrics.oldest_due = backlog::oldest_wait(shared).await?;
        if store.supports(Capability::SessionCounts) {
            metrics.sessions = store.count_sessions(self.pool()).await?;
        }
        if store.supports(Capability::Feed) {
            for consumer in
                store.consumers().await?.into_iter().filter(|it| it.holds_notices_back(now))
            {
                let next =
                    store.notices(&feed::all_after(consumer.done_through, 1)).await?.notices.pop();
                let lag = next.map(|notice| now.since(notice.time)).unwrap_or_default();
                metrics.consumer_lag.insert(consumer.name, lag);
            }
        }
        Ok(metrics)
    }
}
