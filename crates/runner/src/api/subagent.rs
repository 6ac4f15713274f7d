//! An agent as a tool of another.

use std::sync::Arc;

use abide_domain::ports::{Context, Task, Tool, ToolError};
use abide_schema::{EffectClass, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Agent;

/// An agent, and the tool through which its parent calls it. The tool has the agent's name.
#[derive(Clone)]
pub(crate) struct Subagent {
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) agent: Agent,
}

impl Subagent {
    pub(crate) fn new<Input, Output>(name: String, description: String, agent: Agent) -> Self
    where
        Input: DeserializeOwned + JsonSchema,
        Output: JsonSchema,
    {
        let mut spec = ToolSpec::of::<Input>(name, description);
        spec.effect = EffectClass::Repeatable;
        spec.delegates = true;
        let is_text = Output::schema_id() == String::schema_id();
        let tool = DelegatingTool {
            spec,
            check_input: |input| Input::deserialize(input).map(drop),
            output_schema: (!is_text).then(|| schemars::schema_for!(Output).to_value()),
        };
        Self { tool: Arc::new(tool), agent }
    }

    pub(crate) fn name(&self) -> &str {
        &self.tool.spec().name
    }

    pub(crate) fn takes_object(&self) -> bool {
        self.tool.spec().input_schema.get("type").is_none_or(|kind| kind == "object")
    }
}

struct DelegatingTool {
    spec: ToolSpec,
    check_input: fn(&Value) -> Result<(), serde_json::Error>,
    output_schema: Option<Value>,
}

#[async_trait]
impl Tool for DelegatingTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        (self.check_input)(&input).map_err(|error| ToolError::InvalidInput(error.to_string()))?;
        let task = Task::new(input.to_string()).agent(&self.spec.name);
        context.delegate(match self.output_schema.clone() {
            Some(schema) => task.output_schema(schema),
            None => task,
        })
    }
}
