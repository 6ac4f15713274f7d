//! A session's own definition: its system text, and the tools that workers run for it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use abide_schema::{Definition, EffectClass, Remote, RemoteTool, SubagentDefinition, ToolSpec};
use serde_json::{Map, Value};

use crate::{
    Decision, Event, EventBody as E, Rejection, State,
    rules::{agent, limits, structured},
};

const MAX_BYTES: usize = 4 << 20;
const MAX_TOOLS: usize = 1000;
const DEFAULT_CALLBACK_TIMEOUT: Duration = Duration::from_hours(24);

/// Checks a definition before any session is made or changed for it.
pub fn check_definition(definition: &Definition) -> Result<(), Rejection> {
    let Definition { tools, subagents, queue, .. } = definition;
    if tools.len() + subagents.len() > MAX_TOOLS {
        let message = format!("a definition has at most {MAX_TOOLS} tools and sub-agents");
        return Err(Rejection::Invalid(message));
    }
    let json =
        serde_json::to_string(definition).map_err(|it| Rejection::Invalid(it.to_string()))?;
    Rejection::check_size("definition", json.len(), MAX_BYTES)?;
    limits::check_name("queue's name", queue.as_deref())?;
    let names = tools.iter().map(|it| &it.name).chain(subagents.iter().map(|it| &it.name));
    agent::check_tool_names(names.map(String::as_str)).map_err(Rejection::Invalid)?;
    for tool in tools {
        check_tool(tool).map_err(|cause| naming("tool", &tool.name, cause))?;
    }
    for subagent in subagents {
        check_subagent(subagent, tools)
            .map_err(|cause| naming("sub-agent", &subagent.name, cause))?;
    }
    Ok(())
}

fn naming(what: &str, name: &str, cause: Rejection) -> Rejection {
    match cause {
        Rejection::Invalid(cause) => Rejection::Invalid(format!("in the {what} `{name}`, {cause}")),
        other => other,
    }
}

fn check_tool(tool: &RemoteTool) -> Result<(), Rejection> {
    if [tool.timeout_ms, tool.callback_timeout_ms, tool.approval_timeout_ms].contains(&Some(0)) {
        return Err(Rejection::Invalid("a time limit is 0; leave it out, or raise it".into()));
    }
    check_input_schema(&tool.input_schema)
}

fn check_subagent(subagent: &SubagentDefinition, tools: &[RemoteTool]) -> Result<(), Rejection> {
    if subagent.tools.iter().any(|name| tools.iter().all(|tool| tool.name != *name)) {
        let message = "a tool is not among its parent's; give it to both";
        return Err(Rejection::Invalid(message.into()));
    }
    subagent.input_schema.iter().try_for_each(check_input_schema)?;
    subagent.output_schema.iter().try_for_each(|it| structured::check_schema(&it.clone().into()))
}

fn check_input_schema(schema: &Map<String, Value>) -> Result<(), Rejection> {
    if schema.get("type").is_some_and(|kind| kind != "object") {
        let message = "the input schema must be of an object, since a model's arguments are one";
        return Err(Rejection::Invalid(message.into()));
    }
    structured::check_schema_named("input schema", &schema.clone().into())
}

/// What the model and the runtime know of the definition's tools.
pub fn remote_specs(definition: &Definition) -> impl Iterator<Item = ToolSpec> {
    definition.tools.iter().map(|tool| {
        let schema = tool.input_schema.clone().into();
        let mut spec = ToolSpec::new(&tool.name, &tool.description, schema);
        spec.effect = if tool.repeatable { EffectClass::Repeatable } else { EffectClass::Unsafe };
        spec.needs_approval = tool.needs_approval || tool.approve_each_call;
        spec.approve_each_call = tool.approve_each_call;
        spec.timeout = tool.timeout_ms.map(Duration::from_millis);
        spec.approval_timeout = tool.approval_timeout_ms.map(Duration::from_millis);
        spec.defers = tool.defers.then(|| callback_timeout(Some(tool)));
        let queue = definition.queue_or_default().into();
        spec.remote = Some(Remote { queue, guarded: tool.guarded });
        spec
    })
}

/// How long a call waits for its callback. The definition may have lost the tool since the call.
pub(crate) fn callback_timeout(tool: Option<&RemoteTool>) -> Duration {
    let limit = tool.and_then(|tool| tool.callback_timeout_ms.or(tool.timeout_ms));
    limit.map_or(DEFAULT_CALLBACK_TIMEOUT, Duration::from_millis)
}

impl Decision {
    /// Gives a session that exists this definition.
    pub(crate) fn redefine(&mut self, definition: &Arc<Definition>) -> Result<(), Rejection> {
        self.state.check_is_root("have its own definition")?;
        // A first definition takes the runtime's tools away, and the children would keep them.
        if self.state.definition.is_none() {
            self.state.check_no_child_works()?;
        }
        self.define(Some(definition));
        Ok(())
    }

    pub(crate) fn define(&mut self, definition: Option<&Arc<Definition>>) {
        if let Some(definition) = definition.filter(|it| self.state.definition() != Some(it)) {
            self.emit(E::Defined { definition: definition.clone() });
        }
    }
}

impl State {
    /// The session's own definition, if it has one.
    pub fn definition(&self) -> Option<&Arc<Definition>> {
        self.definition.as_ref()
    }

    pub(crate) fn remote_tool(&self, name: &str) -> Option<&RemoteTool> {
        self.definition.as_ref()?.tools.iter().find(|tool| tool.name == name)
    }

    pub(crate) fn on_defined(&mut self, event: &Event, definition: &Arc<Definition>) {
        // A name that comes or goes may now stand for another tool than the one that was allowed.
        let before = self.definition.as_deref().map(tool_names).unwrap_or_default();
        for name in before.symmetric_difference(&tool_names(definition)) {
            self.grants.remove(*name);
        }
        self.revision = event.seq;
        Arc::make_mut(&mut self.profile).queue = Some(definition.queue_or_default().into());
        self.definition = Some(definition.clone());
    }
}

fn tool_names(definition: &Definition) -> BTreeSet<&str> {
    let subagents = definition.subagents.iter().map(|it| it.name.as_str());
    definition.tools.iter().map(|tool| tool.name.as_str()).chain(subagents).collect()
}

/// The definition that a session with this log has.
pub(crate) fn latest_in(log: &[Event]) -> Option<Arc<Definition>> {
    let own = log.iter().rev().take_while(|event| !matches!(event.body, E::Detached { .. }));
    own.into_iter().find_map(|event| match &event.body {
        E::Defined { definition } => Some(definition.clone()),
        _ => None,
    })
}

#[cfg(test)]
mod tests;
