//! The public API. Reads go straight to the store, and changes go to the session's driver.

pub(crate) mod agent;
pub(crate) mod builder;
pub(crate) mod call_claim;
pub(crate) mod callback;
pub(crate) mod claim_calls;
pub(crate) mod clock;
pub(crate) mod compact;
pub(crate) mod copy;
pub(crate) mod definition;
pub(crate) mod delete;
pub(crate) mod export;
pub(crate) mod fork;
pub(crate) mod open;
pub(crate) mod prompt;
pub(crate) mod requests;
pub(crate) mod retry;
pub(crate) mod runtime;
pub(crate) mod schedule;
pub(crate) mod session;
pub(crate) mod subagent;
pub(crate) mod subscription;
pub(crate) mod tool_fn;
pub(crate) mod tree;
pub(crate) mod verify;
