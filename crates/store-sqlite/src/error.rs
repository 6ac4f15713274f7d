//! SQLite's errors, in the terms of the port and of someone who opens a file.

use std::{
    io,
    path::{Path, PathBuf},
};

use abide_domain::ports::StoreError;
use abide_store_sql::journal::FormatError;
use rusqlite::ErrorCode;

/// A database that could not be opened.
#[derive(Debug, thiserror::Error)]
#[error("cannot open the database {}: {kind}", path.display())]
pub struct OpenError {
    pub(crate) path: PathBuf,
    pub(crate) kind: OpenErrorKind,
}

impl OpenError {
    /// The file, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The cause.
    pub fn kind(&self) -> &OpenErrorKind {
        &self.kind
    }
}

/// Why a database could not be opened. Each message names the next step.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OpenErrorKind {
    /// There is no database, and creating one is off.
    #[error("it does not exist: check the path")]
    Missing,
    /// The folder for a new database does not exist.
    #[error("its folder does not exist: create the folder, or choose another path")]
    NoFolder,
    /// The path names a folder.
    #[error("it is a folder: name a file inside it")]
    IsFolder,
    /// The file or its folder cannot be written.
    #[error("it or its folder cannot be written: change the permissions, or choose another path")]
    Unwritable,
    /// The file is something else.
    #[error("it is not an Abide database, and was left as it is: choose another path")]
    Foreign,
    /// SQLite cannot read the file.
    #[error("it is damaged ({0}): restore a backup, or copy it and try `.recover` in sqlite3")]
    Damaged(String),
    /// This build cannot use the database's format.
    #[error(transparent)]
    Format(#[from] FormatError),
    /// A migration failed, and none of it was applied.
    #[error("the migration `{name}` failed and changed nothing ({cause}): fix that and try again")]
    Migration {
        /// The migration.
        name: String,
        /// What SQLite said.
        cause: String,
    },
    /// A lock, a full disk or an I/O error.
    #[error("{0}: check the disk and other programs that use the file, and try again")]
    Unavailable(String),
}

impl From<rusqlite::Error> for OpenErrorKind {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(NotADatabase) => Self::Foreign,
            Some(CannotOpen | ReadOnly | PermissionDenied) => Self::Unwritable,
            _ => match store_error(error) {
                StoreError::Unavailable(cause) => Self::Unavailable(cause),
                StoreError::Damaged(cause) | StoreError::Refused(cause) => Self::Damaged(cause),
                other => Self::Damaged(other.to_string()),
            },
        }
    }
}

impl From<io::Error> for OpenErrorKind {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::Unwritable,
            io::ErrorKind::NotADirectory => Self::NoFolder,
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

pub(crate) fn store_error(error: rusqlite::Error) -> StoreError {
    use ErrorCode::*;
    let cause = error.to_string();
    match error.sqlite_error_code() {
        Some(
            DatabaseBusy
            | DatabaseLocked
            | DiskFull
            | SystemIoFailure
            | OutOfMemory
            | CannotOpen
            | FileLockingProtocolFailed
            | OperationInterrupted,
        ) => StoreError::Unavailable(cause),
        Some(DatabaseCorrupt | NotADatabase) => StoreError::Damaged(cause),
        _ => StoreError::Refused(cause),
    }
}

pub(crate) fn file_error(path: &Path, error: io::Error) -> StoreError {
    StoreError::Unavailable(format!("{}: {error}", path.display()))
}

pub(crate) fn closed() -> StoreError {
    StoreError::Refused("it has been closed".into())
}
