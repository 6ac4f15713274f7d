//! An agent as a tool of another.

use std::sync::Arc;

use abide_domain::{
    check_arguments,
    ports::{Context, Task, Tool, ToolError},
};
use abide_schema::{EffectClass, SubagentDefinition, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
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
        let is_text = Output::schema_id() == String::schema_id();
        let output_schema = (!is_text).then(|| schemars::schema_for!(Output).to_value());
        let prompt = |_: &_, input: &Value| parse::<Input>(input).map(|_| input.to_string());
        Self::with_tool(ToolSpec::of::<Input>(name, description), prompt, output_schema, agent)
    }

    /// One that a session's definition describes.
    pub(crate) fn defined(definition: &SubagentDefinition, agent: Agent) -> Self {
        let SubagentDefinition { name, description, input_schema, output_schema, .. } = definition;
        let output_schema = output_schema.clone().map(Value::Object);
        let Some(schema) = input_schema else {
            let prompt = |_: &_, input: &Value| parse::<TextInput>(input).map(|it| it.prompt);
            let spec = ToolSpec::of::<TextInput>(name, description);
            return Self::with_tool(spec, prompt, output_schema, agent);
        };
        let prompt = |spec: &_, input: &Value| {
            check_arguments(spec, input).map(|()| input.to_string()).map_err(ToolError::new)
        };
        let spec = ToolSpec::new(name, description, schema.clone().into());
        Self::with_tool(spec, prompt, output_schema, agent)
    }

    fn with_tool(
        mut spec: ToolSpec,
        prompt: MakePrompt,
        output_schema: Option<Value>,
        agent: Agent,
    ) -> Self {
        spec.effect = EffectClass::Repeatable;
        spec.delegates = true;
        Self { tool: Arc::new(DelegatingTool { spec, prompt, output_schema }), agent }
    }

    pub(crate) fn name(&self) -> &str {
        &self.tool.spec().name
    }

    pub(crate) fn takes_object(&self) -> bool {
        self.tool.spec().input_schema.get("type").is_none_or(|kind| kind == "object")
    }
}

#[derive(Deserialize, JsonSchema)]
struct TextInput {
    /// The task, with all that is needed to do it. The sub-agent sees nothing of this conversation.
    prompt: String,
}

fn parse<Input: DeserializeOwned>(input: &Value) -> Result<Input, ToolError> {
    Input::deserialize(input).map_err(|error| ToolError::InvalidInput(error.to_string()))
}

/// Checks a call's arguments, and makes the child's prompt of them.
type MakePrompt = fn(&ToolSpec, &Value) -> Result<String, ToolError>;

struct DelegatingTool {
    spec: ToolSpec,
    prompt: MakePrompt,
    output_schema: Option<Value>,
}

#[async_trait]
impl Tool for DelegatingTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let task = Task::new((self.prompt)(&self.spec, &input)?).agent(&self.spec.name);
        context.delegate(match self.output_schema.clone() {
            Some(schema) => task.output_schema(schema),
            None => task,
        })
    }
}
