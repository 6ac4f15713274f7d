//! Driving a session from this process: setting it up, watching it, and saying how it ended.

mod attend;
mod host;
mod plan;
mod report;
mod watch;

pub(crate) use attend::{Attendant, Output, whoami};
pub(crate) use host::{Host, TERMINATION_GRACE};
pub(crate) use plan::{Plan, new_id};
pub(crate) use report::Report;
pub(crate) use watch::Watch;
