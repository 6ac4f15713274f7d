//! What all tasks and handles of one runtime share.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use abide_domain::{
    Now, Policy,
    ports::{Clock, Files, Lease, OwnerId, Presence},
};
use abide_schema::NoticeId;
use futures_util::future::BoxFuture;
use tokio::sync::{Notify, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Agent, Resolver, Scope, TraceContext,
    api::{next_request::Recorder, rule_warnings::RuleWarnings, tool_lists::ToolLists},
    dispatch::{
        backoff::Backoff, breaker::Breakers, hub::Hub, isolation::IsolationQueue,
        limits::LimitsByTenant, slots::Slots,
    },
    metrics::Meters,
    storage::{retrying::RetryingStore, state_cache::StateCache},
};

#[derive(Debug, Clone)]
pub(crate) struct Options {
    pub(crate) scope: Scope,
    pub(crate) lease: Duration,
    pub(crate) poll_interval: Duration,
    pub(crate) commit_delay: Duration,
    pub(crate) commit_delay_in_response: Duration,
    pub(crate) cancel_grace: Duration,
    pub(crate) max_runs: usize,
    pub(crate) feed_retention: Duration,
    pub(crate) tenant_limits: LimitsByTenant,
}

/// One runtime's adapters, settings and tasks. A session's current state is its driver's.
pub(crate) struct Shared {
    pub(crate) store: RetryingStore,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) entropy: Box<dyn Fn() -> u128 + Send + Sync>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) options: Options,
    pub(crate) defaults: Agent,
    pub(crate) resolver: Box<dyn Resolver>,
    pub(crate) files: Option<Box<dyn Files>>,
    pub(crate) recorder: Option<Recorder>,
    pub(crate) trace_context: Option<Box<dyn TraceContext>>,
    pub(crate) meters: Meters,
    pub(crate) owner: OwnerId,
    /// Given up when the runtime stops. Running tools keep their clones.
    pub(crate) presence: Mutex<Presence>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) states: StateCache,
    /// Notified when a call may have been offered to workers.
    pub(crate) offered: Notify,
    /// Changes when the feed may have grown. It holds the last notice that a scan has seen.
    pub(crate) feed_end: watch::Sender<NoticeId>,
    /// A notice wakes every reader of the feed. They take turns, so as not to crowd out other reads.
    pub(crate) feed_reads: tokio::sync::Mutex<()>,
    pub(crate) backoff: Backoff,
    pub(crate) slots: Arc<Slots>,
    pub(crate) isolation: IsolationQueue,
    pub(crate) breakers: Breakers,
    pub(crate) rule_warnings: RuleWarnings,
    pub(crate) tool_lists: ToolLists,
    pub(crate) tasks: TaskTracker,
    /// The stages of a shutdown, in order: start nothing, cancel what runs, drop every task.
    pub(crate) draining: CancellationToken,
    pub(crate) aborting: CancellationToken,
    pub(crate) stopped: CancellationToken,
}

impl Shared {
    pub(crate) fn now(&self) -> Now {
        Now { time: self.clock.now(), entropy: (self.entropy)() }
    }

    pub(crate) fn lease(&self) -> Lease {
        Lease { now: self.clock.now(), duration: self.options.lease }
    }

    pub(crate) fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.clock.sleep(duration)
    }

    /// Whether this runtime runs the sessions of `pool`.
    pub(crate) fn serves(&self, pool: &str) -> bool {
        self.options.scope != Scope::Nothing && self.policy.pool == pool
    }

    /// Runs `task` until it ends or the runtime stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stopped = self.stopped.clone();
        self.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = stopped.cancelled() => {}
                () = task => {}
            }
        });
    }

    /// Drops every task where it stands, as a crash would.
    pub(crate) fn stop(&self) {
        self.draining.cancel();
        self.stopped.cancel();
        self.tasks.close();
        *lock(&self.presence) = Presence::default();
    }
}

/// No lock here is held across the application's code, so none is poisoned halfway through a change.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
