//! The rules of an Abide session, as pure functions, and the ports that adapters implement.
//!
//! Nothing here reads a clock, draws a random number or does I/O: time and randomness come in as
//! values. An adapter needs only the [`ports`] and the types on this page. The state machine is
//! for the runner alone.
//!
//! | Folder | Holds |
//! |---|---|
//! | `log` | The events, and their stored form |
//! | `machine` | The state, and how commands become events and effects |
//! | `rules` | One file for each rule: how it decides, and what its events do to the state |
//! | `context` | What is sent to the model |
//! | `feed` | Notices and spending, which outlive their sessions, and the delivery of notices |
//! | `transfer` | Forks, imports and exports |
//! | `ports` | The traits that adapters implement |

mod context;
mod feed;
mod log;
mod machine;
pub mod ports;
pub mod projection;
mod rules;
mod text;
mod transfer;

pub use self::{
    context::request::{Block, Item, ProviderRequest},
    log::{
        event::{Event, EventBody},
        payload::{ChildRequest, Continuation, SourceValue, WorkerClaim},
        record::{CodecError, LOOKUP_TYPES, Record},
    },
    machine::{environment::Policy, rejection::Rejection},
    rules::{
        guard::GuardVerdict,
        limits::{check_profile, check_prompt},
        tenant::TenantLimits,
    },
    transfer::import::Trust,
};

// The state machine. It is public only for Abide's other crates, and can change in any release.
#[doc(hidden)]
pub use self::{
    context::{
        request::{ItemCursor, LeftOutPdfs},
        transcript::MessageReader,
    },
    feed::consumer::{CONSUMER_LEASE, Consumer},
    log::record::{COMPACTION_ENDED, COMPACTION_FAILED, TODO_UPDATED},
    machine::{
        assembler::{Assembled, Assembler, Output, PartKind},
        checkpoint::Loader,
        command::{Action, Admission, Effect, Firing, Invocation, Lookup, Now, Signal, ToolEnd},
        decision::{Decision, Machine, Transition},
        environment::{AgentSpec, Environment, ModelSpec, Pricing, Reading},
        evolve::evolve,
        preview::Owner,
        rebuild::Rebuild,
        state::State,
    },
    rules::{
        agent::{check_agent, ineffective_rules},
        arguments::{check_arguments, mend_arguments},
        call_history::CallHistory,
        child::ChildOutcome,
        definition::{check_definition, remote_specs},
        file_history::{ChangedFile, FileHistory},
        guard::GuardedTools,
        limits::{check_blob, check_name, check_schedule},
        outbox::{Outgoing, OutgoingId},
        pdf::check_pdf,
        permission::{CallRules, Judgement, pattern_matches},
        recovery::Isolation,
        restore::PendingRestore,
        revert::EarlierContext,
        schedule::firing_id,
        suspension::{callback_result, stored_call_key},
        timer::LONGEST_HELD_WAIT,
        trace::is_traceparent,
        turn::outcome,
        worker::{ClaimRequest, Report},
    },
    text::{count_json_values, parse_arguments, spill},
    transfer::{builder::LogBuilder, fork::blobs_named_in, import::LogCheck},
};
