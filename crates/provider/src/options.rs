//! The settings of one model.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{ConfigError, Dialect, Price, Protocol};

const MIN_THINKING_BUDGET: u64 = 1024;
/// Fields that the adapters depend on.
const RESERVED_FIELDS: &[&str] = &["model", "stream", "messages", "input", "tool_choice"];

/// The settings of one model. Whatever is absent is left to the server.
///
/// ```
/// let mut options = abide_provider::ModelOptions::default();
/// options.web_search = true;
/// ```
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Anthropic's extended thinking.
    pub thinking: Option<Thinking>,
    /// How hard the model reasons, in the server's words, such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The most tokens in one response, reasoning included.
    pub max_output_tokens: Option<u64>,
    /// The context window in tokens. By default it comes from a catalogue of hosted models.
    pub context_window: Option<u64>,
    /// Whether the provider may search the web. Off by default.
    pub web_search: bool,
    /// Whether to ask for prompt caching. On by default, except on a Chat Completions server that
    /// is not known to take the field.
    pub caching: Option<bool>,
    /// Whether the model takes images. If not, it gets a note in place of each. On by default.
    pub images: bool,
    /// Whether the model takes PDFs. If not, it gets a note in place of each. By default it does,
    /// unless it takes no images or is known not to.
    pub pdfs: Option<bool>,
    /// What it costs. By default that comes from a catalogue of hosted models.
    pub price: Option<Price>,
    /// Anthropic's `anthropic-version` header (default `2023-06-01`), or else the `api-version`
    /// query parameter.
    pub api_version: Option<String>,
    /// Anthropic's beta features.
    pub betas: Vec<String>,
    /// The longest wait for a connection, written like `"10s"`, which is the default.
    #[serde(with = "humantime_serde")]
    pub connect_timeout: Duration,
    /// The longest wait from sending a request to its first event. Five minutes by default.
    #[serde(with = "humantime_serde")]
    pub first_byte_timeout: Duration,
    /// The longest wait between two events. Five minutes by default.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// The most bytes in one response. 128 MiB by default.
    pub max_stream_bytes: usize,
    /// The most bytes in one event of a response. 16 MiB by default.
    pub max_event_bytes: usize,
    /// How the server departs from others of its protocol.
    pub dialect: Dialect,
    /// Merged into each request: objects by key, and arrays by appending. `null` removes a field.
    pub extra_body: Map<String, Value>,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self {
            thinking: None,
            reasoning_effort: None,
            temperature: None,
            max_output_tokens: None,
            context_window: None,
            web_search: false,
            caching: None,
            images: true,
            pdfs: None,
            price: None,
            api_version: None,
            betas: Vec::new(),
            connect_timeout: Duration::from_secs(10),
            first_byte_timeout: Duration::from_secs(300),
            idle_timeout: Duration::from_secs(300),
            max_stream_bytes: 128 << 20,
            max_event_bytes: 16 << 20,
            dialect: Dialect::default(),
            extra_body: Map::new(),
        }
    }
}

/// How an Anthropic model thinks before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
#[non_exhaustive]
pub enum Thinking {
    /// `"off"`: not at all, or as little as the model allows.
    Off,
    /// `"adaptive"`: as much as it sees fit.
    Adaptive,
    /// A number: for at most this many tokens. Newer models refuse it.
    Budget(u64),
}

impl TryFrom<Value> for Thinking {
    type Error = ConfigError;

    fn try_from(value: Value) -> Result<Self, ConfigError> {
        match (value.as_str(), value.as_u64()) {
            (Some("off"), _) => Ok(Self::Off),
            (Some("adaptive"), _) => Ok(Self::Adaptive),
            (_, Some(tokens)) => Ok(Self::Budget(tokens)),
            _ => Err(invalid("thinking", r#"must be "off", "adaptive" or a number of tokens"#)),
        }
    }
}

impl ModelOptions {
    /// Refuses what would fail on every request, or would silently do nothing.
    pub(crate) fn check(&self, protocol: Protocol) -> Result<(), ConfigError> {
        let zeros = [
            ("max_output_tokens", self.max_output_tokens == Some(0)),
            ("context_window", self.context_window == Some(0)),
            ("connect_timeout", self.connect_timeout.is_zero()),
            ("first_byte_timeout", self.first_byte_timeout.is_zero()),
            ("idle_timeout", self.idle_timeout.is_zero()),
            ("max_stream_bytes", self.max_stream_bytes == 0),
            ("max_event_bytes", self.max_event_bytes == 0),
            ("dialect.max_tools", self.dialect.max_tools == Some(0)),
        ];
        for (name, is_zero) in zeros {
            ensure(!is_zero, name, "must be more than 0")?;
        }
        let in_range = self.temperature.is_none_or(|value| value.is_finite() && value >= 0.0);
        ensure(in_range, "temperature", "must be a number of 0 or more")?;
        ensure(self.price.is_none_or(|it| it.is_valid()), "price", "must have rates of 0 or more")?;
        let is_word =
            |text: &String| !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic());
        ensure(self.api_version.iter().all(is_word), "api_version", "must be one ASCII word")?;
        ensure(self.betas.iter().all(is_word), "betas", "must be a list of ASCII words")?;
        if let Some(field) = RESERVED_FIELDS.iter().find(|f| self.extra_body.contains_key(**f)) {
            return Err(invalid("extra_body", &format!("cannot set `{field}`: remove it")));
        }
        if protocol != Protocol::Anthropic {
            let problem = "is only for anthropic: use `reasoning_effort` or `extra_body`";
            ensure(self.thinking.is_none(), "thinking", problem)?;
            ensure(self.betas.is_empty(), "betas", "is only for anthropic: remove it")?;
        }
        if let Some(Thinking::Budget(budget)) = self.thinking {
            let fits = self.max_output_tokens.is_none_or(|limit| budget < limit);
            let problem =
                format!("must be at least {MIN_THINKING_BUDGET} and below `max_output_tokens`");
            ensure(budget >= MIN_THINKING_BUDGET && fits, "thinking", &problem)?;
        }
        Ok(())
    }
}

fn ensure(holds: bool, name: &'static str, problem: &str) -> Result<(), ConfigError> {
    if holds { Ok(()) } else { Err(invalid(name, problem)) }
}

fn invalid(name: &'static str, problem: &str) -> ConfigError {
    ConfigError::InvalidOption { name, problem: problem.to_owned() }
}
