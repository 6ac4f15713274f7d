//! The router, called in memory, over a real runtime and a scripted model.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod confinement;
mod events;
mod harness;
mod limits;
mod prompts;
mod sessions;
mod spec;
mod traces;
mod transfer;
mod waits;
mod workers;
