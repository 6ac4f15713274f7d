//! The runner's use of the store: retries, appends that land once, and reading logs.

pub(crate) mod append;
pub(crate) mod health;
pub(crate) mod log;
pub(crate) mod retrying;
pub(crate) mod state_cache;
pub(crate) mod tree;
