//! The tools, called as a runtime calls them, on real files and processes.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bash;
mod change;
mod confinement;
mod harness;
mod people;
mod processes;
mod read;
mod search;
