//! What an AG-UI client sends. Fields that Abide has no use for are ignored, as the protocol asks.

use std::{collections::HashMap, str::FromStr};

use abide_runner::{Answer, PromptId, Request, RequestBody, SessionId};
use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::problem::Problem;

/// An AG-UI run. Its `tools`, `context`, `state` and `forwardedProps` are ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgUiInput")]
pub(crate) struct RunAgentInput {
    /// The session. It is created if need be.
    pub(super) thread_id: String,
    /// It comes back in the run's first and last events.
    pub(super) run_id: String,
    /// The conversation as the client has it. The user's messages at its end are admitted, once each.
    messages: Vec<Message>,
    /// Answers to the interrupts of the run before.
    pub(super) resume: Option<Vec<ResumeEntry>>,
}

/// One message of the client's conversation.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgUiMessage")]
struct Message {
    id: String,
    role: String,
    #[serde(default)]
    content: Value,
    tool_calls: Option<Vec<ToolCall>>,
}

/// A call in one of the assistant's messages.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "AgUiToolCall")]
struct ToolCall {
    id: String,
}

/// The answer to one interrupt.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgUiResume")]
pub(super) struct ResumeEntry {
    pub(super) interrupt_id: String,
    status: ResumeStatus,
    /// `{approved, reason?}` for an approval, and `{text}` for a question.
    #[serde(default)]
    payload: Value,
}

/// A cancelled interrupt counts as denied.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "AgUiResumeStatus")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

pub(super) struct UserMessage {
    pub(super) id: PromptId,
    pub(super) text: String,
    /// Each with its media type.
    pub(super) files: Vec<(String, Vec<u8>)>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text { text: String },
    Image { source: Source },
    Document { source: Source },
}

/// Only bytes that come with the request: the server calls no URL that a request names.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Source {
    Data { value: String, mime_type: String },
}

impl RunAgentInput {
    pub(super) fn session(&self) -> SessionId {
        id_of(&self.thread_id, SessionId::from_bits)
    }

    /// The user's messages that no reply follows.
    pub(super) fn unanswered_messages(&self) -> Result<Vec<UserMessage>, Problem> {
        let is_reply = |message: &Message| matches!(message.role.as_str(), "assistant" | "tool");
        let start = self.messages.iter().rposition(is_reply).map_or(0, |last| last + 1);
        self.messages[start..].iter().filter(|it| it.role == "user").map(Message::parse).collect()
    }

    pub(super) fn last_prompt(&self) -> Option<PromptId> {
        let last = self.messages.iter().rfind(|message| message.role == "user")?;
        Some(id_of(&last.id, PromptId::from_bits))
    }

    /// The ids of the messages and calls that the client has, each with the bytes of its text.
    pub(super) fn held(&self) -> HashMap<String, usize> {
        let texts =
            self.messages.iter().map(|it| (it.id.clone(), it.content.as_str().map_or(0, str::len)));
        let calls = self.messages.iter().flat_map(|message| message.tool_calls.iter().flatten());
        texts.chain(calls.map(|call| (call.id.clone(), 0))).collect()
    }
}

/// AG-UI's ids are any text. One that is not valid in Abide is replaced by its hash.
fn id_of<Id: FromStr>(text: &str, from_bits: fn(u128) -> Id) -> Id {
    let hash = || Sha256::digest(text).iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte));
    text.parse().unwrap_or_else(|_| from_bits(hash()))
}

impl Message {
    fn parse(&self) -> Result<UserMessage, Problem> {
        let invalid = |cause: &dyn std::fmt::Display| {
            Problem::invalid(format!(
                "a user's message must be text, or parts with text or data: {cause}"
            ))
        };
        let parts = match &self.content {
            Value::String(text) => vec![Part::Text { text: text.clone() }],
            parts => Vec::deserialize(parts).map_err(|cause| invalid(&cause))?,
        };
        let (mut texts, mut files) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Part::Text { text } => texts.push(text),
                Part::Image { source } | Part::Document { source } => {
                    let Source::Data { value, mime_type } = source;
                    files.push((
                        mime_type,
                        BASE64_STANDARD.decode(value).map_err(|it| invalid(&it))?,
                    ));
                }
            }
        }
        // A prompt must have text.
        if texts.is_empty() && !files.is_empty() {
            texts.push("See the attachment.".into());
        }
        Ok(UserMessage {
            id: id_of(&self.id, PromptId::from_bits),
            text: texts.join("\n\n"),
            files,
        })
    }
}

impl ResumeEntry {
    /// Only a plain yes allows a call.
    pub(super) fn answer_to(&self, request: &Request) -> Result<Answer, Problem> {
        let field = |name| self.payload.get(name).unwrap_or(&self.payload);
        let denial = Answer::Deny { reason: self.payload["reason"].as_str().map(Into::into) };
        match (&request.body, field("approved"), field("text")) {
            _ if self.status == ResumeStatus::Cancelled => Ok(denial),
            (RequestBody::Approval { .. }, Value::Bool(true), _) => Ok(Answer::Allow),
            (RequestBody::Approval { .. }, Value::Bool(false), _) => Ok(denial),
            (RequestBody::Question(_), _, Value::String(text)) => Ok(Answer::text(text)),
            _ => Err(Problem::invalid(format!(
                "the `payload` for the interrupt {} must match its `responseSchema`",
                request.id
            ))),
        }
    }
}
