//! Replies that end a turn without answering. The model is asked once more.

use abide_schema::{Assistant, Failure, FailureKind, MessageBody, MessageKind, Part, ToolSpec};
use serde_json::Value;

use crate::{State, rules::structured, text::is_blank};

/// How the chat templates of open models begin a call. A server that fails to parse one passes it
/// on as text.
const CALL_MARKUP: &[&str] = &[
    "<tool_call",
    "<tool_use>",
    "<function=",
    "<function_call",
    "<invoke ",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<|tool_call",
    "<|python_tag|>",
    "<|channel|>commentary",
    "<｜tool▁call",
    "<｜DSML｜",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unfinished {
    Empty,
    CallAsText,
}

impl Unfinished {
    /// What the model is told.
    pub(crate) fn correction(self) -> &'static str {
        match self {
            Self::Empty => "Your reply was empty. Go on with the task, or give your final answer.",
            Self::CallAsText => {
                "Your reply was a tool call written as text, so nothing was run. Make the call \
                 through the tool-calling interface, or give your final answer."
            }
        }
    }

    pub(crate) fn failure(self) -> Failure {
        let message = match self {
            Self::Empty => "The model's reply was empty, also when it was asked again",
            Self::CallAsText => {
                "The model wrote a tool call as text, also when it was asked again. Check that its \
                 server parses this model's tool calls"
            }
        };
        Failure::new(FailureKind::InvalidOutput, message)
    }
}

impl State {
    /// Why the last reply is no answer, if it is none.
    pub(crate) fn unfinished_reply(&self, tools: &[ToolSpec]) -> Option<Unfinished> {
        let Some(MessageBody::Assistant(reply)) = self.conversation_backwards().next() else {
            return None;
        };
        let text = reply.text();
        // An empty reply straight after a prompt can be all that the prompt asked for.
        let is_mid_task = self.turn.steps > 1 || has_reasoning(reply);
        if is_blank(&text) && is_mid_task {
            Some(Unfinished::Empty)
        } else if !tools.is_empty() && is_call_as_text(text.trim(), tools) {
            Some(Unfinished::CallAsText)
        } else {
            None
        }
    }

    /// Whether the last reply followed a correction.
    pub(crate) fn was_asked_again(&self) -> bool {
        let corrections = [Unfinished::Empty, Unfinished::CallAsText].map(Unfinished::correction);
        let before = self.conversation_backwards().skip(1).find(|body| !is_failed_step(body));
        matches!(before, Some(MessageBody::Synthetic { text }) if corrections.contains(&text.as_str()))
    }

    fn conversation_backwards(&self) -> impl Iterator<Item = &MessageBody> {
        let bodies = self.context.history.iter().rev().map(|message| &message.body);
        bodies.filter(|body| body.kind() != MessageKind::System)
    }
}

fn is_failed_step(body: &MessageBody) -> bool {
    matches!(body, MessageBody::Assistant(step) if step.error.is_some())
}

fn has_reasoning(reply: &Assistant) -> bool {
    reply.parts.iter().any(|part| matches!(part, Part::Reasoning { .. }))
}

fn is_call_as_text(text: &str, tools: &[ToolSpec]) -> bool {
    let is_markup = CALL_MARKUP.iter().any(|start| text.starts_with(start))
        && text.ends_with(['>', '}', ']', ')']);
    let is_call = |value: Value| {
        let call = value.get(0).unwrap_or(&value);
        tools.iter().any(|tool| call["name"] == tool.name)
            && (call["arguments"].is_object() || call["parameters"].is_object())
            && call.get("description").is_none()
    };
    is_markup
        || (text.starts_with(['{', '[', '`']) && structured::answer_value(text).is_ok_and(is_call))
}

#[cfg(test)]
mod tests;
