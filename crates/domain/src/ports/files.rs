use abide_schema::{FileContent, FileRestore, Profile};
use async_trait::async_trait;

use super::BoxError;

/// The files in sessions' directories, for a revert that restores them.
///
/// Both methods must refuse a path that leaves the session's directory, leads through a symbolic
/// link, or is denied to one of the tools that changed it.
#[async_trait]
pub trait Files: Send + Sync + 'static {
    /// What `path`, which `tools` have changed, holds now.
    async fn read(
        &self,
        session: &Profile,
        tools: &[String],
        path: &str,
    ) -> Result<FileContent, BoxError>;

    /// Puts `content` in the file's place, atomically, and removes its new folders if they are empty.
    ///
    /// A crash can make it run twice, so a file that has `content` already is no error. One that has
    /// neither that nor the version after the change must be refused.
    async fn restore(
        &self,
        session: &Profile,
        file: &FileRestore,
        content: FileContent,
    ) -> Result<(), BoxError>;
}
