//! Passes each call of the port on.

use std::{future::ready, sync::Arc};

use abide_domain::{
    Record,
    ports::{
        Append, Capability, Claim, ConsumerRow, Due, DueQuery, EventStore, Extent, Hint, Lease,
        MessageQuery, NoticePage, NoticeQuery, OwnerId, Presence, RemoteCall, RemoteCallQuery,
        Renewal, SessionCount, SessionQuery, SpendingQuery, StoreError, Token,
    },
    projection::{Change, Checkpoint, MessageRow, Projections, SessionRow},
};
use abide_schema::{
    Blob, BlobId, Input, NoticeId, PromptId, Request, RequestId, Seq, SessionId, Tenant, Timestamp,
    Usage,
};
use async_trait::async_trait;
use futures_util::{StreamExt, stream::BoxStream};

use super::FaultStore;

#[async_trait]
impl EventStore for FaultStore {
    fn supports(&self, capability: Capability) -> bool {
        self.inner.supports(capability)
    }

    async fn event_sizes(
        &self,
        session: &SessionId,
        from: Seq,
        limit: usize,
    ) -> Result<Vec<usize>, StoreError> {
        self.relay(self.inner.event_sizes(session, from, limit)).await
    }

    async fn find_call(&self, key: &str) -> Result<Option<(SessionId, Seq)>, StoreError> {
        self.relay(self.inner.find_call(key)).await
    }

    async fn remote_calls(&self, query: &RemoteCallQuery) -> Result<Vec<RemoteCall>, StoreError> {
        self.relay(self.inner.remote_calls(query)).await
    }

    async fn renew_remote_call(
        &self,
        session: &SessionId,
        token: &str,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.relay(self.inner.renew_remote_call(session, token, now)).await
    }

    async fn tenant_requests(
        &self,
        tenant: Option<&Tenant>,
        directory: Option<&str>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>, StoreError> {
        self.relay(self.inner.tenant_requests(tenant, directory, after, limit)).await
    }

    async fn foreign_heads(&self, owner: &OwnerId) -> Result<Vec<(SessionId, Seq)>, StoreError> {
        self.relay(self.inner.foreign_heads(owner)).await
    }

    async fn due_tenants(
        &self,
        pool: &str,
        now: Timestamp,
    ) -> Result<Vec<Option<Tenant>>, StoreError> {
        self.relay(self.inner.due_tenants(pool, now)).await
    }

    async fn tenant_due(
        &self,
        tenant: Option<&Tenant>,
        query: &DueQuery,
    ) -> Result<Vec<Due>, StoreError> {
        self.relay(self.inner.tenant_due(tenant, query)).await
    }

    async fn count_sessions(&self, pool: &str) -> Result<Vec<SessionCount>, StoreError> {
        self.relay(self.inner.count_sessions(pool)).await
    }

    async fn notices(&self, query: &NoticeQuery) -> Result<NoticePage, StoreError> {
        self.relay(self.inner.notices(query)).await
    }

    async fn forget_notices(&self, through: NoticeId) -> Result<(), StoreError> {
        self.relay(self.inner.forget_notices(through)).await
    }

    async fn consumers(&self) -> Result<Vec<ConsumerRow>, StoreError> {
        self.relay(self.inner.consumers()).await
    }

    async fn put_consumer(&self, row: &ConsumerRow) -> Result<(), StoreError> {
        self.relay(self.inner.put_consumer(row)).await
    }

    async fn spending(&self, query: &SpendingQuery) -> Result<Vec<(String, Usage)>, StoreError> {
        self.relay(self.inner.spending(query)).await
    }

    async fn enlist(&self, owner: &OwnerId) -> Result<Presence, StoreError> {
        self.relay(self.inner.enlist(owner)).await
    }

    async fn append(&self, append: Arc<Append>) -> Result<Option<Token>, StoreError> {
        self.relay(self.strike(append)).await
    }

    async fn renew(
        &self,
        session: &SessionId,
        token: Token,
        lease: Lease,
    ) -> Result<Renewal, StoreError> {
        self.relay(self.inner.renew(session, token, lease)).await
    }

    async fn claim(
        &self,
        session: &SessionId,
        now: Timestamp,
    ) -> Result<Option<Claim>, StoreError> {
        self.relay(self.inner.claim(session, now)).await
    }

    async fn extent(&self, session: &SessionId) -> Result<Extent, StoreError> {
        self.relay(self.inner.extent(session)).await
    }

    async fn reserve(
        &self,
        sessions: Vec<SessionId>,
        limit: usize,
        lease: Lease,
    ) -> Result<Vec<SessionId>, StoreError> {
        self.relay(self.inner.reserve(sessions, limit, lease)).await
    }

    async fn events(
        &self,
        session: &SessionId,
        from: Seq,
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        self.relay(self.inner.events(session, from, limit)).await
    }

    async fn latest(&self, session: &SessionId, kind: &str) -> Result<Option<Record>, StoreError> {
        self.relay(self.inner.latest(session, kind)).await
    }

    async fn heads(&self, sessions: &[SessionId]) -> Result<Vec<(SessionId, Seq)>, StoreError> {
        self.relay(self.inner.heads(sessions)).await
    }

    async fn logs(
        &self,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionId>, StoreError> {
        self.relay(self.inner.logs(after, limit)).await
    }

    async fn session(&self, session: &SessionId) -> Result<Option<SessionRow>, StoreError> {
        self.relay(self.inner.session(session)).await
    }

    async fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionRow>, StoreError> {
        self.relay(self.inner.sessions(query)).await
    }

    async fn due(&self, query: &DueQuery) -> Result<Vec<Due>, StoreError> {
        self.relay(self.inner.due(query)).await
    }

    async fn checkpoint(&self, session: &SessionId) -> Result<Option<Checkpoint>, StoreError> {
        self.relay(self.inner.checkpoint(session)).await
    }

    async fn input(&self, session: &SessionId, id: &PromptId) -> Result<Option<Input>, StoreError> {
        self.relay(self.inner.input(session, id)).await
    }

    async fn pending_inputs(&self, session: &SessionId) -> Result<Vec<Input>, StoreError> {
        self.relay(self.inner.pending_inputs(session)).await
    }

    async fn messages(
        &self,
        session: &SessionId,
        query: &MessageQuery,
    ) -> Result<Vec<MessageRow>, StoreError> {
        self.relay(self.inner.messages(session, query)).await
    }

    async fn request(&self, id: &RequestId) -> Result<Option<Request>, StoreError> {
        self.relay(self.inner.request(id)).await
    }

    async fn pending_requests(
        &self,
        session: Option<&SessionId>,
        after: Option<&RequestId>,
        limit: usize,
    ) -> Result<Vec<Request>, StoreError> {
        self.relay(self.inner.pending_requests(session, after, limit)).await
    }

    async fn put_blob(&self, session: &SessionId, blob: Blob) -> Result<(), StoreError> {
        self.relay(self.inner.put_blob(session, blob)).await
    }

    async fn blob(&self, session: &SessionId, id: &BlobId) -> Result<Option<Blob>, StoreError> {
        self.relay(self.inner.blob(session, id)).await
    }

    async fn blob_ids(&self, session: &SessionId) -> Result<Vec<BlobId>, StoreError> {
        self.relay(self.inner.blob_ids(session)).await
    }

    async fn projections(&self, session: &SessionId) -> Result<(Seq, Projections), StoreError> {
        self.relay(self.inner.projections(session)).await
    }

    async fn rebuild(
        &self,
        session: &SessionId,
        expected: Extent,
        changes: Vec<Change>,
    ) -> Result<(), StoreError> {
        self.relay(self.inner.rebuild(session, expected, changes)).await
    }

    async fn delete(
        &self,
        session: &SessionId,
        expected: Extent,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        self.relay(self.link.delete(session, expected, now)).await
    }

    fn hints(&self) -> BoxStream<'static, Hint> {
        let lost = self.hints_lost.clone();
        self.inner.hints().filter(move |_| ready(!lost.is_cancelled())).boxed()
    }
}
