//! Output that is shown as it arrives and never stored.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{PartIndex, Seq};

/// A piece of a part that is still streaming.
///
/// Deltas can be lost. `offset` reveals a gap, and the event that ends the part holds all of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Delta {
    /// What is streaming.
    #[serde(rename = "type")]
    pub kind: DeltaKind,
    /// The position of the `step.started` or `compaction.started` that it belongs to.
    pub message: Seq,
    /// The part within that message.
    pub part: PartIndex,
    /// How many UTF-8 bytes of the part came before.
    pub offset: usize,
    /// The new text.
    pub text: String,
}

impl Delta {
    /// A piece of a part whose message is not yet known.
    #[doc(hidden)]
    pub fn new(kind: DeltaKind, part: PartIndex, offset: usize, text: String) -> Self {
        Self { kind, message: 0, part, offset, text }
    }
}

/// What a [`Delta`] adds to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum DeltaKind {
    /// The assistant's text.
    #[serde(rename = "text.delta")]
    Text,
    /// The assistant's reasoning.
    #[serde(rename = "reasoning.delta")]
    Reasoning,
    /// The arguments of a tool call.
    #[serde(rename = "tool.input.delta")]
    ToolInput,
    /// A summary of earlier history.
    #[serde(rename = "compaction.delta")]
    Compaction,
}
