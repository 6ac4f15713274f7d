//! Tests that drive the real binary.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bad_input;
mod harness;
mod recovery;
mod run;
