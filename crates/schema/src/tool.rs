//! What a tool declares, and what it returns.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, Pdf};

/// What the model and the runtime know of a tool.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// 1 to 64 ASCII letters, digits, `_` or `-`, which every provider accepts.
    pub name: String,
    /// Tells the model when and how to use it.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// Whether recovery may run it again.
    pub effect: EffectClass,
    /// Whether a person must approve a call that no rule covers.
    pub needs_approval: bool,
    /// Whether an approval covers only its own call, so that nobody can allow the tool for a session.
    pub approve_each_call: bool,
    /// The argument that rules match their patterns against.
    pub subject: Option<Subject>,
    /// How long a call may run.
    pub timeout: Option<Duration>,
    /// How many calls of it one session runs at once.
    pub concurrency: Option<usize>,
    /// Whether an optional argument that is `""` or 0 counts as left out. Some models fill in every
    /// argument.
    pub blank_is_absent: bool,
    /// How long its approvals and questions wait for a person, in place of the runtime's default.
    pub approval_timeout: Option<Duration>,
    /// Present if a call may leave its result to a callback: how long it waits for one.
    pub defers: Option<Duration>,
    /// Whether a call may hand its work to a child session. Such calls start once the response is
    /// whole, so that the budget can be shared between them.
    pub delegates: bool,
    /// Present if workers run it. Only a session's definition has such tools.
    #[doc(hidden)]
    pub remote: Option<Remote>,
}

/// How a tool's calls reach a worker.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remote {
    /// Where they are offered.
    pub queue: String,
    /// Whether a worker first gives a verdict on each.
    pub guarded: bool,
}

impl ToolSpec {
    /// An `unsafe` tool that runs unasked and has no time limit.
    pub fn new(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: schema,
            effect: EffectClass::Unsafe,
            needs_approval: false,
            approve_each_call: false,
            subject: None,
            timeout: None,
            concurrency: None,
            blank_is_absent: false,
            approval_timeout: None,
            defers: None,
            delegates: false,
            remote: None,
        }
    }

    /// As [`new`](Self::new), with the schema of `Input`.
    pub fn of<Input: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Input>();
        schema.remove("title");
        Self::new(name, description, schema.to_value())
    }

    /// Whether every provider accepts `name` as a tool's name.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=64).contains(&name.len())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
    }
}

/// What recovery does with a call that a crash cut off.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EffectClass {
    /// Never runs it again, and tells the model that it may or may not have taken effect.
    #[default]
    Unsafe,
    /// Runs it again with the same idempotency key: it only reads, or it is idempotent.
    Repeatable,
}

/// The argument, by its name, that a [`Rule`](crate::Rule)'s pattern is matched against. A rule that
/// allows matches only a string. One that denies or asks also matches a number or a truth value.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Plain text.
    Text(String),
    /// A path, matched relative to the session's directory.
    Path(String),
    /// A shell command. A pattern never allows more than one simple command.
    Shell(String),
}

/// What a tool gives the model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The text.
    pub text: String,
    /// Images that go with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// PDFs that go with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pdfs: Vec<Pdf>,
    /// The tool has worked, but what it ran has not, as when a command exits with 1. The model gets
    /// the text as an ordinary result.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub unsuccessful: bool,
    /// Replaces the session's to-do list. It is stored as an event of its own.
    #[serde(skip)]
    pub todos: Option<Vec<Todo>>,
}

impl ToolOutput {
    /// The most text that the model gets whole, in UTF-8 bytes. Of longer text it gets the head,
    /// the tail, and the id of a blob that holds it.
    pub const INLINE_BYTES: usize = 32 << 10;
    /// The most text that is kept at all, in UTF-8 bytes.
    pub const MAX_BYTES: usize = 4 << 20;

    /// Adds an image.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Adds a PDF.
    #[must_use]
    pub fn with_pdf(mut self, pdf: Pdf) -> Self {
        self.pdfs.push(pdf);
        self
    }

    /// Replaces the session's to-do list.
    #[must_use]
    pub fn with_todos(mut self, todos: Vec<Todo>) -> Self {
        self.todos = Some(todos);
        self
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        value.to_string().into()
    }
}

/// One entry of a session's to-do list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Todo {
    /// What is to be done.
    pub text: String,
    /// How far it has come.
    pub status: TodoStatus,
}

impl Todo {
    /// An entry that has come this far.
    pub fn new(text: impl Into<String>, status: TodoStatus) -> Self {
        Self { text: text.into(), status }
    }
}

/// How far a [`Todo`] has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TodoStatus {
    /// Not begun.
    Pending,
    /// Being worked on.
    InProgress,
    /// Done.
    Completed,
    /// No longer needed.
    Cancelled,
}
