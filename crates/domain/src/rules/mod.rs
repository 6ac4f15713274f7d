//! The rules of a session, one to a file.
//!
//! A file's `impl Decision` chooses events, and may refuse. Its `impl State` applies those events.
//! Applying never fails or panics, whatever the log holds, because a log can come from an import.

pub(crate) mod agent;
pub(crate) mod approval;
pub(crate) mod arguments;
pub(crate) mod budget;
pub(crate) mod call;
pub(crate) mod call_end;
pub(crate) mod call_history;
pub(crate) mod caller;
pub(crate) mod child;
pub(crate) mod compaction;
pub(crate) mod deadline;
pub(crate) mod definition;
pub(crate) mod failed_turn;
pub(crate) mod failing_calls;
pub(crate) mod fallback;
pub(crate) mod file_history;
pub(crate) mod guard;
pub(crate) mod inbox;
pub(crate) mod interrupt;
pub(crate) mod limits;
pub(crate) mod newer_release;
pub(crate) mod outbox;
pub(crate) mod pdf;
pub(crate) mod permission;
pub(crate) mod profile;
pub(crate) mod recovery;
pub(crate) mod response;
pub(crate) mod restore;
pub(crate) mod retry;
pub(crate) mod revert;
pub(crate) mod schedule;
pub(crate) mod shell;
pub(crate) mod step;
pub(crate) mod structured;
pub(crate) mod suspension;
pub(crate) mod tenant;
pub(crate) mod timer;
pub(crate) mod trace;
pub(crate) mod turn;
pub(crate) mod unfinished;
pub(crate) mod usage;
pub(crate) mod worker;
