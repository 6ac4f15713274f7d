//! A process's slow and unreliable way to the store, and its own idea of the time.

use std::{
    future::pending,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use abide_domain::ports::{Append, Clock, Extent, StoreError, Token};
use abide_schema::{SessionId, Timestamp};
use async_trait::async_trait;
use futures_util::{FutureExt, future::BoxFuture};

use super::world::{DELETED, World};
use crate::{FaultStore, Promise, checks::ProcessId, fault::Link, lock};

/// Far more than any run needs. A loop that never waits would keep time from passing.
const MAX_STORE_CALLS: u64 = 200_000;

pub(super) struct Network {
    pub(super) world: Arc<World>,
    pub(super) process: ProcessId,
    pub(super) down_until: Mutex<Timestamp>,
    /// The last append is still on its way. Faults come in bursts, so the next is more at risk.
    pub(super) shaken: AtomicBool,
}

impl Network {
    async fn delay(&self) {
        if self.world.one_in(2) {
            let clock = &self.world.clock;
            clock.sleep_until(clock.now() + self.world.millis(1..8)).await;
        }
    }
}

fn unavailable<T>() -> Result<T, StoreError> {
    Err(StoreError::Unavailable("a simulated fault".into()))
}

#[async_trait]
impl Link for Network {
    async fn depart(&self) -> Result<(), StoreError> {
        let world = &self.world;
        if world.count("store: call") > MAX_STORE_CALLS {
            world.witness.note(Err(Promise::Progress.broken("a task calls the store without end")));
            pending::<()>().await;
        }
        self.delay().await;
        let down = !world.is_healed() && world.clock.now() < *lock(&self.down_until);
        if down || world.strikes("store: unavailable", 150) { unavailable() } else { Ok(()) }
    }

    async fn arrive(&self) {
        self.delay().await;
    }

    async fn append(&self, append: Arc<Append>) -> Result<Option<Token>, StoreError> {
        let world = self.world.clone();
        let process = self.process;
        let shaken = self.shaken.swap(false, Ordering::Relaxed);
        if world.strikes("store: refusal", if shaken { 8 } else { 150 }) {
            world.witness.note_refusal(&append);
            return Err(StoreError::Refused("a simulated fault".into()));
        }
        if world.strikes("store: failure, then a late commit", 80) {
            self.shaken.store(true, Ordering::Relaxed);
            let late = world.clock.sleep_until(world.clock.now() + world.millis(1..25));
            // Nobody is left to hear how it ends.
            tokio::spawn(
                late.then(move |()| async move { world.witness.append(process, append).await }),
            );
            return unavailable();
        }
        let result = world.witness.append(process, append).await;
        match &result {
            Ok(_) if world.strikes("store: commit, then a failure", 40) => return unavailable(),
            Ok(_) => world.count("store: commit"),
            Err(StoreError::Fenced) => world.count("store: stale owner fenced off"),
            Err(StoreError::Claimed) => world.count("store: race for a claim lost"),
            Err(_) => world.count("store: conflict"),
        };
        result
    }

    async fn delete(
        &self,
        session: &SessionId,
        expected: Extent,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.world.witness.delete(session, expected, now).await?;
        self.world.count(DELETED);
        Ok(())
    }
}

/// It runs ahead of the world's by `skew`, and wakes nobody while its process is paused or dead.
#[derive(Clone)]
pub(super) struct LocalClock {
    pub(super) world: Arc<World>,
    pub(super) store: FaultStore,
    pub(super) skew: Duration,
}

impl Clock for LocalClock {
    fn now(&self) -> Timestamp {
        self.world.clock.now() + self.skew
    }

    fn sleep_until(&self, deadline: Timestamp) -> BoxFuture<'static, ()> {
        self.sleep(deadline.since(self.now()))
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let store = self.store.clone();
        let sleep = self.world.clock.sleep(duration);
        sleep.then(|()| async move { store.alive().await }).boxed()
    }
}
