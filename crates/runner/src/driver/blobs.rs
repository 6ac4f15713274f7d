//! One session's blobs, for its tools and its provider.

use std::sync::Arc;

use abide_domain::ports::{Blobs, StoreError};
use abide_schema::{Blob, BlobId, SessionId};
use async_trait::async_trait;

use crate::shared::Shared;

pub(super) struct SessionBlobs {
    pub(super) shared: Arc<Shared>,
    pub(super) session: SessionId,
}

#[async_trait]
impl Blobs for SessionBlobs {
    async fn put(&self, blob: Blob) -> Result<(), StoreError> {
        let Self { shared, session } = self;
        abide_domain::check_blob("blob", &blob)
            .map_err(|cause| StoreError::Refused(cause.to_string()))?;
        shared.store.put_blob(session, &blob).await
    }

    async fn get(&self, id: &BlobId) -> Result<Option<Blob>, StoreError> {
        let Self { shared, session } = self;
        shared.store.blob(session, id).await
    }
}
