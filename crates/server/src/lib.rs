//! Abide's HTTP API and inspector page, as an [`axum::Router`].
//!
//! `abide serve` runs this router. To have it in your own application:
//!
//! ```
//! use abide_runner::Runtime;
//! use abide_server::{InvalidToken, Server};
//!
//! fn app(runtime: Runtime, token: &str) -> Result<axum::Router, InvalidToken> {
//!     let agents = Server::new(runtime, token.parse()?).agents(["billing"]).router();
//!     Ok(axum::Router::new().nest("/agents", agents))
//! }
//! ```
//!
//! Event streams end when the runtime does, so call
//! [`Runtime::shutdown`](abide_runner::Runtime::shutdown) before you wait for connections to close.

mod ag_ui;
mod api;
mod auth;
mod body;
mod cors;
mod extract;
mod inspector;
mod json;
mod openapi;
mod page;
mod problem;
mod routes;
mod server;
mod sse;
mod state;
mod streams;
mod webhook;

pub use self::{
    auth::{
        scoped::{InvalidScope, SigningError, SigningKey, TokenClaims, TokenScope},
        token::{InvalidToken, Token},
    },
    cors::{InvalidOrigin, Origin},
    server::Server,
    webhook::{Webhook, WebhookError},
};
