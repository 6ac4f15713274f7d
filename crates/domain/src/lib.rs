//! The rules of an Abide session, as pure functions, and the ports that adapters implement.
//!
//! A log of [`Event`]s folds into a [`State`] by [`evolve`], which cannot fail. A [`Decision`] takes
//! users' [`Action`]s and a run's [`Signal`]s, and yields events and [`Effect`]s. Nothing here reads
//! a clock, draws a random number or does I/O: time and chance come in as [`Now`].
//!
//! Each rule has a file of its name, which holds both how it decides and what its events do.

mod agent;
mod approval;
mod call;
mod chronicle;
mod command;
mod compaction;
mod context;
mod copy;
mod decision;
mod environment;
mod event;
mod evolve;
mod export;
mod fork;
mod inbox;
mod interrupt;
mod limits;
mod permission;
pub mod ports;
mod profile;
pub mod projection;
mod provider_request;
mod rebuild;
mod record;
mod recovery;
mod rejection;
mod response;
mod retry;
mod revert;
mod run;
mod sources;
mod state;
mod step;
mod stream;
mod structured;
mod summary;
mod text;
mod tokens;
mod transcript;
mod turn;

pub use agent::check_agent;
pub use chronicle::Chronicle;
pub use command::{Action, Admission, Effect, Invocation, Lookup, Now, Signal, ToolEnd};
pub use copy::{LogCheck, Trust};
pub use decision::{Decision, Machine, Sequel};
pub use environment::{AgentSpec, Environment, Policy, Reading};
pub use event::{Continuation, Event, EventBody, SourceValue};
pub use evolve::evolve;
pub use fork::blobs_named_in;
pub use limits::{check_blob, check_profile, check_prompt};
pub use provider_request::{Block, Item, ProviderRequest};
pub use rebuild::Rebuild;
pub use record::{CodecError, LOOKUP_TYPES, Record};
pub use rejection::Rejection;
pub use state::State;
pub use stream::{Assembled, Assembler, Output, PartKind};
pub use text::spill;
pub use transcript::MessageReader;
pub use turn::outcome;
