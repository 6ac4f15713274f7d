//! What a session can carry in its own log, so that any runtime can run it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::is_default;

/// A session's own system text, and its tools that run in workers.
///
/// A session that has one gets the runtime's own tools and context only if it also names an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Definition {
    /// The system text, in place of the agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// The tools that workers run. One replaces any tool of the runtime that has its name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<RemoteTool>,
    /// Tools that each run a child session.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<SubagentDefinition>,
    /// Where its calls are offered. Default: `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
}

impl Definition {
    /// The queue of a definition that names none.
    pub const DEFAULT_QUEUE: &str = "default";

    /// One with these tools, and nothing else.
    pub fn new(tools: impl IntoIterator<Item = RemoteTool>) -> Self {
        Self { tools: tools.into_iter().collect(), ..Self::default() }
    }

    /// Where its calls are offered.
    #[doc(hidden)]
    pub fn queue_or_default(&self) -> &str {
        self.queue.as_deref().unwrap_or(Self::DEFAULT_QUEUE)
    }
}

/// A tool that a worker runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct RemoteTool {
    /// 1 to 64 ASCII letters, digits, `_` or `-`.
    pub name: String,
    /// Tells the model when and how to use it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// The JSON Schema of its arguments. A worker gets only calls that match it.
    pub input_schema: Map<String, Value>,
    /// Whether a call whose worker was lost is offered again, with the same key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeatable: bool,
    /// Whether a person must approve a call that no rule covers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_approval: bool,
    /// Whether it needs approval, and nobody can allow it for a whole session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve_each_call: bool,
    /// Whether a worker first gives a verdict on each call, before any person is asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guarded: bool,
    /// Whether a call may leave its result to a callback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defers: bool,
    /// How long a call waits for a worker, and then how long the worker has. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// How long a call waits for its callback. Default: `timeoutMs`, or else a day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callback_timeout_ms: Option<u64>,
    /// How long its approvals wait for a person, in place of the runtime's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_timeout_ms: Option<u64>,
}

impl RemoteTool {
    /// A tool that runs unasked, has no time limit, and is never run again.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Map<String, Value>,
    ) -> Self {
        Self { name: name.into(), description: description.into(), input_schema, ..Self::default() }
    }
}

/// A tool that runs a child session, and returns its answer.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SubagentDefinition {
    /// The tool's name: 1 to 64 ASCII letters, digits, `_` or `-`.
    pub name: String,
    /// Tells the parent's model when and how to use it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// The child's system text. Default: its parent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    /// Which of the definition's tools the child has. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// The JSON Schema of the tool's arguments, which are the child's prompt. Default: one text,
    /// named `prompt`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Map<String, Value>>,
    /// A JSON Schema that the child's answer must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Map<String, Value>>,
}

impl SubagentDefinition {
    /// A sub-agent with no tools, which takes a prompt and answers in text.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), ..Self::default() }
    }
}
