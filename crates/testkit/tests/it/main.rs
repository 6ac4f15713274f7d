//! The testkit's own tests.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod checks;
mod explorer;
mod memory;
mod simulation;
