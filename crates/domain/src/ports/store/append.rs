use std::{any::Any, fmt, sync::Arc};

use abide_schema::{Blob, Seq, SessionId};

use super::{Claim, Extent, Fence, Incarnation, NoticeRow, RemoteCallChange, Spending, StoreError};
use crate::{Record, projection::Change};

/// One atomic write to one session.
///
/// Inside the transaction the store makes the [checks](Self::check); writes the events, changes,
/// blobs, call keys, remote calls, notices and spending; and runs the hook. An append without events still makes the checks.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Append {
    /// The session. It comes into being with its event 0.
    pub session: SessionId,
    /// How many events the log must have, which is also the sequence of the first new one.
    pub next: Seq,
    /// The log that it was decided on, if that matters.
    pub incarnation: Option<Incarnation>,
    /// The claim that the write needs, if it comes from an owner.
    pub fence: Option<Fence>,
    /// The events, numbered from `next`.
    pub events: Vec<Record>,
    /// What they change in the projections, in order.
    pub changes: Vec<Change>,
    /// Blobs that the session gains.
    pub blobs: Vec<Blob>,
    /// The keys of calls that a callback or a worker may resolve, each with the event that accepted the call.
    /// Like blobs, they stay through a rebuild and go with the session.
    pub call_keys: Vec<(String, Seq)>,
    /// What changes among the session's calls that wait for workers. They go with the session.
    pub remote_calls: Vec<RemoteCallChange>,
    /// Whether the session row among the changes may have other attributes than before. A store
    /// that indexes attributes need not look at any other append.
    pub changes_attributes: bool,
    /// What the feed gains, in order. No reader may see one before all notices with a smaller id.
    pub notices: Vec<NoticeRow>,
    /// What the totals of spending gain.
    pub spending: Vec<Spending>,
    /// The application's own write. It gets the sequence of the last event.
    pub hook: Option<CommitHook>,
    /// The writer will itself run any work that this leaves, so no other needs a hint of that.
    pub attended: bool,
}

impl Append {
    /// An unfenced append of nothing, on which to build.
    pub fn new(session: SessionId, next: Seq) -> Self {
        Self {
            session,
            next,
            incarnation: None,
            fence: None,
            events: Default::default(),
            changes: Default::default(),
            blobs: Default::default(),
            call_keys: Default::default(),
            remote_calls: Default::default(),
            changes_attributes: false,
            notices: Default::default(),
            spending: Default::default(),
            hook: None,
            attended: false,
        }
    }

    /// How many events the log has afterwards.
    pub fn length(&self) -> Seq {
        self.next.saturating_add(self.events.len() as Seq)
    }

    /// Checks this against the log and the claim, inside the transaction.
    pub fn check(&self, log: Extent, claim: Option<&Claim>) -> Result<(), StoreError> {
        if let Some(fence) = &self.fence {
            fence.grip.check(claim)?;
        }
        Extent { incarnation: self.incarnation, length: self.next }.check(log)?;
        if !self.events.iter().map(|event| event.seq).eq(self.next..self.length()) {
            return Err(StoreError::Refused(format!("events must be numbered from {}", self.next)));
        }
        let writes = self.fence.is_some() || !self.changes.is_empty() || !self.blobs.is_empty();
        if self.length() == 0 && (writes || self.hook.is_some()) {
            return Err(StoreError::no_log(&self.session));
        }
        Ok(())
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
