//! The adapters against a loopback server.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod anthropic;
mod chat;
mod config;
mod errors;
mod harness;
mod requests;
mod responses;
mod server;
mod transport;
mod validators;
