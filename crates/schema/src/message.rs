//! The transcript.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Failure, Prompt, PromptId, Seq, SessionId, Timestamp, ToolOutput, Usage, Wait, is_default,
};

/// One entry of a transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Message {
    /// The event that began it, which is also its identity.
    pub seq: Seq,
    /// When it began.
    pub time: Timestamp,
    /// What it holds.
    #[serde(flatten)]
    pub body: MessageBody,
}

impl Message {
    /// The message that began with the event `seq`.
    pub fn new(seq: Seq, time: Timestamp, body: MessageBody) -> Self {
        Self { seq, time, body }
    }
}

/// What a [`Message`] holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum MessageBody {
    /// A promoted prompt.
    #[non_exhaustive]
    User {
        /// The prompt's id.
        id: PromptId,
        /// What was asked.
        prompt: Arc<Prompt>,
    },
    /// One step: a response, with the results of its tool calls.
    Assistant(Assistant),
    /// Text that the runtime or the application put in the user's place.
    Synthetic {
        /// The text.
        text: String,
    },
    /// A change of context since the baseline.
    System {
        /// The text.
        text: String,
    },
    /// A command that the user ran.
    #[non_exhaustive]
    Shell {
        /// The command line.
        command: String,
        /// What it printed.
        output: String,
    },
    /// What stands for the history that a compaction replaced.
    Summary {
        /// The text.
        text: String,
    },
}

/// A [`MessageBody`] without its content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MessageKind {
    /// [`MessageBody::User`].
    User,
    /// [`MessageBody::Assistant`].
    Assistant,
    /// [`MessageBody::Synthetic`].
    Synthetic,
    /// [`MessageBody::System`].
    System,
    /// [`MessageBody::Shell`].
    Shell,
    /// [`MessageBody::Summary`].
    Summary,
}

impl MessageBody {
    /// A promoted prompt.
    pub fn user(id: PromptId, prompt: impl Into<Arc<Prompt>>) -> Self {
        Self::User { id, prompt: prompt.into() }
    }

    /// A command that the user ran, with what it printed.
    pub fn shell(command: impl Into<String>, output: impl Into<String>) -> Self {
        Self::Shell { command: command.into(), output: output.into() }
    }

    /// Which variant this is.
    pub fn kind(&self) -> MessageKind {
        match self {
            Self::User { .. } => MessageKind::User,
            Self::Assistant(_) => MessageKind::Assistant,
            Self::Synthetic { .. } => MessageKind::Synthetic,
            Self::System { .. } => MessageKind::System,
            Self::Shell { .. } => MessageKind::Shell,
            Self::Summary { .. } => MessageKind::Summary,
        }
    }
}

/// What the model produced in one step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Assistant {
    /// The protocol and model that wrote it. Opaque data goes back only there.
    pub origin: String,
    /// The content, in the order in which it began.
    pub parts: Vec<Part>,
    /// Why it ended. Absent while the step is open.
    pub finish: Option<Finish>,
    /// What it cost.
    pub usage: Usage,
    /// Why it failed.
    pub error: Option<Failure>,
}

impl Assistant {
    /// An open step with these parts.
    pub fn new(origin: impl Into<String>, parts: Vec<Part>) -> Self {
        Self { origin: origin.into(), parts, ..Self::default() }
    }

    /// All text parts, joined.
    pub fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// All tool calls, local and hosted.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }
}

/// One block of an assistant message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Part {
    /// Text for the user.
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
        /// What the provider needs back with it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Box<Value>>,
    },
    /// The model's reasoning.
    #[non_exhaustive]
    Reasoning {
        /// The readable share of it.
        text: String,
        /// What the provider needs back with it, such as a signature.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        opaque: Option<Box<Value>>,
    },
    /// A tool call, with its result.
    Call(Call),
    /// A block that only its provider understands.
    Opaque {
        /// The block, verbatim.
        opaque: Box<Value>,
    },
}

impl Part {
    /// Text, with nothing for the provider.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), opaque: None }
    }

    /// Reasoning, with nothing for the provider.
    pub fn reasoning(text: impl Into<String>) -> Self {
        Self::Reasoning { text: text.into(), opaque: None }
    }
}

/// A tool call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Call {
    /// The provider's id for it. This is data: it may repeat, and it identifies nothing.
    pub id: String,
    /// The tool.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
    /// Whether the provider executes it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosted: bool,
    /// What the provider needs back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Box<Value>>,
    /// How far it has come.
    pub state: CallState,
    /// What the provider needs back with the result of a hosted call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_opaque: Option<Box<Value>>,
    /// The session that it delegated to, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<SessionId>,
}

impl Call {
    /// A local call that has not started.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), ..Self::default() }
    }
}

/// How far a [`Call`] has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallState {
    /// Its arguments are still arriving.
    #[default]
    Pending,
    /// It has not started: it waits for a person or for its turn.
    Deferred,
    /// It has started.
    Running,
    /// It gave a result.
    Completed {
        /// The result.
        output: ToolOutput,
    },
    /// It gave an error, or was never run.
    Failed {
        /// What the model is told.
        error: Failure,
    },
    /// Its tool has returned, and it waits for its result.
    Suspended {
        /// What it waits for.
        on: Wait,
    },
}

impl CallState {
    /// Whether the call has its result or its error.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Completed { .. } | Self::Failed { .. })
    }

    /// What the call waits for, if it is suspended.
    pub fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Suspended { on } => Some(on),
            _ => None,
        }
    }
}

/// Why a response ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Finish {
    /// The model had no more to say.
    Stop,
    /// The model waits for the results of its calls.
    ToolCalls,
    /// The output limit or the context window cut it off.
    Length,
    /// The model declined, or a content filter stopped it.
    Refusal,
    /// The provider paused its hosted tools and wants the request again.
    Pause,
    /// The step failed.
    Error,
    /// A reason that this version does not know.
    #[serde(other)]
    Other,
}
