//! Errors as the log stores them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a step, a tool call or a prompt failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The class, for programs.
    #[serde(rename = "type")]
    pub kind: FailureKind,
    /// The cause, for people and models.
    pub message: String,
}

impl Failure {
    /// A failure of this class.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// The class of a [`Failure`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The provider may succeed if it is asked again.
    Transient,
    /// The request is too large for the model, in tokens or in bytes.
    ContextOverflow,
    /// The provider refused the key.
    Auth,
    /// The account has no credit left.
    Quota,
    /// The provider refused the request itself.
    InvalidRequest,
    /// The provider's stream broke its protocol.
    InvalidStream,
    /// The answer was cut off by the output limit.
    OutputLimit,
    /// The model declined, or a content filter stopped it.
    Refusal,
    /// The answer does not match the prompt's schema, is empty, or is a tool call written as text.
    InvalidOutput,
    /// The agent's step allowance ran out, or too many steps in a row had only failing calls.
    StepLimit,
    /// The tool ran and reported an error, or panicked.
    Tool,
    /// The call names no known tool, or its arguments are not valid. It did not run.
    InvalidCall,
    /// A rule, a guard or a person refused the call, or its approval expired. It did not run.
    Denied,
    /// The call ran or waited past its time limit.
    Timeout,
    /// An interrupt stopped it.
    Interrupted,
    /// The process that drove the session went away.
    Restart,
    /// The tool was cut off and may or may not have taken effect.
    UnknownOutcome,
    /// A child session has spent its share of a budget, or has a model that a budget of money refuses.
    Budget = 18,
    // Serde needs this variant to be last, and it keeps its released number.
    /// Any other cause, and any class that this version does not know.
    #[serde(other)]
    Unknown = 17,
}
