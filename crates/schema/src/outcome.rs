//! How a prompt ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de};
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

    /// The validated answer as a `T`. If there is none, the error says why.
    pub fn parse<T: de::DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        let cause = match (&self.value, &self.error, self.status) {
            (Some(value), ..) => return T::deserialize(value),
            (_, Some(error), _) => format!("the prompt failed: {error}"),
            (.., OutcomeStatus::Completed) => "the prompt demanded no output schema".into(),
            _ => "the prompt was stopped before it had an answer".into(),
        };
        Err(de::Error::custom(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FailureKind;

    #[test]
    fn parsing_an_outcome_without_a_value_names_the_cause() {
        let cause = |status, error| {
            let outcome = Outcome::new(Verdict { status, message: None, error }, "1".into(), None);
            outcome.parse::<Option<u32>>().unwrap_err().to_string()
        };
        let failure = Failure::new(FailureKind::Auth, "bad key");
        assert_eq!(cause(OutcomeStatus::Failed, Some(failure)), "the prompt failed: bad key");
        assert!(cause(OutcomeStatus::Completed, None).contains("no output schema"));
        assert!(cause(OutcomeStatus::Interrupted, None).contains("was stopped"));
    }
}
