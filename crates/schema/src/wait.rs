//! What a call or a session can wait for, besides a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CallStage, SessionId, Timestamp};

/// What a suspended call waits for. Whatever ends the wait gives the call its result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Wait {
    /// A time. A steering prompt ends the wait early.
    #[non_exhaustive]
    Time {
        /// When the call succeeds.
        until: Timestamp,
    },
    /// A result from any process that has the call's key.
    #[non_exhaustive]
    Callback {
        /// The call's idempotency key.
        key: String,
        /// When the call fails, if no result has come.
        deadline: Timestamp,
    },
    /// The outcome of a child session.
    #[non_exhaustive]
    Child {
        /// The child.
        session: SessionId,
    },
    /// A worker.
    #[non_exhaustive]
    Worker {
        /// Where the call is offered.
        queue: String,
        /// What the worker is to do.
        stage: CallStage,
        /// Whether a worker has it. Until then, this stage is known not to have started.
        claimed: bool,
        /// When the call fails, if no worker has claimed it or the worker has not finished.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deadline: Option<Timestamp>,
    },
}

// For the domain, since other crates cannot write a variant that may gain fields.
#[doc(hidden)]
impl Wait {
    pub fn time(until: Timestamp) -> Self {
        Self::Time { until }
    }

    pub fn callback(key: String, deadline: Timestamp) -> Self {
        Self::Callback { key, deadline }
    }

    pub fn child(session: SessionId) -> Self {
        Self::Child { session }
    }

    pub fn unclaimed(queue: String, stage: CallStage, deadline: Option<Timestamp>) -> Self {
        Self::Worker { queue, stage, claimed: false, deadline }
    }
}

/// What gave a call its result, when that was not its tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ResolvedBy {
    /// A process that had its key.
    Callback,
    /// Its child session.
    Child,
    /// The clock.
    Deadline,
    /// A steering prompt.
    Prompt,
    /// The worker that had claimed it.
    Worker,
    /// The end of its worker's claim.
    #[serde(rename = "lost-worker")]
    LostWorker,
    /// A cause that this version does not know.
    #[serde(other)]
    Other,
}

/// The call that a child session works for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Caller {
    /// The parent.
    pub session: SessionId,
    /// The session at the top of the tree, unless that is the parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<SessionId>,
    /// The idempotency key of the parent's call.
    pub key: String,
    /// How many ancestors the child has.
    pub depth: u32,
    /// When the child is interrupted, if it has not finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// How many descendants the child may have.
    pub max_descendants: u32,
}

impl Caller {
    /// The call of a root session, whose child has no deadline and may have no children.
    #[doc(hidden)]
    pub fn new(session: SessionId, key: String) -> Self {
        Self { session, root: None, key, depth: 1, deadline: None, max_descendants: 0 }
    }
}

/// A prompt that a session sends itself at recurring times.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Schedule {
    /// Its name within the session.
    pub name: String,
    /// When it fires, such as `0 9 * * MON-FRI`.
    pub cron: String,
    /// The IANA time zone that `cron` is read in, such as `Europe/Paris`.
    pub timezone: String,
    /// The text of each prompt.
    pub text: String,
    /// Its next firing. That is in the past while the last one is unfinished, or no runtime is up.
    pub next: Timestamp,
}

impl Schedule {
    /// A schedule that first fires at `next`.
    #[doc(hidden)]
    pub fn new(
        name: String,
        cron: String,
        timezone: String,
        text: String,
        next: Timestamp,
    ) -> Self {
        Self { name, cron, timezone, text, next }
    }
}
