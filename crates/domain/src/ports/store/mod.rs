//! The store port. A store keeps the rows that it is handed and holds no rule about sessions.

mod append;
mod capability;
mod claim;
mod error;
mod extent;
mod feed;
mod query;
mod remote_call;
mod session_query;

use std::sync::Arc;

use abide_schema::{
    Blob, BlobId, Input, NoticeId, PromptId, Request, RequestId, Seq, SessionId, Tenant, Timestamp,
    Usage,
};
use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};

pub use self::{
    append::{Append, CommitHook},
    capability::Capability,
    claim::{Afterwards, Claim, Fence, Grip, Lease, OwnerId, Presence, Renewal, Token},
    error::StoreError,
    extent::{Extent, Incarnation},
    feed::{
        ConsumerRow, Location, LocationFilter, NoticePage, NoticeQuery, NoticeRow, Spending,
        SpendingQuery,
    },
    query::{Due, DueQuery, Hint, MessageQuery, SessionCount, Tenants},
    remote_call::{RemoteCall, RemoteCallChange, RemoteCallFilter, RemoteCallQuery, WorkerLease},
    session_query::{SessionOrder, SessionQuery, search_text},
};
use crate::{
    Record,
    projection::{Change, Checkpoint, MessageRow, Projections, SessionRow},
};

/// Keeps logs, their projections, claims and blobs.
///
/// A write is durable when it returns, and every later read, from any handle, sees it. A read of
/// an unknown session finds nothing and is no error. `abide_testkit` has the conformance suite.
/// Methods that are added later have defaults: see [`Capability`].
#[async_trait]
pub trait EventStore: Send + Sync + 'static {
    /// Whether it has this optional part of the port. By default it has none. Answer `false` for a
    /// capability that you do not know, and pass the question on if you wrap another store.
    fn supports(&self, _capability: Capability) -> bool {
        false
    }

    /// Announces an owner before its first claim. A store that can prove death treats the claims
    /// of an enlisted owner as dead once its presence is gone.
    async fn enlist(&self, owner: &OwnerId) -> Result<Presence, StoreError>;

    /// Does all that [`Append`] describes, or none of it. Returns the token of a claim that it took.
    async fn append(&self, append: Arc<Append>) -> Result<Option<Token>, StoreError>;

    /// Extends the claim with this token to the end of `lease`, unless it has expired.
    async fn renew(
        &self,
        session: &SessionId,
        token: Token,
        lease: Lease,
    ) -> Result<Renewal, StoreError>;

    /// The session's claim, live or not.
    async fn claim(&self, session: &SessionId, now: Timestamp)
    -> Result<Option<Claim>, StoreError>;

    /// Which log the session has, and how long it is. It reads no projection.
    async fn extent(&self, session: &SessionId) -> Result<Extent, StoreError>;

    /// Up to `limit` events, from `from` on.
    async fn events(
        &self,
        session: &SessionId,
        from: Seq,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError>;

    /// The size in bytes of the `data` of each event that [`events`](Self::events) would give. It is
    /// [`Capability::EventSizes`].
    async fn event_sizes(
        &self,
        _session: &SessionId,
        _from: Seq,
        _limit: usize,
    ) -> Result<Vec<usize>, StoreError> {
        Err(StoreError::unsupported(Capability::EventSizes))
    }

    /// The session that was given this key in [`Append::call_keys`], and the event that came with
    /// it. It is [`Capability::CallKeys`].
    async fn find_call(&self, _key: &str) -> Result<Option<(SessionId, Seq)>, StoreError> {
        Err(StoreError::unsupported(Capability::CallKeys))
    }

    /// The rows that [`Append::remote_calls`] has left. It is [`Capability::RemoteCalls`].
    async fn remote_calls(&self, _query: &RemoteCallQuery) -> Result<Vec<RemoteCall>, StoreError> {
        Err(StoreError::unsupported(Capability::RemoteCalls))
    }

    /// Has the lease of the worker's claim with this token begin again at `now`, even if it has
    /// ended. Without such a claim it does nothing. It is [`Capability::RemoteCalls`].
    async fn renew_remote_call(
        &self,
        _session: &SessionId,
        _token: &str,
        _now: Timestamp,
    ) -> Result<(), StoreError> {
        Err(StoreError::unsupported(Capability::RemoteCalls))
    }

    /// As [`pending_requests`](Self::pending_requests), for all sessions of one tenant. It may leave
    /// out those that a [`directory`](LocationFilter::directory) excludes. It is [`Capability::Tenants`].
    async fn tenant_requests(
        &self,
        _tenant: Option<&Tenant>,
        _directory: Option<&str>,
        _after: Option<&RequestId>,
        _limit: usize,
    ) -> Result<Vec<Request>, StoreError> {
        Err(StoreError::unsupported(Capability::Tenants))
    }

    /// The tenants with a session in `pool` that is due at `now`, claimed or not, in any order. It is
    /// [`Capability::Tenants`].
    async fn due_tenants(
        &self,
        _pool: &str,
        _now: Timestamp,
    ) -> Result<Vec<Option<Tenant>>, StoreError> {
        Err(StoreError::unsupported(Capability::Tenants))
    }

    /// As [`due`](Self::due), for one tenant. It is [`Capability::Tenants`].
    async fn tenant_due(
        &self,
        _tenant: Option<&Tenant>,
        _query: &DueQuery,
    ) -> Result<Vec<Due>, StoreError> {
        Err(StoreError::unsupported(Capability::Tenants))
    }

    /// The notices that [`Append::notices`] has left. It is [`Capability::Feed`].
    async fn notices(&self, _query: &NoticeQuery) -> Result<NoticePage, StoreError> {
        Err(StoreError::unsupported(Capability::Feed))
    }

    /// Deletes the notices up to this one. Their ids are never given out again. It is
    /// [`Capability::Feed`].
    async fn forget_notices(&self, _through: NoticeId) -> Result<(), StoreError> {
        Err(StoreError::unsupported(Capability::Feed))
    }

    /// All consumers of the feed, in any order. It is [`Capability::Feed`].
    async fn consumers(&self) -> Result<Vec<ConsumerRow>, StoreError> {
        Err(StoreError::unsupported(Capability::Feed))
    }

    /// Adds the row, or replaces the one of its name if that has the version before. Otherwise it
    /// does nothing. It is [`Capability::Feed`].
    async fn put_consumer(&self, _row: &ConsumerRow) -> Result<(), StoreError> {
        Err(StoreError::unsupported(Capability::Feed))
    }

    /// Sums of [`Append::spending`], each with its key, in any order. It is [`Capability::Feed`].
    async fn spending(&self, _query: &SpendingQuery) -> Result<Vec<(String, Usage)>, StoreError> {
        Err(StoreError::unsupported(Capability::Feed))
    }

    /// How many sessions `pool` has in each state that any has. It is [`Capability::SessionCounts`].
    async fn count_sessions(&self, _pool: &str) -> Result<Vec<SessionCount>, StoreError> {
        Err(StoreError::unsupported(Capability::SessionCounts))
    }

    /// The last event of this type, which is one of [`LOOKUP_TYPES`](crate::LOOKUP_TYPES).
    async fn latest(&self, session: &SessionId, kind: &str) -> Result<Option<Record>, StoreError>;

    /// The last sequence number of each of these sessions that exists, in any order.
    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<(SessionId, Seq)>, StoreError>;

    /// As [`heads`](Self::heads), for the sessions that `owner` has claimed and that have since had
    /// an append without a fence. It may give others too. It is [`Capability::ForeignHeads`].
    async fn foreign_heads(&self, _owner: &OwnerId) -> Result<Vec<(SessionId, Seq)>, StoreError> {
        Err(StoreError::unsupported(Capability::ForeignHeads))
    }

    /// Up to `limit` ids of sessions that have a log, after `after` in byte order. It reads no
    /// projection.
    async fn logs(
        &self,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>, StoreError>;

    /// One session's row.
    async fn session(&self, session: &SessionId) -> Result<Option<SessionRow>, StoreError>;

    /// Sessions, in the query's order. A row that cannot be decoded is logged and left out.
    async fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionRow>, StoreError>;

    /// Sessions that are due and have no live claim, by due time and then by id in byte order.
    /// Fewer than the limit means that there are no more.
    async fn due(&self, query: &DueQuery) -> Result<Vec<Due>, StoreError>;

    /// Sets up to `limit` of these due sessions aside for the caller, and returns which. No other
    /// caller gets them until `lease` ends or their logs grow.
    ///
    /// This only spares runtimes a race, for the claim decides who runs a session. By default
    /// nothing is set aside, and the caller gets the first `limit`.
    async fn reserve(
        &self,
        mut sessions: Vec<SessionId>,
        limit: usize,
        _lease: Lease,
    ) -> Result<Vec<SessionId>, StoreError> {
        sessions.truncate(limit);
        Ok(sessions)
    }

    /// The state at the start of the session's current context epoch.
    async fn checkpoint(&self, session: &SessionId) -> Result<Option<Checkpoint>, StoreError>;

    /// One admitted prompt.
    async fn input(&self, session: &SessionId, id: &PromptId) -> Result<Option<Input>, StoreError>;

    /// The inbox, in order of admission.
    async fn pending_inputs(&self, session: &SessionId) -> Result<Vec<Input>, StoreError>;

    /// Transcript rows.
    async fn messages(
        &self,
        session: &SessionId,
        query: &MessageQuery,
    ) -> Result<Vec<MessageRow>, StoreError>;

    /// One approval or question, pending or not.
    async fn request(&self, id: &RequestId) -> Result<Option<Request>, StoreError>;

    /// Up to `limit` pending requests of one session or of all, after the request `after`. They
    /// are in the order in which the store got their sessions, and then by sequence.
    async fn pending_requests(
        &self,
        session: Option<&SessionId>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>, StoreError>;

    /// Stores a blob, once for all sessions, and notes that this one has it. The session must exist.
    async fn put_blob(&self, session: &SessionId, blob: Blob) -> Result<(), StoreError>;

    /// A blob, if this session has it.
    async fn blob(&self, session: &SessionId, id: &BlobId) -> Result<Option<Blob>, StoreError>;

    /// The blobs that this session has, by id.
    async fn blob_ids(&self, session: &SessionId) -> Result<Vec<BlobId>, StoreError>;

    /// The length of the session's log and all its projected rows, from one snapshot.
    async fn projections(&self, session: &SessionId) -> Result<(Seq, Projections), StoreError>;

    /// Atomically deletes the session's projected rows and applies `changes`, if its log is as
    /// `expected`. The log, the claim and the blobs stay.
    async fn rebuild(
        &self,
        session: &SessionId,
        expected: Extent,
        changes: Vec<Change>,
    ) -> Result<(), StoreError>;

    /// Deletes the session and the blobs that no other has, if its log is as `expected` and it
    /// has no live claim.
    async fn delete(
        &self,
        session: &SessionId,
        expected: Extent,
        now: Timestamp,
    ) -> Result<(), StoreError>;

    /// News of other processes' commits. Any of it may be lost, since the runner also polls.
    fn hints(&self) -> BoxStream<'static, Hint> {
        Box::pin(stream::pending())
    }
}
