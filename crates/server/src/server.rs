//! Setting the router up.

use std::{fmt, sync::Arc};

use abide_runner::{Profile, Runtime, Setup};
use axum::{
    Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, header},
    middleware,
    response::Response,
    routing::any,
};

use crate::{
    Origin, SigningKey, Token, auth, body, cors,
    problem::{Code, Problem},
    routes,
    state::ServerState,
    streams::Streams,
};

/// Builds the router, and says what a request may choose and which sessions it may use.
///
/// Of a session's [`Setup`] a request can set only the budgets, and only an export shows its settings.
#[must_use]
pub struct Server {
    state: ServerState,
    origins: Vec<Origin>,
}

impl Server {
    /// A server for the sessions of `runtime`, with no named agent or model on offer.
    pub fn new(runtime: Runtime, token: Token) -> Self {
        Self { state: ServerState::new(runtime, token), origins: Vec::new() }
    }

    /// The set-up of the sessions that requests create.
    ///
    /// If it has a directory, requests can neither see nor use the sessions of any directory
    /// outside that one. Paths are compared as they are, so give canonical ones.
    pub fn setup(mut self, setup: Setup) -> Self {
        self.state.setup = setup;
        self
    }

    /// Offers named agents for requests to choose from.
    pub fn agents(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.state.agents.extend(names.into_iter().map(Into::into));
        self
    }

    /// Offers this agent in place of the runtime's default one.
    pub fn default_agent(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.state.default_agent = Some(name.clone());
        self.agents([name])
    }

    /// Offers named models for requests to choose from.
    pub fn models(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.state.models.extend(names.into_iter().map(Into::into));
        self
    }

    /// Offers this model, and gives it to the sessions for which a request names none.
    pub fn default_model(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.state.default_model = Some(name.clone());
        self.models([name])
    }

    /// Decides which sessions have settings that allow no more than the server's own do. Requests
    /// can only read and interrupt the others. By default the settings must be equal.
    ///
    /// A session of another pool, or with an agent that is not on offer, is always read-only.
    pub fn writable_if(mut self, test: impl Fn(&Profile) -> bool + Send + Sync + 'static) -> Self {
        self.state.covers = Some(Box::new(test));
        self
    }

    /// Lets requests use every session of the runtime's pool, whatever its directory and settings. It
    /// is for a server whose token only the program that started it has.
    pub fn unrestricted(mut self) -> Self {
        self.state.is_unrestricted = true;
        self
    }

    /// Also admits the scoped tokens that this key has signed.
    ///
    /// Their tenants' sessions get the runtime's agents as they are. To give tenants fewer tools,
    /// use a [`Resolver`](abide_runner::Resolver), which sees each session's tenant.
    pub fn signing_key(mut self, key: SigningKey) -> Self {
        self.state.signing_key = Some(key);
        self
    }

    /// Lets pages of these origins call it from a browser. Default: none.
    pub fn cors(mut self, origins: impl IntoIterator<Item = Origin>) -> Self {
        self.origins.extend(origins);
        self
    }

    /// How many event streams and waiting requests can be open at once. Default: 10,000.
    pub fn max_streams(mut self, streams: usize) -> Self {
        self.state.streams = Streams::new(streams);
        self
    }

    /// The router. It answers every path, so mount it with [`Router::nest`].
    pub fn router<S: Clone + Send + Sync + 'static>(self) -> Router<S> {
        let add = |router: Router<_>, route: routes::Route| router.route(route.path, route.handler);
        let state = Arc::new(self.state);
        let guarded = routes::guarded()
            .into_iter()
            .fold(Router::new(), add)
            // As a fallback, this could not be nested under a path that begins with a parameter.
            .route("/{*unknown}", any(no_route))
            .method_not_allowed_fallback(wrong_method)
            .layer(DefaultBodyLimit::disable())
            .layer(middleware::from_fn_with_state(body::Budget::default(), body::buffer))
            .layer(middleware::from_fn_with_state(state.clone(), auth::authenticate));
        let router = routes::open()
            .into_iter()
            .fold(Router::new(), add)
            .method_not_allowed_fallback(wrong_method)
            .merge(guarded)
            .layer(middleware::map_response(keep_private))
            .with_state(state);
        if self.origins.is_empty() { router } else { router.layer(cors::layer(self.origins)) }
    }
}

async fn no_route() -> Problem {
    Problem::new(Code::NotFound, "there is no such route; /openapi.json lists them")
}

async fn wrong_method() -> Problem {
    Problem::new(Code::MethodNotAllowed, "the `Allow` header lists this route's methods")
}

async fn keep_private(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("origins", &self.origins).finish_non_exhaustive()
    }
}
