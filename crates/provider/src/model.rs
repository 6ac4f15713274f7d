//! One model on one server: what every adapter is.

use std::sync::Arc;

use abide_domain::{
    ProviderRequest,
    ports::{Blobs, Provider, ResponseStream},
};
use abide_schema::{FailureKind, StreamItem};
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};

use crate::{
    ConfigError, Dialect, Endpoint, ModelOptions, Protocol, dialect, endpoint::Server,
    fault::Fault, history::History, transport, window,
};

#[derive(Debug, Clone)]
pub(crate) struct Model {
    pub(crate) protocol: Protocol,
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

    /// The name in small letters, without a router's prefix such as `openai/`.
    pub(crate) fn bare_name(&self) -> String {
        self.name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase()
    }

    async fn respond(
        self,
        dialect: Dialect,
        request: ProviderRequest,
        blobs: Arc<dyn Blobs>,
    ) -> Result<impl Stream<Item = Result<StreamItem, Fault>>, Fault> {
        check_tool_count(&request, dialect)?;
        let wire = self.protocol.wire();
        let image_limits = self.options.images.then(|| wire.image_limits());
        let history = History::load(&request, &*blobs, image_limits).await?;
        let decoder = wire.decoder(&self, &history);
        let body = wire.body(&self, dialect, &request, history)?;
        let post = wire.headers(&self, transport::post(&self, body)?);
        let post = post.headers(self.server.headers.map.clone());
        transport::send(post, Arc::clone(&self.options), decoder).await
    }
}

fn check_tool_count(request: &ProviderRequest, dialect: Dialect) -> Result<(), Fault> {
    let count = request.tools.len();
    match dialect.max_tools {
        Some(most) if count > most => {
            let what = format!("takes at most {most} tools, and the agent has {count}");
            Err(Fault::new(FailureKind::InvalidRequest, what).advice(
                "Give the agent or its MCP servers a shorter list of `tools`, or raise the model \
                 option `dialect.max_tools` if the server takes more.",
            ))
        }
        _ => Ok(()),
    }
}

impl Provider for Model {
    fn origin(&self) -> &str {
        &self.origin
    }

    fn context_window(&self) -> Option<u64> {
        self.options.context_window.or_else(|| window::default_for(self))
    }

    fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
        let model = self.clone();
        let mut sent = Dialect::of(self);
        // An error of a request without a schema says nothing about structured output.
        if request.output_schema.is_none() {
            sent.structured_output = Some(false);
        }
        let items = self.clone().respond(sent, request, blobs).try_flatten_stream();
        items
            .map_err(move |fault| dialect::learn(&model, sent, fault).report(&model.server))
            .boxed()
    }
}
