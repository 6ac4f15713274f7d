//! Saving a file before a tool changes it, and the revert that restores such files.
//!
//! Both are on disk before any file is touched. A restore is work that the session owes, like a
//! delivery: it needs no run, and the session stays due until it is recorded as done.

use abide_schema::{CallState, FileChange, FileRestore, FileVersion, Seq, UnrestoredFile};
use serde::{Deserialize, Serialize};

use crate::{Decision, Effect, EventBody as E, Lookup, Rejection, State};

const MAX_PATH_BYTES: usize = 4096;

/// The files that a revert has yet to restore. Some may be restored already.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingRestore {
    /// The event that began it.
    pub began: Seq,
    /// In the order in which they are restored.
    pub files: Vec<FileRestore>,
}

impl Decision {
    /// A call that a recovery has given up is refused, so its tool leaves the file alone.
    pub(crate) fn save_file(
        &mut self,
        key: &str,
        change: &FileChange<FileVersion>,
    ) -> Result<(), Rejection> {
        Rejection::check_size("file's path", change.path.len(), MAX_PATH_BYTES)?;
        let is_running = |part: &_| {
            self.state.open_call(*part).is_some_and(|call| call.state == CallState::Running)
        };
        let part = self.state.unsettled_call_with(key).filter(is_running);
        let part = part.ok_or_else(|| Rejection::Conflict("the call has ended".into()))?;
        self.emit(E::FileSaved { part, change: change.clone() });
        Ok(())
    }

    pub(crate) fn revert_with_files(
        &mut self,
        to: Seq,
        length: Seq,
        files: &[FileRestore],
        lookup: &Lookup,
    ) -> Result<(), Rejection> {
        if self.state.length != length {
            let message = "the session has changed while its files were checked; try again";
            return Err(Rejection::Conflict(message.into()));
        }
        self.stage_revert(to, lookup)?;
        self.commit_revert(lookup)?;
        self.emit(E::FilesRestoring { to, files: files.to_vec() });
        Ok(())
    }

    /// Another runtime may have recorded the same restore.
    pub(crate) fn record_restored(&mut self, began: Seq, left: &[UnrestoredFile]) {
        if self.state.restore.as_ref().is_some_and(|restore| restore.began == began) {
            self.emit(E::FilesRestored { left: left.to_vec() });
            if self.state.wants_request() {
                self.effects.push(Effect::Wake);
            }
        }
    }
}

impl State {
    /// The restore that it owes, if any.
    pub fn pending_restore(&self) -> Option<&PendingRestore> {
        self.restore.as_ref()
    }

    pub(crate) fn on_files_restoring(&mut self, began: Seq, files: &[FileRestore]) {
        self.restore = Some(PendingRestore { began, files: files.to_vec() });
    }
}

#[cfg(test)]
mod tests;
