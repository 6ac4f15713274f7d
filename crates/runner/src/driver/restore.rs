//! Carries out a restore that is on disk. Doing so twice, or from two processes, is harmless.

use std::{sync::Arc, time::Duration};

use abide_domain::{Action, PendingRestore, ports::Files};
use abide_schema::{FileContent, FileVersion, Profile, SessionId, UnrestoredFile};

use super::panic::contained;
use crate::{Error, shared::Shared};

/// How long the application's code may take for one file.
pub(crate) const FILE_TIMEOUT: Duration = Duration::from_mins(1);

/// Gives the action that records the restore. A file that cannot be restored is named there, so that
/// it does not hold the session up for ever.
pub(crate) async fn restore_files(
    shared: Arc<Shared>,
    profile: Arc<Profile>,
    restore: PendingRestore,
) -> Result<Action, Error> {
    let files = files_of(&shared)?;
    let mut left = Vec::new();
    for file in &restore.files {
        let session = profile.key_of(&file.saved_in);
        let restored = match saved_content(&shared, &session, &file.change.before).await? {
            Some(content) => {
                contained(&shared, FILE_TIMEOUT, files.restore(&profile, file, content)).await
            }
            None => Err("its saved contents are gone".into()),
        };
        left.extend(restored.err().map(|reason| UnrestoredFile::new(&file.change.path, reason)));
    }
    Ok(Action::RecordRestored(restore.began, left))
}

pub(crate) fn files_of(shared: &Shared) -> Result<&dyn Files, Error> {
    let lack = "this runtime cannot restore files; set it up with `RuntimeBuilder::files`";
    shared.files.as_deref().ok_or_else(|| Error::unrunnable(lack))
}

/// Absent if the session with this key does not have the blob.
pub(crate) async fn saved_content(
    shared: &Shared,
    session: &SessionId,
    version: &FileVersion,
) -> Result<Option<FileContent>, Error> {
    Ok(match version {
        FileVersion::Absent => Some(FileContent::Absent),
        FileVersion::Saved { blob, mode } => {
            let blob = shared.store.blob(session, blob).await?;
            blob.and_then(|blob| Some(FileContent::new(blob.saved_file()?.to_vec(), *mode)))
        }
        _ => Some(FileContent::TooLarge),
    })
}
