//! Tests that drive the real binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bad_input;
mod configuration;
mod harness;
mod history;
mod people;
mod prompts;
mod providers;
mod recovery;
mod run;
mod serve;
mod terminal;
mod waits;
