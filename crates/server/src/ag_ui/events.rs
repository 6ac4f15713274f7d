//! The AG-UI events that Abide sends.

use std::borrow::Cow;

use abide_runner::{Request, RequestBody};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::{Value, json};

use crate::sse::SseFrame;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
pub(crate) enum AgUiEvent {
    RunStarted { thread_id: String, run_id: String, protocol_version: &'static str },
    RunFinished { thread_id: String, run_id: String, outcome: RunOutcome },
    RunError { message: String, code: &'static str },
    TextMessageStart { message_id: String, role: &'static str },
    TextMessageContent { message_id: String, delta: String },
    TextMessageEnd { message_id: String },
    ReasoningStart { message_id: String },
    ReasoningMessageStart { message_id: String, role: &'static str },
    ReasoningMessageContent { message_id: String, delta: String },
    ReasoningMessageEnd { message_id: String },
    ReasoningEnd { message_id: String },
    ToolCallStart { tool_call_id: String, tool_call_name: String, parent_message_id: String },
    ToolCallArgs { tool_call_id: String, delta: String },
    ToolCallEnd { tool_call_id: String },
    ToolCallResult { message_id: String, tool_call_id: String, content: String },
}

impl SseFrame for AgUiEvent {}

impl JsonSchema for AgUiEvent {
    fn schema_name() -> Cow<'static, str> {
        "AgUiEvent".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "An event as AG-UI 1.0 defines it.",
            "type": "object",
            "required": ["type"],
            "properties": { "type": { "type": "string" } },
            "additionalProperties": true,
        })
    }
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum RunOutcome {
    Success,
    Interrupt { interrupts: Vec<Interrupt> },
    Cancelled,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Interrupt {
    id: String,
    reason: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    response_schema: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
    /// The request's own fields, since a sub-agent's call is not in the thread.
    metadata: Value,
}

impl Interrupt {
    pub(super) fn new(request: &Request, tool_call_id: Option<String>) -> Self {
        let (reason, message, required, properties) = match &request.body {
            RequestBody::Question(question) => {
                let text = json!({ "type": "string", "examples": question.options });
                ("input_required", question.text.clone(), "text", json!({ "text": text }))
            }
            body => {
                let message = match body {
                    RequestBody::Approval { tool, reason: Some(why), .. } => {
                        format!("Allow {tool}? {why}")
                    }
                    RequestBody::Approval { tool, .. } => format!("Allow {tool}?"),
                    _ => "Allow this?".into(),
                };
                let fields =
                    json!({ "approved": { "type": "boolean" }, "reason": { "type": "string" } });
                ("tool_call", message, "approved", fields)
            }
        };
        let expiry = request.expires_at.and_then(|it| jiff::Timestamp::from_millisecond(it.0).ok());
        Self {
            id: request.id.to_string(),
            reason,
            message,
            tool_call_id,
            response_schema: json!({ "type": "object", "properties": properties, "required": [required] }),
            expires_at: expiry.map(|time| time.to_string()),
            metadata: json!({ "abide": request.body }),
        }
    }
}
