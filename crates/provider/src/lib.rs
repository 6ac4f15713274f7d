//! Abide's model providers: [`Anthropic`], [`OpenAi`] (Responses) and [`OpenAiChat`], which also
//! serves any compatible server.
//!
//! ```
//! use abide_provider::{Anthropic, Endpoint, ModelOptions, OpenAiChat, Protocol};
//!
//! let hosted = Anthropic::with_key("sk-ant-example")?.model("claude-haiku-4-5");
//! let local = OpenAiChat::at("http://127.0.0.1:8080/v1")?.model("qwen3");
//!
//! // From configuration:
//! let protocol: Protocol = "openai-chat".parse()?;
//! let endpoint = Endpoint::default().base_url("http://127.0.0.1:8080/v1");
//! let provider = protocol.provider("qwen3", &endpoint, ModelOptions::default())?;
//! assert_eq!(provider.origin(), "openai-chat/qwen3");
//! # Ok::<(), abide_provider::ConfigError>(())
//! ```
//!
//! An adapter translates and classifies. Retries and compaction are the runtime's. Adapters share
//! their connections, so making one is cheap.

mod adapter;
mod anthropic;
mod arguments;
mod attachments;
mod body;
mod chat;
mod classify;
mod dialect;
mod endpoint;
mod error;
mod error_lines;
mod fault;
mod headers;
mod history;
mod model;
mod opaque;
mod options;
mod prefix;
mod price;
mod protocol;
mod redact;
mod responses;
mod schema;
mod sse;
mod think;
mod transport;
mod window;
mod wire;

pub use adapter::{Anthropic, OpenAi, OpenAiChat};
pub use dialect::Dialect;
pub use endpoint::Endpoint;
pub use error::ConfigError;
pub use options::{ModelOptions, Thinking};
pub use price::Price;
pub use protocol::Protocol;
pub use redact::redact_url;
