//! The handlers, with the bodies that they take and give.

pub(crate) mod calls;
pub(crate) mod control;
pub(crate) mod events;
pub(crate) mod feed;
pub(crate) mod history;
pub(crate) mod log;
pub(crate) mod meta;
pub(crate) mod metrics;
pub(crate) mod prompts;
pub(crate) mod requests;
pub(crate) mod schedules;
pub(crate) mod search;
pub(crate) mod sessions;
pub(crate) mod transfer;
pub(crate) mod usage;

type Reply<T> = Result<crate::json::Json<T>, crate::problem::Problem>;
