//! Repeats a store call while the store is unavailable, within a bound.

use std::{sync::Arc, time::Duration};

use abide_domain::{
    Record,
    ports::{
        Capability, Claim, Clock, ConsumerRow, EventStore, Extent, Lease, MessageQuery, NoticePage,
        NoticeQuery, RemoteCall, RemoteCallQuery, Renewal, SessionQuery, SpendingQuery, StoreError,
        Token,
    },
    projection::{Change, Checkpoint, MessageRow, Projections, SessionRow},
};
use abide_schema::{
    Blob, BlobId, Input, PromptId, Request, RequestId, Seq, SessionId, Tenant, Usage,
};

use super::health::Health;

type Result<T> = std::result::Result<T, StoreError>;

/// How long an unavailable store is waited for, in one call.
const RETRY_TIME: Duration = Duration::from_secs(60);
const MAX_ATTEMPTS: u32 = 40;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A limit that every row is within.
pub(crate) const ALL: usize = i32::MAX as usize;

pub(crate) struct RetryingStore {
    /// The store without retries. An append must be looked up before it is repeated, and the
    /// scanner polls again anyway.
    pub(crate) inner: Arc<dyn EventStore>,
    pub(crate) health: Health,
    clock: Arc<dyn Clock>,
}

/// The port's methods that are safe to repeat as they are.
macro_rules! repeated {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        pub(crate) async fn $name(&self, $($argument: $type),*) -> Result<$output> {
            self.retry(|| self.inner.$name($($argument),*)).await
        }
    )*};
}

impl RetryingStore {
    pub(crate) fn new(store: Arc<dyn EventStore>, clock: Arc<dyn Clock>) -> Self {
        Self { inner: store, health: Health::default(), clock }
    }

    repeated! {
        events(session: &SessionId, from: Seq, limit: usize) -> Vec<Record>;
        event_sizes(session: &SessionId, from: Seq, limit: usize) -> Vec<usize>;
        find_call(key: &str) -> Option<(SessionId, Seq)>;
        remote_calls(query: &RemoteCallQuery) -> Vec<RemoteCall>;
        extent(session: &SessionId) -> Extent;
        latest(session: &SessionId, kind: &str) -> Option<Record>;
        logs(after: Option<&SessionId>, limit: usize) -> Vec<SessionId>;
        session(session: &SessionId) -> Option<SessionRow>;
        sessions(query: &SessionQuery) -> Vec<SessionRow>;
        checkpoint(session: &SessionId) -> Option<Checkpoint>;
        input(session: &SessionId, id: &PromptId) -> Option<Input>;
        pending_inputs(session: &SessionId) -> Vec<Input>;
        messages(session: &SessionId, query: &MessageQuery) -> Vec<MessageRow>;
        request(id: &RequestId) -> Option<Request>;
        pending_requests(
            session: Option<&SessionId>, after: Option<&RequestId>, limit: usize
        ) -> Vec<Request>;
        tenant_requests(
            tenant: Option<&Tenant>, directory: Option<&str>, after: Option<&RequestId>, limit: usize
        ) -> Vec<Request>;
        notices(query: &NoticeQuery) -> NoticePage;
        consumers() -> Vec<ConsumerRow>;
        put_consumer(row: &ConsumerRow) -> ();
        spending(query: &SpendingQuery) -> Vec<(String, Usage)>;
        blob(session: &SessionId, id: &BlobId) -> Option<Blob>;
        blob_ids(session: &SessionId) -> Vec<BlobId>;
        projections(session: &SessionId) -> (Seq, Projections);
    }

    pub(crate) fn require(&self, capability: Capability) -> Result<()> {
        self.inner
            .supports(capability)
            .then_some(())
            .ok_or_else(|| StoreError::unsupported(capability))
    }

    pub(crate) async fn claim(&self, session: &SessionId) -> Result<Option<Claim>> {
        self.retry(|| self.inner.claim(session, self.clock.now())).await
    }

    pub(crate) async fn renew(
        &self,
        session: &SessionId,
        token: Token,
        duration: Duration,
    ) -> Result<Renewal> {
        let lease = || Lease { now: self.clock.now(), duration };
        self.retry(|| self.inner.renew(session, token, lease())).await
    }

    /// While this is failing, no worker's lease runs out here.
    pub(crate) async fn renew_remote_call(&self, session: &SessionId, token: &str) -> Result<()> {
        let renew = || self.inner.renew_remote_call(session, token, self.clock.now());
        match renew().await {
            Err(StoreError::Unavailable(_)) => {
                let _failing = self.health.write_is_failing();
                self.retry(renew).await
            }
            result => result,
        }
    }

    pub(crate) async fn rebuild(
        &self,
        session: &SessionId,
        expected: Extent,
        changes: &[Change],
    ) -> Result<()> {
        self.retry(|| self.inner.rebuild(session, expected, changes.to_vec())).await
    }

    pub(crate) async fn delete(&self, session: &SessionId, expected: Extent) -> Result<()> {
        match self.retry(|| self.inner.delete(session, expected, self.clock.now())).await {
            // An attempt whose answer was lost, or another process, has done it.
            Err(StoreError::Conflict) if self.extent(session).await?.length == 0 => Ok(()),
            result => result,
        }
    }

    /// Repeats `call` while the store is unavailable, within a bound.
    pub(crate) async fn retry<T, Fut>(&self, mut call: impl FnMut() -> Fut) -> Result<T>
    where
        Fut: Future<Output = Result<T>>,
    {
        let mut attempts = 0;
        let mut pause = Duration::ZERO;
        let mut deadline = None;
        loop {
            let cause = match call().await {
                Err(StoreError::Unavailable(cause)) => cause,
                result => return result,
            };
            attempts += 1;
            let now = self.clock.now();
            if attempts >= MAX_ATTEMPTS || now >= *deadline.get_or_insert(now + RETRY_TIME) {
                return Err(StoreError::Unavailable(cause));
            }
            self.health.warn(&cause, now);
            self.clock.sleep(pause).await;
            pause = (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        }
    }
}
