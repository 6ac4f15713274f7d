use std::time::Duration;

use abide_schema::{Prompt, Timestamp};
use serde_json::Value;

/// How a tool leaves its call's result to something else. [`Context`](super::Context) has a method
/// for each.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suspension {
    /// The call succeeds after this long.
    For(Duration),
    /// The call succeeds at this time.
    Until(Timestamp),
    /// A callback gives the result, within this long or else the time that the tool has declared.
    Callback(Option<Duration>),
    /// A child session gives the result.
    Child(Box<Task>),
}

/// Work for a child session.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Task {
    text: String,
    output_schema: Option<Value>,
    pub(crate) agent: Option<String>,
    pub(crate) timeout: Option<Duration>,
}

impl Task {
    /// A prompt for a child with the parent's agent. The child sees none of the parent's history.
    pub fn new(prompt: impl Into<String>) -> Self {
        Self { text: prompt.into(), output_schema: None, agent: None, timeout: None }
    }

    /// Has this named agent do it.
    pub fn agent(self, name: impl Into<String>) -> Self {
        Self { agent: Some(name.into()), ..self }
    }

    /// Demands an answer that matches this JSON Schema.
    pub fn output_schema(self, schema: Value) -> Self {
        Self { output_schema: Some(schema), ..self }
    }

    /// Interrupts the child and its descendants after this long, and fails the call.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    pub(crate) fn prompt(&self) -> Prompt {
        let mut prompt = Prompt::new(&self.text);
        prompt.output_schema.clone_from(&self.output_schema);
        prompt
    }
}
