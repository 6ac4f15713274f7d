//! Tests that drive the real binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bad_input;
mod configuration;
mod daily_use;
mod files;
mod guards;
mod harness;
mod history;
mod models;
mod people;
mod prompts;
mod providers;
mod recovery;
mod restore_crashes;
mod run;
mod sandbox;
mod serve;
mod terminal;
mod waits;
