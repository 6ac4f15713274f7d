//! The three adapters. They differ only in their protocol.

use std::sync::Arc;

use abide_domain::{
    ProviderRequest,
    ports::{Blobs, PendingBody, Provider, ResponseStream},
};
use abide_schema::{Timestamp, Usage};

use crate::{ConfigError, Endpoint, ModelOptions, Protocol, model::Model};

macro_rules! adapter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone)]
        pub struct $name(Model);

        impl $name {
            /// The server that [`Protocol::base_url_variable`] names, or else the vendor's own, with
            /// the key from the environment.
            pub fn from_env() -> Result<Self, ConfigError> {
                let url = Protocol::$name.base_url_from_env();
                Self::new(&url.into_iter().fold(Endpoint::default(), Endpoint::base_url))
            }

            /// The vendor's own server, with this key.
            pub fn with_key(key: impl Into<String>) -> Result<Self, ConfigError> {
                Self::new(&Endpoint::default().api_key(key))
            }

            /// The server at this URL, which ends in `/v1`. It gets no key.
            pub fn at(base_url: impl Into<String>) -> Result<Self, ConfigError> {
                Self::new(&Endpoint::default().base_url(base_url).without_key())
            }

            /// Any server, with any key.
            pub fn new(endpoint: &Endpoint) -> Result<Self, ConfigError> {
                Model::new(Protocol::$name, endpoint).map(Self)
            }

            /// Chooses the model, by the server's name for it.
            #[must_use]
            pub fn model(self, name: impl AsRef<str>) -> Self {
                Self(self.0.named(name.as_ref()))
            }

            /// Replaces all options.
            pub fn options(self, options: ModelOptions) -> Result<Self, ConfigError> {
                self.0.with_options(options).map(Self)
            }
        }

        impl Provider for $name {
            fn origin(&self) -> &str {
                self.0.origin()
            }

            fn context_window(&self) -> Option<u64> {
                self.0.context_window()
            }

            fn cost_micros(&self, usage: &Usage, time: Timestamp) -> Option<u64> {
                self.0.cost_micros(usage, time)
            }

            fn takes_pdfs(&self) -> bool {
                self.0.takes_pdfs()
            }

            fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
                self.0.stream(request, blobs)
            }

            fn request_body(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> Option<PendingBody> {
                self.0.request_body(request, blobs)
            }
        }
    };
}

adapter! {
    /// Anthropic Messages. By default the key is `ANTHROPIC_API_KEY` and the model `claude-sonnet-5`.
    Anthropic
}
adapter! {
    /// OpenAI Responses. By default the key is `OPENAI_API_KEY` and the model `gpt-5.5`.
    OpenAi
}
adapter! {
    /// Chat Completions, from OpenAI or any compatible server. By default the key is
    /// `OPENAI_API_KEY` and the model `gpt-5.5`.
    OpenAiChat
}
