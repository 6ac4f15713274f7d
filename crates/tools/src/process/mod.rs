//! Child processes that never outlive their caller.

mod run;
mod secrets;
mod tree;

pub(crate) use run::{Finished, run};
pub use secrets::Secrets;
pub(crate) use tree::Launch;
