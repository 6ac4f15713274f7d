//! The tools, called as a runtime calls them, on real files and processes.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bash;
mod change;
mod confinement;
mod harness;
#[cfg(feature = "mcp")]
mod mcp;
mod mistakes;
mod people;
mod processes;
mod read;
mod references;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
mod skills;
mod sources;
