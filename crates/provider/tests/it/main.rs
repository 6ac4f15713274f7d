//! The adapters against a loopback server.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod anthropic;
mod chat;
mod config;
mod errors;
mod harness;
mod properties;
mod requests;
mod responses;
mod scripts;
mod server;
mod session;
mod transport;
mod validators;
