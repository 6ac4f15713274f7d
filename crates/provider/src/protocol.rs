//! The protocols by name, for configuration.

use std::{env, fmt, str::FromStr, sync::Arc};

use abide_domain::ports::{Provider, ResponseStream};
use reqwest::Url;
use serde::Deserialize;

use crate::{
    ConfigError, Endpoint, ModelOptions, anthropic, chat, model::Model, responses, wire::Wire,
};

/// A way of talking to a model server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Protocol {
    /// `anthropic`: Anthropic Messages.
    Anthropic,
    /// `openai`: OpenAI Responses.
    OpenAi,
    /// `openai-chat`: Chat Completions.
    OpenAiChat,
}

impl Protocol {
    /// Every protocol.
    pub const ALL: &[Self] = &[Self::Anthropic, Self::OpenAi, Self::OpenAiChat];

    /// The provider of `model` at `endpoint`. This sends nothing.
    pub fn provider(
        self,
        model: &str,
        endpoint: &Endpoint,
        options: ModelOptions,
    ) -> Result<Arc<dyn Provider>, ConfigError> {
        if model.trim().is_empty() {
            return Err(ConfigError::MissingModel(self));
        }
        Ok(Arc::new(Model::new(self, endpoint)?.named(model).with_options(options)?))
    }

    /// Reads `chunks` as the body of a response, with no server. It is for the fuzzers.
    #[doc(hidden)]
    pub fn decode(self, chunks: Vec<Vec<u8>>) -> Result<ResponseStream, ConfigError> {
        let model =
            Model::new(self, &Endpoint::default().base_url(self.vendor_url()).without_key())?;
        Ok(model.decode(chunks.into_iter().map(Into::into).collect()))
    }

    /// The name that it is parsed from.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::OpenAiChat => "openai-chat",
        }
    }

    /// The environment variable that holds its key.
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::OpenAi | Self::OpenAiChat => "OPENAI_API_KEY",
        }
    }

    /// The environment variable in which its vendor's SDKs look for another server.
    pub fn base_url_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi | Self::OpenAiChat => "OPENAI_BASE_URL",
        }
    }

    /// The URL in [`base_url_variable`](Self::base_url_variable), in the form that
    /// [`Endpoint::base_url`] takes: Anthropic's is written without its `/v1`.
    pub fn base_url_from_env(self) -> Option<String> {
        let text = env::var_os(self.base_url_variable())?.to_string_lossy().trim().to_owned();
        match Url::parse(&text) {
            Ok(mut url) if self == Self::Anthropic => {
                let path = url.path().trim_end_matches('/').trim_end_matches("/v1");
                url.set_path(&format!("{path}/v1"));
                Some(url.into())
            }
            _ => Some(text).filter(|text| !text.is_empty()),
        }
    }

    pub(crate) fn vendor_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com/v1",
            Self::OpenAi | Self::OpenAiChat => "https://api.openai.com/v1",
        }
    }

    pub(crate) fn default_model(self) -> &'static str {
        match self {
            Self::Anthropic => "claude-sonnet-5",
            Self::OpenAi | Self::OpenAiChat => "gpt-5.5",
        }
    }

    pub(crate) fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Anthropic => &anthropic::Messages,
            Self::OpenAi => &responses::Responses,
            Self::OpenAiChat => &chat::Completions,
        }
    }
}

impl FromStr for Protocol {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let found = Self::ALL.iter().find(|protocol| protocol.name() == name);
        found.copied().ok_or_else(|| ConfigError::UnknownProtocol(name.to_owned()))
    }
}

impl TryFrom<String> for Protocol {
    type Error = ConfigError;

    fn try_from(name: String) -> Result<Self, ConfigError> {
        name.parse()
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
