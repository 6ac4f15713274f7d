//! The router, called in memory, over a real runtime and a scripted model.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod ag_ui;
mod confinement;
mod events;
mod feed;
mod harness;
mod limits;
mod prompts;
mod search;
mod sessions;
mod spec;
mod tokens;
mod traces;
mod transfer;
mod waits;
mod workers;
