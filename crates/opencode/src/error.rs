//! Why a database, or one of its sessions, cannot be read.

/// Why a database, or one of its sessions, cannot be read. Nothing is ever written, so trying
/// again is safe, but it can help only after [`Unreadable`](Self::Unreadable).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// SQLite cannot open or read it.
    #[error("cannot read it as an opencode database: {0}")]
    Unreadable(String),
    /// It has no journal of migrations, so its layout is not known.
    #[error("it has no journal of migrations, so it is not an opencode database")]
    NoJournal,
    /// Its journal has this entry, so its layout is not known.
    #[error(
        "its journal has the unknown migration {0:?}, so a newer or modified opencode wrote it; \
         try a newer version of Abide"
    )]
    UnknownMigration(String),
    /// The session is past the limit.
    #[error("its history is larger than the limit of {limit} bytes")]
    #[non_exhaustive]
    TooLarge {
        /// The limit.
        limit: usize,
    },
    /// The session cannot be one of Abide's.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }
}

/// As [`Error`], but SQLite's errors convert to it without becoming part of the public API.
pub(crate) struct Fault(pub(crate) Error);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        let advice = match error.sqlite_error_code() {
            // Even a reader of a write-ahead log needs its index file.
            Some(rusqlite::ErrorCode::CannotOpen | rusqlite::ErrorCode::ReadOnly) => {
                "; check the path, and if its folder is read-only, copy the file to another"
            }
            _ => "",
        };
        Self(Error::Unreadable(format!("{error}{advice}")))
    }
}
