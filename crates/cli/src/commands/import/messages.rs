//! `abide import` of a Chat Completions `messages` array.

use abide_runner::{PastCall, PastMessage, Rejection, Scope, SessionId};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{
    database::{DatabaseOption, IfMissing},
    drive::new_id,
    error::{Error, Exit, Result},
    input,
    options::JsonOption,
    terminal::{self, hint::SAME_PLACE},
    view::count,
};

const MAX_BYTES: usize = 64 << 20;
/// A parsed value takes some fifty times the bytes of its text.
const MAX_JSON_VALUES: usize = 2_000_000;

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum Message {
    #[serde(alias = "developer")]
    System {
        content: Content,
    },
    User {
        content: Content,
    },
    Assistant {
        content: Option<Content>,
        refusal: Option<String>,
        tool_calls: Option<Vec<ToolCall>>,
    },
    Tool {
        tool_call_id: String,
        content: Option<Content>,
    },
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`content` must be text, or a list of text parts")]
enum Content {
    Text(String),
    Parts(Vec<TextPart>),
}

#[derive(Deserialize)]
struct TextPart {
    #[serde(alias = "refusal")]
    text: String,
}

#[derive(Deserialize)]
struct ToolCall {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    /// The protocol has text here, and some programs save an object.
    arguments: Value,
}

/// Whether a file that begins with `start` is a JSON array. An export begins with an object.
pub(super) fn begins(start: &[u8]) -> bool {
    start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start().starts_with(b"[")
}

pub(super) async fn import(
    file: impl AsyncRead + Unpin,
    id: Option<SessionId>,
    db: &DatabaseOption,
    format: JsonOption,
) -> Result<Exit> {
    let mut bytes = Vec::new();
    let read = file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await;
    read.map_err(|error| Error::usage(format!("cannot read the messages: {error}")))?;
    let messages = parse(&input::text("the list of messages", &bytes[..], MAX_BYTES)?)?;
    let summary = count(messages.len(), "message");

    let id = id.unwrap_or_else(new_id);
    let database = db.open(IfMissing::Create).await?;
    let exists = database.profile(&id).await?.is_some();
    let import = database.lend(Scope::Nothing, async |runtime| {
        if exists {
            return Err(Error::Conflict(format!("the session {id} exists: choose another id")));
        }
        Ok(runtime.session(&id).history(messages).await?.info().await?.head + 1)
    });
    let new_events = import.await?;
    if format.json {
        terminal::json(&json!({"session": id, "newEvents": new_events}))?;
    } else {
        terminal::note(format!(
            "Imported {summary} into {id}. `abide chat --session {id}{SAME_PLACE}` carries on from there."
        ));
        terminal::print(&id)?;
    }
    Ok(Exit::Done)
}

fn parse(text: &str) -> Result<Vec<PastMessage>> {
    if abide_runner::count_json_values(text.as_bytes()) > MAX_JSON_VALUES {
        return Err(Error::usage(format!(
            "the messages have more than {MAX_JSON_VALUES} JSON values"
        )));
    }
    let values: Vec<Value> = serde_json::from_str(text)
        .map_err(|error| Error::usage(format!("the messages are not a JSON array: {error}")))?;
    if values.is_empty() {
        return Err(Error::usage("the array has no messages"));
    }
    let translate = |(position, value)| match serde_json::from_value::<Message>(value) {
        Ok(message) => Ok(message.into()),
        Err(error) => Err(Rejection::Invalid(format!("in messages[{position}], {error}")).into()),
    };
    values.into_iter().enumerate().map(translate).collect()
}

impl From<Message> for PastMessage {
    fn from(message: Message) -> Self {
        match message {
            Message::System { content } => Self::system(content),
            Message::User { content } => Self::user(content),
            Message::Assistant { content, refusal, tool_calls } => {
                let text = content.map(String::from).or(refusal).unwrap_or_default();
                Self::assistant(text, tool_calls.into_iter().flatten().map(Into::into))
            }
            Message::Tool { tool_call_id, content } => {
                Self::tool(tool_call_id, Ok(&content.map(String::from).unwrap_or_default()))
            }
        }
    }
}

impl From<ToolCall> for PastCall {
    fn from(ToolCall { id, function }: ToolCall) -> Self {
        match function.arguments {
            Value::String(text) => Self::new(id, function.name, text),
            other => Self::new(id, function.name, other.to_string()),
        }
    }
}

impl From<Content> for String {
    fn from(content: Content) -> Self {
        match content {
            Content::Text(text) => text,
            Content::Parts(parts) => Vec::from_iter(parts.into_iter().map(|it| it.text)).join("\n"),
        }
    }
}
