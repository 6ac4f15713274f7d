//! What all tasks and handles of one runtime share.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use abide_domain::{
    Now, Policy,
    ports::{Clock, EventStore, Lease, OwnerId, Presence, StoreError},
};
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{Agent, Resolver, Scope, hub::Hub, setbacks::Setbacks};

/// How long an unavailable store is waited for, in one call.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_ATTEMPTS: u32 = 40;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub(crate) struct Options {
    pub(crate) scope: Scope,
    pub(crate) lease: Duration,
    pub(crate) poll_interval: Duration,
    pub(crate) commit_delay: Duration,
    pub(crate) cancel_grace: Duration,
    pub(crate) max_runs: usize,
}

pub(crate) struct Shared {
    pub(crate) store: Arc<dyn EventStore>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) entropy: Box<dyn Fn() -> u128 + Send + Sync>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) options: Options,
    pub(crate) defaults: Agent,
    pub(crate) resolver: Box<dyn Resolver>,
    pub(crate) owner: OwnerId,
    /// Given up when the runtime stops. Running tools keep their clones.
    pub(crate) presence: Mutex<Presence>,
    pub(crate) hub: Arc<Hub>,
    pub(crate) setbacks: Setbacks,
    pub(crate) runs: Semaphore,
    /// One permit, for the first step of a session that may be what killed the last process.
    pub(crate) probation: Arc<Semaphore>,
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
        self.clock.sleep_until(self.clock.now() + duration)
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

    /// Repeats `call` while the store is unavailable, within a bound.
    pub(crate) async fn persist<T, Fut>(
        &self,
        mut call: impl FnMut() -> Fut,
    ) -> Result<T, StoreError>
    where
        Fut: Future<Output = Result<T, StoreError>>,
    {
        let (mut attempts, mut pause, mut deadline) = (0, Duration::ZERO, None);
        loop {
            let cause = match call().await {
                Err(StoreError::Unavailable(cause)) => cause,
                result => return result,
            };
            attempts += 1;
            let now = self.clock.now();
            if attempts >= MAX_ATTEMPTS || now >= *deadline.get_or_insert(now + PATIENCE) {
                return Err(StoreError::Unavailable(cause));
            }
            tracing::warn!(attempts, %cause, "the store is unavailable; trying again");
            self.clock.sleep_until(now + pause).await;
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }
}

/// No lock here is held across the application's code, so none is poisoned halfway through a change.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
