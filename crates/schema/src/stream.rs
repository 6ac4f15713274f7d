//! The one stream type to which every provider's protocol is translated.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Failure, FailureKind, Finish, ReportedUsage};

/// One item of a provider's response.
///
/// A part is a start, any number of deltas and an end, all with one `id`. Parts may interleave,
/// and no two open parts share an id. A whole response has one [`Finish`](Self::Finish).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StreamItem {
    /// Text begins.
    TextStart {
        /// Names the part within this response.
        id: String,
    },
    /// Reasoning begins.
    ReasoningStart {
        /// Names the part within this response.
        id: String,
    },
    /// A tool call begins.
    CallStart {
        /// The provider's call id, which also names the part.
        id: String,
        /// The tool.
        name: String,
        /// Whether the provider executes it.
        hosted: bool,
    },
    /// More text, reasoning or arguments.
    Delta {
        /// The open part.
        id: String,
        /// What to add to it.
        text: String,
    },
    /// Text or reasoning is whole.
    End {
        /// The open part.
        id: String,
        /// What the provider needs back with it.
        opaque: Option<Value>,
    },
    /// A call's arguments are whole, so it may run. A call that never ends never runs.
    CallEnd {
        /// The open call.
        id: String,
        /// The tool, as at the start.
        name: String,
        /// What the provider needs back with the call.
        opaque: Option<Value>,
    },
    /// The provider has executed a hosted call of this step.
    HostedResult {
        /// The call's id.
        id: String,
        /// The tool, as at the start, if the protocol repeats it.
        name: Option<String>,
        /// A short account of the result, or of the error.
        result: Result<String, String>,
        /// What the provider needs back as the result.
        opaque: Value,
    },
    /// A block that only this provider understands.
    Opaque {
        /// The block, verbatim.
        opaque: Value,
    },
    /// The usage of this response so far. It replaces any earlier report.
    Usage(ReportedUsage),
    /// The model has stopped. It counts once the stream has ended without an error.
    Finish {
        /// Why.
        reason: Finish,
    },
}

/// A request or a stream that failed, classified by its adapter.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{failure}")]
#[non_exhaustive]
pub struct ProviderError {
    /// The class and the cause. It is stored, so it must hold no key.
    pub failure: Failure,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Duration>,
    /// Whether the provider refused a signature or other reasoning that was sent back to it.
    pub refused_reasoning: bool,
    /// Whether the provider refused an image in the conversation.
    pub refused_images: bool,
    /// Whether the cause of a transient error is the model's own mistake, and not an outage. It is
    /// then retried only a few times.
    pub model_mistake: bool,
}

impl ProviderError {
    /// An error of this class.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        let failure = Failure::new(kind, message);
        Self {
            failure,
            retry_after: None,
            refused_reasoning: false,
            refused_images: false,
            model_mistake: false,
        }
    }

    /// Notes how long the provider asked us to wait.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// Notes that the provider refused reasoning that was sent back to it.
    #[must_use]
    pub fn refusing_reasoning(mut self) -> Self {
        self.refused_reasoning = true;
        self
    }

    /// Notes that the provider refused an image in the conversation.
    #[must_use]
    pub fn refusing_images(mut self) -> Self {
        self.refused_images = true;
        self
    }
}
