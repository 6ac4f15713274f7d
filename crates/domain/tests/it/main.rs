//! Properties of the domain alone: no runner, store or clock takes part.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod moves;
mod properties;
mod regressions;
mod world;
