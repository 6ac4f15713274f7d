//! How a prompt ends.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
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
#[non_exhaustive]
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

impl Verdict {
    /// An end, with the final message and the error if there are any.
    pub fn new(status: OutcomeStatus, message: Option<Seq>, error: Option<Failure>) -> Self {
        Self { status, message, error }
    }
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
    #[doc(hidden)]
    pub fn new(verdict: Verdict, text: String, value: Option<Value>) -> Self {
        let Verdict { status, message, error } = verdict;
        Self { status, message, text, value, error }
    }

    /// The whole answer, or why there is none.
    pub fn answer(&self) -> Result<&str, NoAnswer> {
        match (self.status, &self.error) {
            (OutcomeStatus::Completed, _) => Ok(&self.text),
            (_, Some(failure)) => Err(NoAnswer::Failed(failure.clone())),
            (_, None) => Err(NoAnswer::Stopped),
        }
    }

    /// The validated answer as a `T`, or why there is none.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, NoAnswer> {
        self.answer()?;
        let value = self.value.as_ref().ok_or(NoAnswer::NoSchema)?;
        T::deserialize(value).map_err(|error| NoAnswer::OtherType(error.to_string()))
    }
}

/// Why an [`Outcome`] does not hold what was asked of it. An outcome never changes, so only a new
/// prompt can help.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoAnswer {
    /// The prompt failed.
    #[error("the prompt failed: {0}")]
    Failed(Failure),
    /// The prompt was interrupted or cancelled.
    #[error("the prompt was stopped before it had an answer")]
    Stopped,
    /// The answer is plain text.
    #[error("the prompt demanded no output schema")]
    NoSchema,
    /// The answer matches the prompt's schema, but not the type that it was parsed as.
    #[error("the answer is not of the type asked for: {0}")]
    OtherType(String),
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

    #[test]
    fn only_a_completed_prompt_has_an_answer() {
        let outcome = |status| Outcome::new(Verdict::new(status, None, None), "Hi".into(), None);
        assert_eq!(outcome(OutcomeStatus::Completed).answer(), Ok("Hi"));
        assert_eq!(outcome(OutcomeStatus::Interrupted).answer(), Err(NoAnswer::Stopped));
    }
}
