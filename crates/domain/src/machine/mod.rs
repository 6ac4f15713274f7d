//! The state machine of one session.
//!
//! `evolve` folds events into a [`State`](state::State), and cannot fail. A
//! [`Decision`](decision::Decision) takes users' actions and a run's signals, applies the rules in
//! `crate::rules`, and yields events and effects. The runner commits the events, and only then
//! performs the effects. `advance` is the place to start reading: it is the whole course of a run.

pub(crate) mod advance;
pub(crate) mod assembler;
pub(crate) mod checkpoint;
pub(crate) mod command;
pub(crate) mod decision;
pub(crate) mod environment;
pub(crate) mod evolve;
pub(crate) mod preview;
pub(crate) mod rebuild;
pub(crate) mod rejection;
pub(crate) mod run;
pub(crate) mod state;
pub(crate) mod status;
#[cfg(test)]
pub(crate) mod testing;
