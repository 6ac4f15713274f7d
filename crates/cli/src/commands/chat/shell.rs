//! Runs a person's own command as the `bash` tool would: bounded, without keys, and to its end.

use std::sync::Arc;

use abide_runner::{
    Blob, BlobId, Blobs, CallHost, Context, Profile, StoreError, Tool, ToolError, async_trait,
};
use abide_tools::{Bash, Secrets};
use serde_json::json;

/// What the command printed. Dropping the future ends its processes.
pub(super) async fn run(command: &str, profile: Arc<Profile>, secrets: Secrets) -> String {
    let context = Context::new(profile, String::new(), Arc::new(Direct));
    match Bash::new(secrets).call(context, json!({ "command": command })).await {
        Ok(output) => output.text,
        Err(ToolError::Failed(text) | ToolError::InvalidInput(text)) => text,
        Err(other) => format!("{other:?}"),
    }
}

/// The host of a call that no model made and no log holds.
struct Direct;

#[async_trait]
impl CallHost for Direct {
    async fn cancelled(&self) {
        std::future::pending().await
    }

    fn progress(&self, _: String) {}

    fn blobs(&self) -> &dyn Blobs {
        self
    }
}

#[async_trait]
impl Blobs for Direct {
    async fn put(&self, _: Blob) -> Result<(), StoreError> {
        Err(StoreError::Refused("a typed command keeps no blobs".into()))
    }

    async fn get(&self, _: &BlobId) -> Result<Option<Blob>, StoreError> {
        Ok(None)
    }
}
