//! One model on one server: what every adapter is.

use std::sync::Arc;

use abide_domain::{
    ProviderRequest,
    ports::{Blobs, PendingBody, Provider, ResponseStream},
};
use abide_schema::{FailureKind, StreamItem, Timestamp, Usage};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryFutureExt, TryStreamExt};

use crate::{
    ConfigError, Dialect, Endpoint, ModelOptions, Protocol,
    dialect::{self, Feature},
    endpoint::Server,
    fault::Fault,
    history::{History, Rest},
    prefix::{self, Prefix},
    price,
    sse::Reader,
    transport, window,
    wire::Decoder,
};

#[derive(Debug, Clone)]
pub(crate) struct Model {
    pub(crate) protocol: Protocol,
    pub(crate) origin: String,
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
        let key = prefix::Key::new(&self, dialect, &request);
        let built = self.build(dialect, &request, &*blobs, Prefix::take(&key, &request)).await?;
        built.prefix.keep(key);
        let post = self.protocol.wire().headers(&self, transport::post(&self, built.body)?);
        let post = post.headers(self.server.headers.map.clone());
        transport::send(post, Arc::clone(&self.options), built.decoder).await
    }

    /// Encodes what `request` has after `prefix`.
    async fn build(
        &self,
        dialect: Dialect,
        request: &ProviderRequest,
        blobs: &dyn Blobs,
        mut prefix: Prefix,
    ) -> Result<Built, Fault> {
        check_tool_count(request, dialect)?;
        let wire = self.protocol.wire();
        let image_limits = self.options.images.then(|| wire.image_limits());
        let strict_roles = dialect.has(Feature::StrictRoles);
        let rest = Rest::load(request, prefix.position, blobs, image_limits, strict_roles).await?;
        prefix.position = rest.position;
        wire.extend(self, dialect, rest.settled, &mut prefix)?;

        let decoder = wire.decoder(self, &rest.open);
        let mut whole = prefix.clone();
        wire.extend(self, dialect, rest.open, &mut whole)?;
        let body =
            wire.frame(self, dialect, request, rest.has_calls).around(self, whole.entries)?;
        Ok(Built { body, decoder, prefix })
    }

    /// Reads `chunks` as the body of a response to a first request.
    pub(crate) fn decode(self, chunks: Vec<Bytes>) -> ResponseStream {
        let history = History { turns: Vec::new(), follows_results: false, is_last: true };
        let decoder = self.protocol.wire().decoder(&self, &history);
        let body = futures_util::stream::iter(chunks).map(Ok);
        let reader = Reader::new(body, self.options.clone(), decoder, self.options.idle_timeout);
        reader.into_items().map_err(move |fault| fault.report(&self.server)).boxed()
    }

    fn dialect_for(&self, request: &ProviderRequest) -> Dialect {
        let mut dialect = Dialect::of(self);
        // An error of a request without a schema says nothing about structured output.
        if request.output_schema.is_none() {
            dialect.structured_output = Some(false);
        }
        dialect
    }
}

/// A request that is ready to send.
struct Built {
    body: Vec<Bytes>,
    decoder: Box<dyn Decoder>,
    /// What the session's next request can begin with.
    prefix: Prefix,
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

    fn cost_micros(&self, usage: &Usage, time: Timestamp) -> Option<u64> {
        price::cost_micros(self, usage, time)
    }

    fn takes_pdfs(&self) -> bool {
        let is_text_only = ["deepseek", "gpt-3.5", "gpt-oss"].iter().any(|family| self.is(family));
        self.options.pdfs.unwrap_or(self.options.images && !is_text_only)
    }

    fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
        let model = self.clone();
        let sent = self.dialect_for(&request);
        let items = self.clone().respond(sent, request, blobs).try_flatten_stream();
        items
            .map_err(move |fault| dialect::learn(&model, sent, fault).report(&model.server))
            .boxed()
    }

    fn request_body(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> Option<PendingBody> {
        let model = self.clone();
        Some(Box::pin(async move {
            let dialect = model.dialect_for(&request);
            let built = model.build(dialect, &request, &*blobs, Prefix::default()).await;
            built.map(|built| built.body.concat()).map_err(|fault| fault.report(&model.server))
        }))
    }
}
