//! The events that a session's log can hold, and their stored form.

pub(crate) mod event;
pub(crate) mod payload;
pub(crate) mod record;
