//! How a command ends: an exit code, and for an error a message.

use std::{fmt::Display, process::ExitCode};

use abide_runner::{ErrorKind, InvalidId, Rejection, StoreError};
use abide_store_postgres::ConnectError;
use abide_store_sqlite::{OpenError, OpenErrorKind};

use crate::terminal::hint::SAME_PLACE;
use crate::terminal::{self, Safe, style};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The exit codes. Scripts depend on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Conflict = 3,
    Waiting = 4,
    Parked = 5,
    Interrupted = 130,
    Terminated = 143,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Why a command gave up. Each message names the cause and the next step.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Store(String),
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Conflict(String),
    /// The reader of standard output has had enough, which is no fault.
    #[error("standard output is closed")]
    ClosedPipe,
}

impl Error {
    pub(crate) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    /// Tells the user, and gives the code to exit with.
    pub(crate) fn report(&self) -> Exit {
        let exit = match self {
            Self::Failed(_) | Self::Store(_) => Exit::Failed,
            Self::Usage(_) => Exit::Usage,
            Self::Conflict(_) => Exit::Conflict,
            Self::ClosedPipe => return Exit::Done,
        };
        terminal::note(Safe::styled(style::BAD, "error: ").plain(self));
        exit
    }
}

impl From<abide_runner::Error> for Error {
    fn from(error: abide_runner::Error) -> Self {
        use abide_runner::Error::{NoSession, Rejected, Store, Unreadable};
        let message = match &error {
            NoSession(_) => format!("{error}: `abide sessions{SAME_PLACE}` lists them"),
            Rejected(Rejection::NoRequest(_)) => {
                format!("{error}: `abide requests{SAME_PLACE}` lists them")
            }
            _ => error.to_string(),
        };
        match error.kind() {
            ErrorKind::Invalid
            | ErrorKind::TooLarge
            | ErrorKind::NotFound
            | ErrorKind::Unrunnable => Self::Usage(message),
            ErrorKind::Conflict => Self::Conflict(message),
            _ if matches!(error, Store(_) | Unreadable { .. }) => Self::Store(message),
            _ => Self::Failed(message),
        }
    }
}

impl From<Rejection> for Error {
    fn from(error: Rejection) -> Self {
        abide_runner::Error::from(error).into()
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        abide_runner::Error::from(error).into()
    }
}

impl From<InvalidId> for Error {
    fn from(error: InvalidId) -> Self {
        Self::usage(error)
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        use OpenErrorKind::{Damaged, Migration, Unavailable};
        match error.kind() {
            Damaged(_) | Migration { .. } | Unavailable(_) => Self::Store(error.to_string()),
            _ => Self::usage(error),
        }
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Unreachable(_) | ConnectError::Migration { .. } => {
                Self::Store(error.to_string())
            }
            _ => Self::usage(error),
        }
    }
}
