//! Lets sessions that may have killed the last process take a step one at a time.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_schema::SessionId;
use tokio::sync::OwnedMutexGuard;
use tokio_util::task::AbortOnDropHandle;

use crate::shared::{Shared, lock};

/// The turn, and the sessions that wait for it. They hold no run slot meanwhile.
#[derive(Default)]
pub(crate) struct IsolationQueue {
    turn: Arc<tokio::sync::Mutex<()>>,
    waiting: Mutex<BTreeSet<SessionId>>,
}

/// Keeps other isolated sessions from beginning, until it is dropped.
pub(crate) struct Turn {
    guard: OwnedMutexGuard<()>,
    limit: Duration,
}

/// A turn whose run has begun. It also ends once it has lasted too long.
pub(crate) type TimedTurn = AbortOnDropHandle<()>;

impl IsolationQueue {
    pub(crate) async fn wait(&self, session: SessionId, limit: Duration) -> Turn {
        lock(&self.waiting).insert(session.clone());
        let _listed = Listed { queue: self, session };
        Turn { guard: self.turn.clone().lock_owned().await, limit }
    }

    pub(crate) fn holds_back(&self, session: &SessionId) -> bool {
        lock(&self.waiting).contains(session)
    }
}

impl Turn {
    pub(crate) fn begin(self, shared: &Shared) -> TimedTurn {
        let limit = shared.sleep(self.limit);
        AbortOnDropHandle::new(shared.tasks.spawn(async move {
            limit.await;
            drop(self.guard);
        }))
    }
}

struct Listed<'a> {
    queue: &'a IsolationQueue,
    session: SessionId,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        lock(&self.queue.waiting).remove(&self.session);
    }
}
