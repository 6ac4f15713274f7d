//! One session's blobs, for its tools and its provider.

use std::sync::Arc;

use abide_domain::ports::{Afterwards, Append, Blobs, Fence, Grip, StoreError, Token};
use abide_schema::{Blob, BlobId, SessionId};
use async_trait::async_trait;

use super::writer::MAX_CONFLICTS;
use crate::{shared::Shared, storage::append::append_once};

pub(super) struct SessionBlobs {
    pub(super) shared: Arc<Shared>,
    pub(super) session: SessionId,
    /// The run's claim. An owner that has lost it must add no blob, least of all to a new session
    /// that has been given the same id.
    pub(super) token: Token,
}

impl SessionBlobs {
    /// An append is the port's only fenced write. It must name the log's length, which the driver
    /// may change meanwhile.
    async fn try_put(&self, blob: &Blob) -> Result<(), StoreError> {
        let length = self.shared.store.extent(&self.session).await?.length;
        let mut append = Append::new(self.session.clone(), length);
        append.fence = Some(Fence { grip: Grip::Hold(self.token), afterwards: Afterwards::Keep });
        append.blobs.push(blob.clone());
        append_once(&self.shared, Arc::new(append), |_| false).await.map(drop)
    }
}

#[async_trait]
impl Blobs for SessionBlobs {
    async fn put(&self, blob: Blob) -> Result<(), StoreError> {
        abide_domain::check_blob("blob", &blob)
            .map_err(|cause| StoreError::Refused(cause.to_string()))?;
        let mut conflicts = 0;
        loop {
            match self.try_put(&blob).await {
                Err(StoreError::Conflict) if conflicts < MAX_CONFLICTS => conflicts += 1,
                result => return result,
            }
        }
    }

    async fn get(&self, id: &BlobId) -> Result<Option<Blob>, StoreError> {
        let blob = self.shared.store.blob(&self.session, id).await?;
        Ok(blob.filter(|blob| blob.saved_file().is_none()))
    }
}
