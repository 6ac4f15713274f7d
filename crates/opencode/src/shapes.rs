//! The JSON that both of opencode's history layouts have, under either one's names.

use abide_schema::{Failure, FailureKind, Finish, ReportedUsage, Timestamp, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::files::File;

/// When something began and ended.
#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Span {
    #[serde(alias = "created")]
    start: Option<f64>,
    #[serde(alias = "completed")]
    end: Option<f64>,
}

impl Span {
    pub(crate) fn has_ended(self) -> bool {
        self.end.is_some()
    }

    /// Its start, or else `time`, and its end, or else its start.
    pub(crate) fn or(self, time: Timestamp) -> (Timestamp, Timestamp) {
        let start = self.start.map_or(time, |start| Timestamp(start as i64));
        (start, self.end.map_or(start, |end| Timestamp(end as i64)))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(crate) struct Tokens {
    input: Option<f64>,
    output: Option<f64>,
    reasoning: Option<f64>,
    #[serde(default)]
    cache: Cache,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Cache {
    read: Option<f64>,
    write: Option<f64>,
}

impl From<Tokens> for Usage {
    /// opencode counts the cache beside the input, and reasoning beside the output.
    fn from(Tokens { input, output, reasoning, cache }: Tokens) -> Self {
        let cache_read = cache.read;
        let cache_write = cache.write;
        let mut usage = Self::from(
            ReportedUsage::new(input, output)
                .with_reasoning(reasoning)
                .with_cache(cache_read, cache_write),
        );
        usage.input =
            usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
        usage.output = usage.output.saturating_add(usage.reasoning);
        usage
    }
}

/// Text, or a file.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Content {
    Text {
        text: String,
    },
    File(File),
    #[serde(other)]
    Unknown,
}

/// How far a call came.
#[derive(Deserialize)]
pub(crate) struct ToolState {
    pub(crate) status: String,
    /// An object, or text while it is still arriving.
    #[serde(default)]
    pub(crate) input: Value,
    pub(crate) output: Option<String>,
    #[serde(default)]
    pub(crate) content: Vec<Content>,
    /// The result, where there is no content.
    #[serde(default)]
    pub(crate) structured: Value,
    #[serde(default)]
    pub(crate) attachments: Vec<File>,
    pub(crate) error: Option<Problem>,
    #[serde(default)]
    pub(crate) time: Span,
}

/// An error. A response's headers, body and URL are left behind, since they may hold a key.
#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Problem {
    Text(String),
    Plain {
        message: String,
        #[serde(rename = "type")]
        kind: Option<String>,
    },
    Named {
        name: String,
        data: Option<Details>,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Details {
    message: Option<String>,
    status_code: Option<u16>,
    is_retryable: bool,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        let (name, details) = match problem {
            Problem::Named { name, data } => (name, data.unwrap_or_default()),
            Problem::Text(message) => return Self::new(FailureKind::Unknown, message),
            Problem::Plain { message, kind } => return Self::new(class(kind.as_deref()), message),
        };
        let kind = match (name.as_str(), details.status_code) {
            ("MessageAbortedError", _) => FailureKind::Interrupted,
            ("MessageOutputLengthError", _) => FailureKind::OutputLimit,
            ("ContextOverflowError", _) => FailureKind::ContextOverflow,
            ("ContentFilterError", _) => FailureKind::Refusal,
            ("StructuredOutputError", _) => FailureKind::InvalidOutput,
            ("ProviderAuthError", _) | (_, Some(401 | 403)) => FailureKind::Auth,
            _ if details.is_retryable => FailureKind::Transient,
            (_, Some(400..500)) => FailureKind::InvalidRequest,
            _ => FailureKind::Unknown,
        };
        Self::new(kind, details.message.unwrap_or(name))
    }
}

impl Problem {
    /// Whether it has one of the types that came with opencode 2.
    pub(crate) fn is_of_version_2(&self) -> bool {
        matches!(self, Self::Plain { kind: Some(kind), .. } if kind != "unknown")
    }
}

/// The class of an error of opencode 2, by its type.
fn class(kind: Option<&str>) -> FailureKind {
    match kind.map(|kind| kind.trim_start_matches("provider.")) {
        Some("aborted") => FailureKind::Interrupted,
        Some("auth") => FailureKind::Auth,
        Some("content-filter") => FailureKind::Refusal,
        Some("invalid-request") => FailureKind::InvalidRequest,
        Some("invalid-output") => FailureKind::InvalidOutput,
        Some("rate-limit" | "internal" | "timeout" | "transport") => FailureKind::Transient,
        Some(kind) if kind == "quota" || kind.ends_with("-limit") => FailureKind::Quota,
        _ => FailureKind::Unknown,
    }
}

/// How an assistant message ended.
pub(crate) fn ending(
    finish: Option<&str>,
    error: Option<Problem>,
    time: Span,
) -> Result<Finish, Failure> {
    match (error, finish) {
        (Some(error), _) => Err(error.into()),
        (None, Some("stop")) => Ok(Finish::Stop),
        (None, Some("tool-calls")) => Ok(Finish::ToolCalls),
        (None, Some("length")) => Ok(Finish::Length),
        (None, Some("content-filter")) => Ok(Finish::Refusal),
        (None, Some("error")) => Err(Failure::new(FailureKind::Unknown, "The response failed")),
        (None, None) if !time.has_ended() => Err(abide_domain::LogBuilder::cut_off()),
        (None, _) => Ok(Finish::Other),
    }
}

/// It matches no provider's own origin: reasoning without its signature must not be sent back.
pub(crate) fn origin(provider: &str, model: &str) -> String {
    format!("opencode:{provider}/{model}")
}
