use std::{any::Any, fmt, sync::Arc};

use abide_schema::{Blob, Seq, SessionId};

use super::Fence;
use crate::{Record, projection::Change};

/// One atomic write to one session.
///
/// Inside the transaction the store checks `fence`, then `next`; writes the events, changes and
/// blobs; and last runs the hook. An append without events still makes both checks.
#[derive(Debug, Clone)]
pub struct Append {
    /// The session. It comes into being with its event 0.
    pub session: SessionId,
    /// How many events the log must have, which is also the sequence of the first new one.
    pub next: Seq,
    /// The claim that the write needs, if it comes from an owner.
    pub fence: Option<Fence>,
    /// The events, numbered from `next`.
    pub events: Vec<Record>,
    /// What they change in the projections, in order.
    pub changes: Vec<Change>,
    /// Blobs that the session gains.
    pub blobs: Vec<Blob>,
    /// The application's own write. It gets the sequence of the last event.
    pub hook: Option<CommitHook>,
}

impl Append {
    /// An unfenced append of nothing, on which to build.
    pub fn new(session: SessionId, next: Seq) -> Self {
        let (events, changes, blobs) = Default::default();
        Self { session, next, fence: None, events, changes, blobs, hook: None }
    }
}

/// The application's own SQL, to run in an append's transaction. It is never replayed.
///
/// Each store offers a function that makes one, and refuses the hooks of other stores.
#[derive(Clone)]
pub struct CommitHook(Arc<dyn Any + Send + Sync>);

impl CommitHook {
    /// Wraps a store's own hook type.
    pub fn new(hook: impl Any + Send + Sync) -> Self {
        Self(Arc::new(hook))
    }

    /// The hook, if it is of this store's type.
    pub fn downcast<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl fmt::Debug for CommitHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CommitHook")
    }
}
