use abide_schema::SessionId;

use super::Capability;

/// Why a store did not do what it was asked. No message holds a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The log is not the expected one, or not of the expected length. Nothing was written.
    #[error("another writer has changed the session")]
    Conflict,
    /// The writer's token no longer stands. Nothing was written.
    #[error("another owner has taken the session over")]
    Fenced,
    /// Another claim is in the way. Nothing was written.
    #[error("another owner holds the session")]
    Claimed,
    /// A lock, a full disk or a lost connection. **A write may have landed**; trying again may work.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The application's commit hook failed. Nothing was written.
    #[error("the commit hook failed: {0}")]
    Hook(String),
    /// Stored data is not what Abide wrote.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// Any other refusal. Nothing was written, and trying again will not help.
    #[error("the store refused: {0}")]
    Refused(String),
}

impl StoreError {
    /// The refusal of a store that is asked for a capability which it lacks.
    pub fn unsupported(capability: Capability) -> Self {
        Self::Refused(format!("it lacks the capability `{capability:?}`"))
    }

    /// The refusal of a write that would give rows, a claim or a blob to a session without events.
    pub fn no_log(session: &SessionId) -> Self {
        Self::Refused(format!("session {session} does not exist"))
    }
}
