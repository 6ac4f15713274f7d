//! What a user sends, and its place in the inbox.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Image, Pdf, PromptId, Seq, Timestamp, Verdict};

/// What a user asks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Prompt {
    /// The text.
    pub text: String,
    /// Images that go with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// PDFs that go with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pdfs: Vec<Pdf>,
    /// A JSON Schema that the answer must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// It does not run before this time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// The W3C `traceparent` that the work for it continues.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Prompt {
    /// The longest text, in UTF-8 bytes.
    pub const MAX_BYTES: usize = 4 << 20;

    /// A prompt of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// When a prompt enters the conversation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Delivery {
    /// At the next step, even in the middle of other work.
    #[default]
    Steer,
    /// Once the work in hand has its answer.
    Queue,
}

/// An admitted prompt, and how far it has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Input {
    /// Its idempotency key.
    pub id: PromptId,
    /// What was asked.
    pub prompt: Arc<Prompt>,
    /// When it enters the conversation.
    pub delivery: Delivery,
    /// The event that holds the prompt.
    pub admitted_seq: Seq,
    /// The event that moved it to the transcript.
    pub promoted_seq: Option<Seq>,
    /// The event that cancelled it.
    pub cancelled_seq: Option<Seq>,
    /// Whether it is in the inbox with the intent to run. A prompt for later gets that at its time.
    pub wake_pending: bool,
    /// How it ended. Once set, this never changes.
    pub verdict: Option<Verdict>,
    /// When it was admitted.
    pub time_created: Timestamp,
}

impl Input {
    /// A prompt that the event `admitted_seq` has just put in the inbox, with no intent to run.
    pub fn new(
        id: PromptId,
        prompt: impl Into<Arc<Prompt>>,
        delivery: Delivery,
        admitted_seq: Seq,
        time_created: Timestamp,
    ) -> Self {
        Self {
            id,
            prompt: prompt.into(),
            delivery,
            admitted_seq,
            promoted_seq: None,
            cancelled_seq: None,
            wake_pending: false,
            verdict: None,
            time_created,
        }
    }

    /// Whether it only runs a failed turn again. Its prompt then has no text, and adds no message.
    pub fn is_retry(&self) -> bool {
        self.prompt.text.is_empty()
    }

    /// Whether it is still in the inbox.
    pub fn is_pending(&self) -> bool {
        self.promoted_seq.is_none() && self.cancelled_seq.is_none()
    }
}
