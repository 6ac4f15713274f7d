//! What differs between the servers and models of one protocol, as data.

mod known;
mod learned;

use serde::Deserialize;

pub(crate) use known::{NoThinking, thinking_style};
pub(crate) use learned::learn;

use crate::model::Model;

/// How a server departs from others of its protocol.
///
/// Whatever is absent follows from the server's host and the model's name, and is corrected when
/// the server refuses a request for it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dialect {
    /// Chat Completions: the output limit is sent as `max_completion_tokens`, not `max_tokens`.
    pub max_completion_tokens: Option<bool>,
    /// Chat Completions: a call's id must be nine letters or digits.
    pub short_call_ids: Option<bool>,
    /// Chat Completions: a user message may follow neither a tool's result nor a user message.
    pub strict_roles: Option<bool>,
    /// Chat Completions: the server takes `stream_options`, which asks it for usage.
    pub stream_options: Option<bool>,
    /// Chat Completions: the model may reason when it has tools. If not, and no effort is
    /// configured, such a request turns reasoning off.
    pub reasoning_with_tools: Option<bool>,
    /// Anthropic and Chat Completions: the server takes a top-level `cache_control`.
    pub cache_control: Option<bool>,
    /// The server can hold an answer to a JSON Schema, and still lets the model call tools.
    pub structured_output: Option<bool>,
    /// The most tools in one request.
    pub max_tools: Option<usize>,
}

impl Dialect {
    /// This dialect, with `other`'s value for whatever is absent.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            max_completion_tokens: self.max_completion_tokens.or(other.max_completion_tokens),
            short_call_ids: self.short_call_ids.or(other.short_call_ids),
            strict_roles: self.strict_roles.or(other.strict_roles),
            stream_options: self.stream_options.or(other.stream_options),
            reasoning_with_tools: self.reasoning_with_tools.or(other.reasoning_with_tools),
            cache_control: self.cache_control.or(other.cache_control),
            structured_output: self.structured_output.or(other.structured_output),
            max_tools: self.max_tools.or(other.max_tools),
        }
    }

    /// The dialect of `model`'s next request.
    pub(crate) fn of(model: &Model) -> Self {
        model.options.dialect.or(learned::dialect(model)).or(known::dialect(model))
    }

    pub(crate) fn has(mut self, feature: Feature) -> bool {
        *self.field(feature) == Some(true)
    }

    fn field(&mut self, feature: Feature) -> &mut Option<bool> {
        match feature {
            Feature::MaxCompletionTokens => &mut self.max_completion_tokens,
            Feature::ShortCallIds => &mut self.short_call_ids,
            Feature::StrictRoles => &mut self.strict_roles,
            Feature::StreamOptions => &mut self.stream_options,
            Feature::ReasoningWithTools => &mut self.reasoning_with_tools,
            Feature::CacheControl => &mut self.cache_control,
            Feature::StructuredOutput => &mut self.structured_output,
        }
    }
}

/// Names a yes-or-no field of [`Dialect`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Feature {
    MaxCompletionTokens,
    ShortCallIds,
    StrictRoles,
    StreamOptions,
    ReasoningWithTools,
    CacheControl,
    StructuredOutput,
}
