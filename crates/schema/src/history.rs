//! A conversation that took place elsewhere, as an application hands it over.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One message of a conversation that a session is to begin with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(
    tag = "role",
    rename_all = "lowercase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
#[non_exhaustive]
pub enum PastMessage {
    /// What the user said.
    #[non_exhaustive]
    User {
        /// The text.
        text: String,
    },
    /// What the model said, and the tools that it called.
    #[non_exhaustive]
    Assistant {
        /// The text. It may be empty if there are calls.
        #[serde(default)]
        text: String,
        /// Each needs a `tool` message before any other message follows.
        #[serde(default)]
        calls: Vec<PastCall>,
    },
    /// The result of a call in the assistant message before it.
    #[non_exhaustive]
    Tool {
        /// The call's id.
        call_id: String,
        /// Its output, or its error.
        text: String,
        /// Whether `text` is an error.
        #[serde(default)]
        is_error: bool,
    },
    /// Instructions that the model was given. They are kept as a note in the conversation, and do
    /// not become the session's system text.
    #[non_exhaustive]
    System {
        /// The text.
        text: String,
    },
}

impl PastMessage {
    /// What the user said.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }

    /// What the model said, with the calls that it made.
    pub fn assistant(text: impl Into<String>, calls: impl IntoIterator<Item = PastCall>) -> Self {
        Self::Assistant { text: text.into(), calls: calls.into_iter().collect() }
    }

    /// A call's output, or with `Err` its error.
    pub fn tool(call_id: impl Into<String>, result: Result<&str, &str>) -> Self {
        let (Ok(text) | Err(text)) = result;
        Self::Tool { call_id: call_id.into(), text: text.into(), is_error: result.is_err() }
    }

    /// Instructions that the model was given.
    pub fn system(text: impl Into<String>) -> Self {
        Self::System { text: text.into() }
    }
}

/// A tool call in a [`PastMessage`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct PastCall {
    /// What its result names it by.
    pub id: String,
    /// The tool. The session need not have it.
    pub name: String,
    /// A JSON object, as text.
    pub arguments: String,
}

impl PastCall {
    /// A call of the tool `name`.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}
