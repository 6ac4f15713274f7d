//! The exact bytes of a request: the one that a session would send next, and each as it is sent.

use std::sync::Arc;

use abide_domain::{
    Machine, Owner, ProviderRequest, Rejection,
    ports::{Blobs, Provider, StoreError},
};
use abide_schema::{Blob, BlobId, SessionId};
use async_trait::async_trait;
use futures_util::future::BoxFuture;

use crate::{Error, Session, driver::prepare::prepare};

pub(crate) type Recorder = Arc<dyn Fn(SentRequest) -> BoxFuture<'static, ()> + Send + Sync>;

/// A request as its provider sends it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SentRequest {
    /// The [key](abide_schema::Profile::key) of the session that it is for.
    pub session: SessionId,
    /// The protocol and model that it goes to.
    pub origin: String,
    /// Its body, byte for byte. Keys travel in headers, so it has none.
    pub body: Vec<u8>,
}

impl Session {
    /// The request that it would send if it were resumed now, after a prompt with `text` if one is
    /// given. An idle session gets a placeholder for its prompt. Nothing is stored or sent.
    ///
    /// It is a conflict if the request depends on something that has yet to happen, such as an
    /// approval, or if a budget forbids it.
    pub async fn next_request(&self, text: Option<&str>) -> Result<SentRequest, Error> {
        let shared = &self.runtime.shared;
        self.row().await?;
        let state = self.log().state().await?;
        let owner = match shared.store.claim(self.key()).await? {
            None => Owner::None,
            Some(claim) if claim.live => Owner::Live,
            Some(_) => Owner::Gone,
        };
        let prepared = prepare(shared, &state, None).await?;
        let decision = Machine::new(state, shared.policy.clone()).decide();
        let request = decision.next_request(&prepared.environment, text, owner, shared.now());
        let request = request.map_err(|cause| Error::rejected(self.key(), cause))?;

        let provider = prepared.agent.provider_for(&request)?;
        let origin = provider.origin().to_owned();
        let body = provider.request_body(request, Arc::new(StoredBlobs(self.clone())));
        let body = body.ok_or_else(|| {
            Error::unrunnable(format!("the provider of {origin} does not show its requests"))
        })?;
        let body = body.await.map_err(|error| Rejection::Conflict(error.to_string()))?;
        Ok(SentRequest { session: self.key().clone(), origin, body })
    }
}

/// Hands the recorder the body of `request`. One that cannot be built fails again as it is sent.
pub(crate) async fn record(
    recorder: &Recorder,
    provider: &dyn Provider,
    request: &ProviderRequest,
    blobs: &Arc<dyn Blobs>,
) {
    if let Some(body) = provider.request_body(request.clone(), blobs.clone())
        && let Ok(body) = body.await
    {
        let origin = provider.origin().to_owned();
        recorder(SentRequest { session: request.session.clone(), origin, body }).await;
    }
}

struct StoredBlobs(Session);

#[async_trait]
impl Blobs for StoredBlobs {
    async fn put(&self, _: Blob) -> Result<(), StoreError> {
        Err(StoreError::Refused("showing a request stores nothing".into()))
    }

    async fn get(&self, id: &BlobId) -> Result<Option<Blob>, StoreError> {
        self.0.store().blob(self.0.key(), id).await
    }
}
