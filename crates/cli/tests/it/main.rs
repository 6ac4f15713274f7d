//! Tests that drive the real binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bad_input;
mod configuration;
mod guards;
mod harness;
mod history;
mod models;
mod people;
mod prompts;
mod providers;
mod recovery;
mod run;
mod serve;
mod terminal;
mod waits;
