//! What can go wrong in a call on the runtime. A prompt that fails is no error: it has an outcome.

use abide_domain::{CodecError, Rejection, ports::StoreError};
use abide_schema::{InvalidId, NoticeId, SessionId};

/// Why a call on the runtime failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A string cannot serve as an id.
    #[error(transparent)]
    InvalidId(#[from] InvalidId),
    /// The store has no such session.
    #[error("there is no session {0}")]
    NoSession(SessionId),
    /// The session's rules refuse it.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// One of the session's events cannot be read or written by this version.
    #[error("in the session {session}, {cause}")]
    #[non_exhaustive]
    Unreadable {
        /// The session.
        session: SessionId,
        /// The event, and what is wrong with it.
        cause: CodecError,
    },
    /// A log that was to be copied in is not acceptable. Nothing of it was stored.
    #[error("{cause}")]
    #[non_exhaustive]
    InvalidLog {
        /// The position of the first event at fault.
        index: usize,
        /// What is wrong with it.
        cause: Rejection,
    },
    /// A file that was to be imported is not acceptable. Nothing of it was stored.
    #[error("line {line}: {cause}")]
    #[non_exhaustive]
    InvalidFile {
        /// The first line at fault, from 1.
        line: usize,
        /// What is wrong with it.
        cause: Rejection,
    },
    /// The runtime is not set up in a way that can work.
    #[error("{0}")]
    Config(String),
    /// Too many calls are waiting on one session.
    #[error("too many calls are waiting on this session; try again shortly")]
    Overloaded,
    /// The runtime is shutting down, or has.
    #[error("the runtime has shut down")]
    ShutDown,
    /// The feed cannot go on from this cursor without a gap: notices after it are past their
    /// retention, or it is from another database.
    #[error(
        "the feed no longer has all that follows the cursor {0}; read the sessions' present state, \
         and go on without a cursor"
    )]
    CursorExpired(NoticeId),
}

/// The class of an [`Error`], from which to choose a status or an exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input or the set-up is wrong.
    Invalid,
    /// The input is past a size limit.
    TooLarge,
    /// The session, prompt, request, call or schedule does not exist.
    NotFound,
    /// It contradicts what is stored, or the session's state does not allow it now.
    Conflict,
    /// A backlog is at its limit.
    Overloaded,
    /// This runtime lacks an agent, a tool or an event version that the session needs.
    Unrunnable,
    /// The store cannot be reached, or the runtime has shut down.
    Unavailable,
    /// The application's commit hook failed, and nothing was written.
    Hook,
    /// The store refused, or is damaged.
    Store,
}

impl Error {
    /// The class.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InvalidId(_) | Self::Config(_) => ErrorKind::Invalid,
            Self::NoSession(_) => ErrorKind::NotFound,
            Self::Rejected(cause)
            | Self::InvalidLog { cause, .. }
            | Self::InvalidFile { cause, .. } => match cause {
                Rejection::NoSession
                | Rejection::NoPrompt(_)
                | Rejection::NoRequest(_)
                | Rejection::NoCall(_)
                | Rejection::NoSchedule(_) => ErrorKind::NotFound,
                Rejection::Invalid(_) => ErrorKind::Invalid,
                Rejection::TooLarge { .. } => ErrorKind::TooLarge,
                Rejection::InboxFull(_) | Rejection::RunLimit(_) | Rejection::SpendingLimit(_) => {
                    ErrorKind::Overloaded
                }
                Rejection::Unrunnable(_) => ErrorKind::Unrunnable,
                _ => ErrorKind::Conflict,
            },
            Self::Store(StoreError::Conflict | StoreError::Claimed | StoreError::Fenced) => {
                ErrorKind::Conflict
            }
            Self::Store(StoreError::Unavailable(_)) | Self::ShutDown => ErrorKind::Unavailable,
            Self::Unreadable { cause: CodecError::UnknownType { .. }, .. } => ErrorKind::Unrunnable,
            Self::Store(StoreError::Hook(_)) => ErrorKind::Hook,
            Self::Store(_) | Self::Unreadable { .. } => ErrorKind::Store,
            Self::Overloaded => ErrorKind::Overloaded,
            Self::CursorExpired(_) => ErrorKind::Conflict,
        }
    }

    /// Whether the same call, on the same runtime, may succeed later with nothing changed.
    ///
    /// Before repeating it, see [`may_have_taken_effect`](Self::may_have_taken_effect).
    pub fn is_retryable(&self) -> bool {
        self.kind() == ErrorKind::Overloaded
            || matches!(
                self,
                Self::Store(
                    StoreError::Unavailable(_) | StoreError::Conflict | StoreError::Claimed
                )
            )
    }

    /// Whether the call's write may be on disk all the same.
    ///
    /// A prompt with an id, an answer, a result, an interrupt and a resume are safe to repeat even then. A
    /// prompt or a fork without an id, a note and a question would be there twice.
    pub fn may_have_taken_effect(&self) -> bool {
        self.kind() == ErrorKind::Unavailable
    }

    /// A refusal of the domain, which does not know the session's id.
    pub(crate) fn rejected(session: &SessionId, cause: Rejection) -> Self {
        match cause {
            Rejection::NoSession => Self::NoSession(session.clone()),
            Rejection::Unreadable(cause) => Self::unreadable(session, cause),
            other => Self::Rejected(other),
        }
    }

    pub(crate) fn unreadable(session: &SessionId, cause: CodecError) -> Self {
        Self::Unreadable { session: session.clone(), cause }
    }

    pub(crate) fn unrunnable(cause: impl ToString) -> Self {
        Rejection::Unrunnable(cause.to_string()).into()
    }
}
