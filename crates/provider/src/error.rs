//! Why a provider cannot be made.

use crate::Protocol;

/// A setting that no request could succeed with, so trying again does not help. It never holds a
/// key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The name is not that of a [`Protocol`].
    #[error("{0:?} is not a protocol: use anthropic, openai or openai-chat")]
    UnknownProtocol(String),
    /// The model's name is blank.
    #[error("the model has no name: give one, as in {0}/{model}", model = .0.default_model())]
    MissingModel(Protocol),
    /// The environment variable with this name has no key.
    #[error("no API key: set {0}, or give the base URL of a server that needs none")]
    MissingKey(String),
    /// The key cannot be sent in a header.
    #[error("the API key is empty or has characters other than printable ASCII: copy it again")]
    InvalidKey,
    /// The base URL is not usable, for this reason.
    #[error("the base URL {0}: write it like http://127.0.0.1:8080/v1")]
    InvalidUrl(String),
    /// An added header cannot be sent.
    #[error("a header is not usable: {problem}")]
    #[non_exhaustive]
    InvalidHeader {
        /// What is wrong, and what to do.
        problem: String,
    },
    /// An option is out of range, or the protocol has no use for it.
    #[error("the model option `{name}` {problem}")]
    #[non_exhaustive]
    InvalidOption {
        /// The option.
        name: &'static str,
        /// What is wrong, and what to do.
        problem: String,
    },
}
