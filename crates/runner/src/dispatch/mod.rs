//! Gets work to a session's driver, and news of its commits to those who wait for them.

pub(crate) mod backlog;
pub(crate) mod backoff;
pub(crate) mod breaker;
pub(crate) mod channel;
pub(crate) mod hub;
pub(crate) mod isolation;
pub(crate) mod limits;
pub(crate) mod mailbox;
pub(crate) mod scanner;
pub(crate) mod slots;
pub(crate) mod waiter;
pub(crate) mod worker_leases;
