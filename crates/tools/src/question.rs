//! The `question` tool.

use std::time::Duration;

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{EffectClass, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::input::{builtin_spec, invalid, parse};

const MAX_BYTES: usize = 16 << 10;
const MAX_OPTIONS: usize = 20;

const DESCRIPTION: &str = "Asks the user a question and returns the answer. Work stops until they \
    reply, so ask only what you cannot find out or decide yourself.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The question.
    question: String,
    /// Suggested answers. The user may give another.
    options: Option<Vec<String>>,
}

/// Asks a person. The session waits for the answer, across restarts too.
#[derive(Debug)]
pub struct Question(ToolSpec);

impl Question {
    /// The tool.
    pub fn new() -> Self {
        let mut spec = builtin_spec::<Input>("question", DESCRIPTION);
        spec.effect = EffectClass::Repeatable;
        // No call is running while the session waits, so this does not hurry the person.
        spec.timeout = Some(Duration::from_mins(1));
        spec.concurrency = Some(8);
        Self(spec)
    }
}

impl Default for Question {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Tool for Question {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { question, options } = parse(&self.0, input)?;
        let options = options.unwrap_or_default();
        if options.iter().chain([&question]).any(|text| text.trim().is_empty()) {
            return Err(invalid("The question or an option is blank. Give each some text."));
        }
        let bytes = question.len() + options.iter().map(String::len).sum::<usize>();
        if bytes > MAX_BYTES || options.len() > MAX_OPTIONS {
            return Err(invalid(format!(
                "Shorten the question to {MAX_BYTES} bytes in all and {MAX_OPTIONS} options."
            )));
        }
        Ok(context.ask(abide_schema::Question::new(question).with_options(options))?.into())
    }
}
