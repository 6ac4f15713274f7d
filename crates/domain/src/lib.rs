//! The rules of an Abide session, as pure functions, and the ports that adapters implement.
//!
//! A log of [`Event`]s folds into a `State` by `evolve`, which cannot fail. A `Decision` takes
//! users' `Action`s and a run's `Signal`s, and yields events and `Effect`s. Nothing here reads
//! a clock, draws a random number or does I/O: time and chance come in as `Now`.
//!
//! Each rule has a file of its name, which holds both how it decides and what its events do. That
//! state machine is the runner's alone. An adapter needs only the [`ports`] and the types here.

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

pub use copy::Trust;
pub use environment::Policy;
pub use event::{Continuation, Event, EventBody, SourceValue};
pub use limits::{check_profile, check_prompt};
pub use provider_request::{Block, Item, ProviderRequest};
pub use record::{CodecError, LOOKUP_TYPES, Record};
pub use rejection::Rejection;

// The state machine. It is public only for Abide's other crates, and can change in any release.
#[doc(hidden)]
pub use self::{
    agent::check_agent,
    chronicle::Chronicle,
    command::{Action, Admission, Effect, Invocation, Lookup, Now, Signal, ToolEnd},
    copy::LogCheck,
    decision::{Decision, Machine, Sequel},
    environment::{AgentSpec, Environment, Reading},
    evolve::evolve,
    fork::blobs_named_in,
    limits::check_blob,
    permission::pattern_matches,
    rebuild::Rebuild,
    record::{COMPACTION_ENDED, COMPACTION_FAILED, TODO_UPDATED},
    state::State,
    stream::{Assembled, Assembler, Output, PartKind},
    text::spill,
    transcript::MessageReader,
    turn::outcome,
};
