//! Child processes that never outlive their caller.

mod capacity;
#[cfg(feature = "mcp")]
mod daemon;
mod descendants;
mod run;
mod secrets;
mod tree;
mod unattended;

pub(crate) use capacity::start_in_turn;
#[cfg(feature = "mcp")]
pub(crate) use daemon::Daemon;
pub(crate) use run::{Finished, follow, run, start};
pub use secrets::Secrets;
pub(crate) use tree::Launch;
pub(crate) use unattended::unattended;
