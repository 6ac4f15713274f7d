//! The `sleep` tool.

use std::time::Duration;

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{EffectClass, Timestamp, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::input::{builtin_spec, invalid, parse};

const DESCRIPTION: &str = "Waits for a while, or until a time, at no cost. It can wait for days. A \
    message from the user ends the wait early. Give one of `seconds` and `until`.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// How long to wait.
    seconds: Option<f64>,
    /// When to stop waiting, with a UTC offset, such as 2030-01-31T09:00:00+01:00.
    until: Option<String>,
}

/// Waits durably. The session holds nothing meanwhile, and a steering prompt ends the wait.
#[derive(Debug)]
pub struct Sleep(ToolSpec);

impl Sleep {
    /// The tool.
    pub fn new() -> Self {
        let mut spec = builtin_spec::<Input>("sleep", DESCRIPTION);
        spec.effect = EffectClass::Repeatable;
        Self(spec)
    }
}

impl Default for Sleep {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Tool for Sleep {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        match parse(&self.0, input)? {
            Input { seconds: Some(seconds), until: None } => {
                let duration = Duration::try_from_secs_f64(seconds);
                context.sleep(duration.map_err(|_| invalid("`seconds` is negative or too large."))?)
            }
            Input { seconds: None, until: Some(until) } => {
                let time: jiff::Timestamp = until.parse().map_err(|_| {
                    invalid("`until` must be an RFC 3339 time, such as 2030-01-31T09:00:00Z.")
                })?;
                context.sleep_until(Timestamp(time.as_millisecond()))
            }
            _ => Err(invalid("Give either `seconds`, above 0, or `until`.")),
        }
    }
}
