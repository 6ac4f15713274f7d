//! Driving a session from this process: setting it up, watching it, and saying how it ended.

mod attempt;
pub(crate) mod children;
mod foreground;
mod plan;
mod report;
mod session_runtime;
mod watch;

pub(crate) use attempt::Attempt;
pub(crate) use foreground::{Foreground, Output, whoami};
pub(crate) use plan::{Plan, new_id};
pub(crate) use report::Report;
pub(crate) use session_runtime::{SessionRuntime, TERMINATION_GRACE};
pub(crate) use watch::Watch;
