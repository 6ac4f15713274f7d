//! Mocks of the ports.

use std::sync::Arc;

use abide_domain::{
    ports::{Append, Claim, Due, DueQuery, Extent, Lease, OwnerId, Renewal, Token},
    projection::{Change, Checkpoint, MessageRow, Projections, SessionRow},
};
use abide_testkit::MemoryStore;
use futures_util::FutureExt;
use mockall::mock;

use crate::harness::*;

type Stored<T> = Result<T, StoreError>;

mock! {
    pub Provider {}
    impl Provider for Provider {
        fn origin(&self) -> &str;
        fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream;
    }
}

mock! {
    pub Tool {}
    #[async_trait]
    impl Tool for Tool {
        fn spec(&self) -> &ToolSpec;
        async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError>;
    }
}

mock! {
    pub Resolver {}
    #[async_trait]
    impl Resolver for Resolver {
        async fn resolve(&self, session: Arc<Profile>) -> Result<Agent, BoxError>;
    }
}

mock! {
    pub Source {}
    #[async_trait]
    impl ContextSource for Source {
        fn key(&self) -> &str;
        async fn read(&self, session: &Profile) -> Result<Option<String>, BoxError>;
    }
}

mock! {
    pub Store {}
    #[async_trait]
    impl EventStore for Store {
        async fn enlist(&self, owner: &OwnerId) -> Stored<Presence>;
        async fn append(&self, append: Arc<Append>) -> Stored<Option<Token>>;
        async fn renew(&self, id: &SessionId, token: Token, lease: Lease) -> Stored<Renewal>;
        async fn claim(&self, id: &SessionId, now: Timestamp) -> Stored<Option<Claim>>;
        async fn extent(&self, id: &SessionId) -> Stored<Extent>;
        async fn events(&self, id: &SessionId, from: Seq, limit: usize) -> Stored<Vec<Record>>;
        async fn latest(&self, id: &SessionId, kind: &str) -> Stored<Option<Record>>;
        async fn heads(&self, ids: &[SessionId]) -> Stored<Vec<(SessionId, Seq)>>;
        async fn logs<'a, 'b>(&'a self, after: Option<&'b SessionId>, limit: usize) -> Stored<Vec<SessionId>>;
        async fn session(&self, id: &SessionId) -> Stored<Option<SessionRow>>;
        async fn sessions(&self, query: &SessionQuery) -> Stored<Vec<SessionRow>>;
        async fn due(&self, query: &DueQuery) -> Stored<Vec<Due>>;
        async fn checkpoint(&self, id: &SessionId) -> Stored<Option<Checkpoint>>;
        async fn input(&self, id: &SessionId, prompt: &PromptId) -> Stored<Option<Input>>;
        async fn pending_inputs(&self, id: &SessionId) -> Stored<Vec<Input>>;
        async fn messages(&self, id: &SessionId, query: &MessageQuery) -> Stored<Vec<MessageRow>>;
        async fn request(&self, id: &RequestId) -> Stored<Option<Request>>;
        async fn pending_requests<'a, 'b, 'c>(
            &'a self,
            id: Option<&'b SessionId>,
            after: Option<&'c RequestId>,
            limit: usize,
        ) -> Stored<Vec<Request>>;
        async fn put_blob(&self, id: &SessionId, blob: Blob) -> Stored<()>;
        async fn blob(&self, id: &SessionId, blob: &BlobId) -> Stored<Option<Blob>>;
        async fn blob_ids(&self, id: &SessionId) -> Stored<Vec<BlobId>>;
        async fn projections(&self, id: &SessionId) -> Stored<(Seq, Projections)>;
        async fn rebuild(&self, id: &SessionId, expected: Extent, changes: Vec<Change>) -> Stored<()>;
        async fn delete(&self, id: &SessionId, expected: Extent, now: Timestamp) -> Stored<()>;
    }
}

/// Answers a call of the mock from `data`, all of whose calls are ready at once.
macro_rules! from_memory {
    ($data:ident.$method:ident($($argument:ident),*)) => {{
        let data = $data.clone();
        move |$($argument),*| data.$method($($argument),*).now_or_never().unwrap()
    }};
}
pub(crate) use from_memory;

impl MockStore {
    /// Passes on to `data` every call that no earlier expectation has matched.
    pub fn backed_by(mut self, data: &MemoryStore) -> Self {
        self.expect_enlist().returning(from_memory!(data.enlist(owner)));
        self.expect_append().returning(from_memory!(data.append(append)));
        self.expect_claim().returning(from_memory!(data.claim(id, now)));
        self.expect_extent().returning(from_memory!(data.extent(id)));
        self.expect_events().returning(from_memory!(data.events(id, from, limit)));
        self.expect_heads().returning(from_memory!(data.heads(ids)));
        self.expect_session().returning(from_memory!(data.session(id)));
        self.expect_sessions().returning(from_memory!(data.sessions(query)));
        self.expect_due().returning(from_memory!(data.due(query)));
        self.expect_checkpoint().returning(from_memory!(data.checkpoint(id)));
        self.expect_input().returning(from_memory!(data.input(id, prompt)));
        self
    }
}
