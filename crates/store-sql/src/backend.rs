//! What a database must do to be a store.

use abide_domain::ports::{Hint, Lease, OwnerId, Presence, StoreError};
use abide_schema::SessionId;
use futures_util::stream::BoxStream;

use crate::{Call, Row, Write, Written};

type Result<T> = std::result::Result<T, StoreError>;

/// A database that has the shared tables.
pub trait Backend: Send + Sync + 'static {
    /// Runs the calls on one snapshot, and returns the rows of each.
    fn read(&self, calls: Vec<Call<'static>>)
    -> impl Future<Output = Result<Vec<Vec<Row>>>> + Send;

    /// Locks the session, reads its head, runs the plan and then the hook, and commits.
    fn write(&self, write: Write) -> impl Future<Output = Result<Written>> + Send;

    /// As [`EventStore::hints`](abide_domain::ports::EventStore::hints).
    fn hints(&self) -> BoxStream<'static, Hint>;

    /// As [`EventStore::enlist`](abide_domain::ports::EventStore::enlist). By default it proves
    /// nothing.
    fn enlist(&self, _owner: &OwnerId) -> impl Future<Output = Result<Presence>> + Send {
        async { Ok(Presence::default()) }
    }

    /// As [`EventStore::reserve`](abide_domain::ports::EventStore::reserve), with its default.
    fn reserve(
        &self,
        mut sessions: Vec<SessionId>,
        limit: usize,
        _lease: Lease,
    ) -> impl Future<Output = Result<Vec<SessionId>>> + Send {
        sessions.truncate(limit);
        async { Ok(sessions) }
    }

    /// The owners that may still hold claims and are proven dead.
    fn dead_owners(&self) -> impl Future<Output = Result<Vec<OwnerId>>> + Send {
        async { Ok(Vec::new()) }
    }
}

/// Implements `EventStore` for a type whose field `backend` dereferences to a [`Backend`].
///
/// It is a macro because the orphan rule forbids one implementation for all such types.
#[macro_export]
macro_rules! impl_event_store {
    ($store:ty) => {
        $crate::impl_event_store! {
            $store;
            claim(session: &SessionId, now: Timestamp) -> Option<Claim>;
            extent(session: &SessionId) -> Extent;
            events(session: &SessionId, from: Seq, limit: usize) -> Vec<Record>;
            event_sizes(session: &SessionId, from: Seq, limit: usize) -> Vec<usize>;
            find_call(key: &str) -> Option<(SessionId, Seq)>;
            remote_calls(query: &RemoteCallQuery) -> Vec<RemoteCall>;
            latest(session: &SessionId, kind: &str) -> Option<Record>;
            heads(sessions: &[SessionId]) -> Vec<(SessionId, Seq)>;
            foreign_heads(owner: &OwnerId) -> Vec<(SessionId, Seq)>;
            logs(after: Option<&SessionId>, limit: usize) -> Vec<SessionId>;
            session(session: &SessionId) -> Option<SessionRow>;
            sessions(query: &SessionQuery) -> Vec<SessionRow>;
            due(query: &DueQuery) -> Vec<Due>;
            tenant_due(tenant: Option<&Tenant>, query: &DueQuery) -> Vec<Due>;
            due_tenants(pool: &str, now: Timestamp) -> Vec<Option<Tenant>>;
            tenant_requests(
                tenant: Option<&Tenant>, directory: Option<&str>, after: Option<&RequestId>, limit: usize
            ) -> Vec<Request>;
            count_sessions(pool: &str) -> Vec<SessionCount>;
            notices(query: &NoticeQuery) -> NoticePage;
            consumers() -> Vec<ConsumerRow>;
            spending(query: &SpendingQuery) -> Vec<(String, Usage)>;
            checkpoint(session: &SessionId) -> Option<Checkpoint>;
            input(session: &SessionId, id: &PromptId) -> Option<Input>;
            pending_inputs(session: &SessionId) -> Vec<Input>;
            messages(session: &SessionId, query: &MessageQuery) -> Vec<MessageRow>;
            request(id: &RequestId) -> Option<Request>;
            pending_requests(
                session: Option<&SessionId>, after: Option<&RequestId>, limit: usize
            ) -> Vec<Request>;
            blob(session: &SessionId, id: &BlobId) -> Option<Blob>;
            blob_ids(session: &SessionId) -> Vec<BlobId>;
            projections(session: &SessionId) -> (Seq, Projections);
        }
    };
    ($store:ty; $($read:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        const _: () = {
            use $crate::{Backend, Write, port::*, read::Reader};

            #[async_trait]
            impl EventStore for $store {
                $(async fn $read(&self, $($arg: $type),*) -> Result<$result> {
                    Reader(&*self.backend).$read($($arg),*).await
                })*

                // The crates' versions are pinned to each other, so there is no unknown one.
                fn supports(&self, _: Capability) -> bool {
                    true
                }

                async fn enlist(&self, owner: &OwnerId) -> Result<Presence> {
                    Backend::enlist(&*self.backend, owner).await
                }

                async fn append(&self, append: Arc<Append>) -> Result<Option<Token>> {
                    Ok(self.backend.write(Write::Append(append)).await?.token)
                }

                async fn renew(&self, id: &SessionId, token: Token, lease: Lease) -> Result<Renewal> {
                    let write = Write::Renew { session: id.clone(), token, lease };
                    Ok(self.backend.write(write).await?.renewal)
                }

                async fn renew_remote_call(&self, id: &SessionId, token: &str, now: Timestamp) -> Result<()> {
                    let write = Write::RenewRemoteCall { session: id.clone(), token: token.into(), now };
                    self.backend.write(write).await.map(drop)
                }

                async fn reserve(&self, ids: Vec<SessionId>, limit: usize, lease: Lease) -> Result<Vec<SessionId>> {
                    Backend::reserve(&*self.backend, ids, limit, lease).await
                }

                async fn put_blob(&self, id: &SessionId, blob: Blob) -> Result<()> {
                    self.backend.write(Write::PutBlob { session: id.clone(), blob }).await.map(drop)
                }

                async fn rebuild(&self, id: &SessionId, expected: Extent, changes: Vec<Change>) -> Result<()> {
                    let write = Write::Rebuild { session: id.clone(), expected, changes };
                    self.backend.write(write).await.map(drop)
                }

                async fn delete(&self, id: &SessionId, expected: Extent, now: Timestamp) -> Result<()> {
                    let write = Write::Delete { session: id.clone(), expected, now };
                    self.backend.write(write).await.map(drop)
                }

                async fn forget_notices(&self, through: NoticeId) -> Result<()> {
                    self.backend.write(Write::ForgetNotices(through)).await.map(drop)
                }

                async fn put_consumer(&self, row: &ConsumerRow) -> Result<()> {
                    self.backend.write(Write::PutConsumer(row.clone())).await.map(drop)
                }

                fn hints(&self) -> BoxStream<'static, Hint> {
                    Backend::hints(&*self.backend)
                }
            }
        };
    };
}
