use std::sync::Arc;

use abide_schema::{Answer, Definition, FailureKind, RemoteTool};
use serde_json::{Value, json};

use super::check_definition;
use crate::{Action, machine::testing::Session};

fn deploy() -> RemoteTool {
    let mut tool = RemoteTool::new("deploy", "", Default::default());
    tool.needs_approval = true;
    tool
}

#[test]
fn a_fault_in_a_definition_is_named() {
    let tool = |fields: Value| {
        let mut tool = json!({ "name": "pay", "inputSchema": {} });
        tool.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        json!({ "tools": [tool] })
    };
    for (definition, cause) in [
        (tool(json!({ "name": "a b" })), "must be 1 to 64"),
        (
            tool(json!({ "inputSchema": { "type": "string" } })),
            "in the tool `pay`, the input schema must",
        ),
        (tool(json!({ "inputSchema": { "required": 1 } })), "not a valid JSON Schema"),
        (tool(json!({ "timeoutMs": 0 })), "a time limit is 0"),
        (json!({ "subagents": [{ "name": "a" }, { "name": "a" }] }), "two tools are named `a`"),
        (json!({ "subagents": [{ "name": "a", "tools": ["bash"] }] }), "not among its parent's"),
        (json!({ "queue": "" }), "the queue's name is empty"),
        (json!({ "system": "x".repeat(5 << 20) }), "larger than the limit"),
    ] {
        let definition: Definition = serde_json::from_value(definition).unwrap();
        let error = check_definition(&definition).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_same_definition_again_writes_nothing() {
    let mut session = Session::new();
    assert_eq!(session.define([deploy()]).names(), ["defined"]);
    assert_eq!(session.define([deploy()]).names(), [""; 0]);
    assert_eq!(session.state().profile().queue.as_deref(), Some("default"));
}

#[test]
fn what_was_allowed_for_a_remote_tool_is_not_allowed_for_a_local_one_of_its_name() {
    let mut session = Session::new();
    let local_tools = session.agent.tools.clone();
    session.define([deploy()]);
    let mut session = session.calling(&["deploy"]);
    session.answer(Answer::AllowSession);

    session.act(Action::Define(Arc::default())).unwrap();
    session.agent.tools = local_tools;

    assert_eq!(session.run().started_parts(), [0; 0]);
    assert_eq!(session.failure_of_call(0).kind, FailureKind::Denied);
    assert_eq!(session.model_calls(&["deploy"]).started_parts(), [0; 0]);
    assert_eq!(session.pending_requests().len(), 1);
}

#[test]
fn a_call_whose_tool_has_left_the_definition_fails_and_the_session_goes_on() {
    let mut session = Session::new();
    session.define([deploy()]);
    let mut session = session.calling(&["deploy"]);
    session.define([]);
    session.answer(Answer::Allow);

    assert!(session.run().sends_request());
    assert_eq!(session.failure_of_call(0).kind, FailureKind::InvalidCall);
}
