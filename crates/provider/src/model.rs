//! One model on one server: what every adapter is.

use std::sync::Arc;

use abide_domain::{
    ProviderRequest,
    ports::{Blobs, Provider, ResponseStream},
};
use abide_schema::StreamItem;
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};

use crate::{
    ConfigError, Endpoint, ModelOptions, Protocol, endpoint::Server, fault::Fault,
    history::History, transport,
};

/// The smallest window in each family of models. Too small a guess only compacts early.
const KNOWN_WINDOWS: &[(&str, u64)] =
    &[("claude-", 200_000), ("gpt-5", 272_000), ("gpt-4.1", 1_000_000), ("gpt-4o", 128_000)];

#[derive(Debug, Clone)]
pub(crate) struct Model {
    protocol: Protocol,
    origin: String,
    pub(crate) name: String,
    pub(crate) server: Server,
    pub(crate) options: Arc<ModelOptions>,
}

impl Model {
    pub(crate) fn new(protocol: Protocol, endpoint: &Endpoint) -> Result<Self, ConfigError> {
        let server = endpoint.resolve(protocol)?;
        Ok(Self {
            protocol,
            origin: Default::default(),
            name: Default::default(),
            server,
            options: Default::default(),
        }
        .named(protocol.default_model()))
    }

    pub(crate) fn named(self, name: &str) -> Self {
        Self { origin: format!("{}/{name}", self.protocol), name: name.to_owned(), ..self }
    }

    pub(crate) fn with_options(self, options: ModelOptions) -> Result<Self, ConfigError> {
        options.check(self.protocol)?;
        Ok(Self { options: Arc::new(options), ..self })
    }

    /// Whether the model is of this family, under any server's prefix or capitals.
    pub(crate) fn is(&self, family: &str) -> bool {
        self.name.to_ascii_lowercase().contains(family)
    }

    async fn respond(
        self,
        request: ProviderRequest,
        blobs: Arc<dyn Blobs>,
    ) -> Result<impl Stream<Item = Result<StreamItem, Fault>>, Fault> {
        let wire = self.protocol.wire();
        let image_limits = self.options.images.then(|| wire.image_limits());
        let history = History::load(&request, &*blobs, image_limits).await?;
        let body = wire.body(&self, &request, history)?;
        let post = wire.headers(&self, transport::post(&self, body)?);
        transport::send(post, Arc::clone(&self.options), wire.decoder(&self)).await
    }
}

impl Provider for Model {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn context_window(&self) -> Option<u64> {
        let known = KNOWN_WINDOWS.iter().find(|(family, _)| self.name.starts_with(family));
        self.options.context_window.or(known.map(|(_, window)| *window))
    }

    fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
        let server = self.server.clone();
        let items = self.clone().respond(request, blobs).try_flatten_stream();
        items.map_err(move |fault| fault.report(&server)).boxed()
    }
}
