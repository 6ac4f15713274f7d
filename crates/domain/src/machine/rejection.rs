//! Why the domain refuses a command.

use abide_schema::{PromptId, RequestId};

use crate::CodecError;

/// Why the domain refuses. A refused command changes nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rejection {
    /// The log is empty.
    #[error("there is no such session")]
    #[doc(hidden)]
    NoSession,
    /// The session has no prompt with this id.
    #[error("the session has no prompt with the id {0}")]
    NoPrompt(PromptId),
    /// There is no request with this id.
    #[error("there is no approval or question with the id {0}")]
    NoRequest(RequestId),
    /// No call that takes a callback, or that a worker runs, has this key.
    #[error("no deferred or remote tool call has the key {0:?}")]
    NoCall(String),
    /// The session has no schedule of this name.
    #[error("the session has no schedule named {0:?}")]
    NoSchedule(String),
    /// The call has another result: from an earlier callback, its tool, its deadline or an interrupt.
    #[error(
        "the call {0} has another result, has timed out or been interrupted, or has lost this claim"
    )]
    ResultConflict(String),
    /// The id is taken by another prompt.
    #[error("the id {0} was already used for a different prompt; use a new id")]
    PromptConflict(PromptId),
    /// The request is closed, and not with this answer.
    #[error("the request {0} was already answered differently, has expired or was withdrawn")]
    AnswerConflict(RequestId),
    /// The session's state does not allow it now.
    #[error("{0}")]
    Conflict(String),
    /// The input is not acceptable in any state.
    #[error("{0}")]
    Invalid(String),
    /// The input is past a size limit.
    #[error("the {what} is larger than the limit of {limit} bytes")]
    TooLarge {
        /// Which input.
        what: &'static str,
        /// The limit.
        limit: usize,
    },
    /// The inbox is at its limit.
    #[error("the inbox already holds {0} prompts; wait for some to run, or cancel some")]
    InboxFull(usize),
    /// This runtime lacks what the session needs.
    #[error("{0}")]
    Unrunnable(String),
    /// The tenant, or the whole runtime, has as much work as it may.
    #[error("{0}; try again shortly")]
    RunLimit(String),
    /// The tenant has spent what it may today.
    #[error("the tenant has spent {0} today; try again after midnight UTC, or change its limits")]
    SpendingLimit(String),
    /// The parent of this child session no longer waits for it.
    #[error("the session's parent no longer waits for it")]
    #[doc(hidden)]
    Orphaned,
    /// The set-up is no longer the one that a change was made to.
    #[error("the set-up has changed")]
    #[doc(hidden)]
    SetupChanged,
    /// The log has an event that only a newer release can read.
    #[error("{0}")]
    #[doc(hidden)]
    Unreadable(CodecError),
    /// The row that was looked up is newer than the state. Read the new events and decide again.
    #[error("the session has changed")]
    #[doc(hidden)]
    Stale,
}

impl Rejection {
    pub(crate) fn check_size(what: &'static str, size: usize, limit: usize) -> Result<(), Self> {
        if size <= limit { Ok(()) } else { Err(Self::TooLarge { what, limit }) }
    }
}
