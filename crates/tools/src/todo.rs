//! The `todo` tool.

use std::time::Duration;

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{EffectClass, TodoStatus, ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::input::{builtin_spec, invalid, parse};

const MAX_ENTRIES: usize = 100;
const MAX_ENTRY_BYTES: usize = 1000;

const DESCRIPTION: &str = "Replaces your to-do list, which the user can see. Use it to plan work \
    of several steps, and send the whole list each time.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The whole list, in order.
    todos: Vec<abide_schema::Todo>,
}

/// Replaces the session's to-do list.
#[derive(Debug)]
pub struct Todo(ToolSpec);

impl Todo {
    /// The tool.
    pub fn new() -> Self {
        let mut spec = builtin_spec::<Input>("todo", DESCRIPTION);
        spec.effect = EffectClass::Repeatable;
        spec.timeout = Some(Duration::from_mins(1));
        // Of two lists in one step, the later one must win.
        spec.concurrency = Some(1);
        Self(spec)
    }
}

impl Default for Todo {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Tool for Todo {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, _: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { todos } = parse(&self.0, input)?;
        if todos.len() > MAX_ENTRIES {
            return Err(invalid(format!("Merge entries until there are at most {MAX_ENTRIES}.")));
        }
        let fits = |text: &str| !text.trim().is_empty() && text.len() <= MAX_ENTRY_BYTES;
        if let Some(index) = todos.iter().position(|todo| !fits(&todo.text)) {
            return Err(invalid(format!(
                "todos[{index}].text must be some text of at most {MAX_ENTRY_BYTES} bytes."
            )));
        }
        let is_open = |status| matches!(status, TodoStatus::Pending | TodoStatus::InProgress);
        let open = todos.iter().filter(|todo| is_open(todo.status)).count();
        Ok(ToolOutput::from(format!("Saved: {open} of {} open.", todos.len())).with_todos(todos))
    }
}
