//! How a prompt ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Failure, Seq};

/// The four ends of a prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OutcomeStatus {
    /// The model gave a whole answer.
    Completed,
    /// It did not, and the error says why.
    Failed,
    /// An interrupt stopped the work.
    Interrupted,
    /// It was taken out of the inbox before it ran.
    Cancelled,
}

/// A prompt's end as the log stores it: it names the final message and does not repeat it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// Which end.
    pub status: OutcomeStatus,
    /// The final assistant message, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Seq>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// A prompt's end, with the content of its final message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// Which end.
    pub status: OutcomeStatus,
    /// The final assistant message, if there is one.
    pub message: Option<Seq>,
    /// That message's text. It is a whole answer only if the status is `completed`.
    pub text: String,
    /// The validated answer of a completed prompt that carried a schema.
    pub value: Option<Value>,
    /// Why it failed.
    pub error: Option<Failure>,
}

impl Outcome {
    /// Joins a verdict with what its final message holds.
    pub fn new(verdict: Verdict, text: String, value: Option<Value>) -> Self {
        let Verdict { status, message, error } = verdict;
        Self { status, message, text, value, error }
    }

    /// The validated answer as a `T`. An outcome without one is read as `null`.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        T::deserialize(self.value.as_ref().unwrap_or(&Value::Null))
    }
}
