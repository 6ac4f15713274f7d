//! Child processes that never outlive their caller.

#[cfg(feature = "mcp")]
mod daemon;
mod run;
mod secrets;
mod tree;

#[cfg(feature = "mcp")]
pub(crate) use daemon::Daemon;
pub(crate) use run::{Finished, run};
pub use secrets::Secrets;
pub(crate) use tree::Launch;
