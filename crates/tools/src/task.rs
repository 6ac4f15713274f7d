//! The `task` tool.

use abide_domain::ports::{Context, Task, Tool, ToolError};
use abide_schema::{EffectClass, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::input::{builtin_spec, invalid, parse};

const DESCRIPTION: &str = "Has a sub-agent do a task, and returns its answer. It works in the same \
    directory, with at most your tools, and sees nothing of this conversation. Several calls in one \
    response run at the same time.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The task, with all that is needed to do it, and what to answer with.
    prompt: String,
    /// The agent that does it. By default it is one like you.
    agent: Option<String>,
}

/// The `task` tool, which runs a child session and returns its answer.
#[derive(Debug)]
pub struct Delegate {
    spec: ToolSpec,
    agents: Vec<String>,
}

impl Delegate {
    /// The tool, with no agent to choose but the session's own.
    pub fn new() -> Self {
        let mut spec = builtin_spec::<Input>("task", DESCRIPTION);
        spec.effect = EffectClass::Repeatable;
        spec.delegates = true;
        Self { spec, agents: Vec::new() }
    }

    /// Lets the model choose the runtime's agent of this name, and tells it what that is for.
    #[must_use]
    pub fn agent(mut self, name: impl Into<String>, purpose: Option<&str>) -> Self {
        let name = name.into();
        let description = &mut self.spec.description;
        if self.agents.is_empty() {
            description.push_str("\nThe agents are:");
        }
        description.push_str(&format!("\n- {name}"));
        description.extend(purpose.map(|purpose| format!(": {purpose}")));
        self.agents.push(name);
        self
    }
}

impl Default for Delegate {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Tool for Delegate {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { prompt, agent } = parse(&self.spec, input)?;
        if agent.as_ref().is_some_and(|name| !self.agents.contains(name)) {
            let agents = &self.agents;
            return Err(invalid(format!(
                "There is no such agent. Leave `agent` out, or choose from {agents:?}."
            )));
        }
        context.delegate(agent.into_iter().fold(Task::new(prompt), Task::agent))
    }
}
