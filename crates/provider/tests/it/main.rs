//! The adapters against a loopback server.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod anthropic;
mod chat;
mod config;
mod dialects;
mod errors;
mod harness;
mod headers;
mod postponed;
mod prices;
mod properties;
mod requests;
mod responses;
mod schemas;
mod scripts;
mod server;
mod session;
mod think_tags;
mod transport;
mod validators;
