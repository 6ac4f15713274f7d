//! The state of a session: the fold of its log.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use abide_schema::{
    Definition, Input, Profile, PromptId, Reason, Request, Seq, SessionId, Timestamp, Usage,
};
use serde::{Deserialize, Serialize};

use crate::{
    CodecError,
    context::{active::ActiveContext, tokens},
    rules::{
        caller::TaskEnd, compaction::Compaction, failed_turn::FailedTurn, fallback::Fallback,
        recovery::Recovery, restore::PendingRestore, schedule::ActiveSchedule, step::Step,
        timer::Timer, turn::Turn,
    },
};

/// The fold of a session's log.
///
/// It owns the active context and the unfinished work. Finished prompts and closed requests leave
/// it, so its size does not depend on the length of the log. A clone shares the history.
///
/// Only `evolve` changes it, so the same log always gives the same state. At most one step or
/// compaction is open at a time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(crate) length: Seq,
    pub(crate) profile: Arc<Profile>,
    pub(crate) definition: Option<Arc<Definition>>,
    /// The event that last changed the profile or the definition.
    pub(crate) revision: Seq,
    pub(crate) title: Option<Arc<str>>,
    pub(crate) time_created: Timestamp,
    pub(crate) time_updated: Timestamp,
    pub(crate) usage: Usage,
    /// What the open step or compaction has cost, beyond `usage`.
    pub(crate) open_usage: Usage,
    /// What its finished children and their descendants have spent.
    pub(crate) child_usage: Usage,
    /// The cost of all that has a price in `usage` and `child_usage`: what a budget counts.
    pub(crate) priced_micros: u64,
    /// Present while requests go to another model than the agent's first.
    pub(crate) fallback: Option<Fallback>,
    pub(crate) inbox: Vec<Input>,
    /// The prompts in the inbox that get the intent to run at a later time.
    pub(crate) delayed: BTreeMap<PromptId, Timestamp>,
    pub(crate) schedules: BTreeMap<String, ActiveSchedule>,
    /// Present once a child session has the outcome that its parent waits for.
    pub(crate) task_end: Option<TaskEnd>,
    pub(crate) turn: Turn,
    pub(crate) step: Option<Step>,
    pub(crate) context: ActiveContext,
    pub(crate) compaction: Compaction,
    pub(crate) recovery: Recovery,
    /// Approvals and questions without an answer.
    pub(crate) requests: Vec<Request>,
    /// Tools that a person has allowed for the session.
    pub(crate) grants: BTreeSet<String>,
    pub(crate) timer: Option<Timer>,
    /// An interrupt is in the log, and the work that it stops has not all ended.
    pub(crate) stopping: bool,
    pub(crate) parked: Option<Reason>,
    /// The message that a staged revert goes back to.
    pub(crate) revert: Option<Seq>,
    /// Present while a revert has files to restore.
    pub(crate) restore: Option<PendingRestore>,
    /// Present if the last turn failed.
    pub(crate) failure: Option<FailedTurn>,
    /// The first event that only a newer release can read. If there is one, the rest of this state
    /// may be wrong, so it is never checkpointed.
    #[serde(skip)]
    pub(crate) unknown_event: Option<CodecError>,
}

impl State {
    /// The state of an empty log.
    pub fn new(id: SessionId) -> Self {
        Self {
            length: 0,
            profile: Arc::new(Profile::new(id, "")),
            definition: None,
            revision: 0,
            title: None,
            time_created: Timestamp::EPOCH,
            time_updated: Timestamp::EPOCH,
            usage: Usage::default(),
            open_usage: Usage::default(),
            child_usage: Usage::default(),
            priced_micros: 0,
            fallback: None,
            inbox: Vec::new(),
            delayed: BTreeMap::new(),
            schedules: BTreeMap::new(),
            task_end: None,
            turn: Turn::default(),
            step: None,
            context: ActiveContext::default(),
            compaction: Compaction::default(),
            recovery: Recovery::default(),
            requests: Vec::new(),
            grants: BTreeSet::new(),
            timer: None,
            stopping: false,
            parked: None,
            revert: None,
            restore: None,
            failure: None,
            unknown_event: None,
        }
    }

    /// How many events the log has, which is also the sequence of the next one.
    pub fn length(&self) -> Seq {
        self.length
    }

    /// Who the session is.
    pub fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    /// Changes whenever the profile or the definition does.
    pub fn revision(&self) -> Seq {
        self.revision
    }

    /// The event that began the open step or compaction.
    pub fn open_message(&self) -> Option<Seq> {
        let compaction = self.compaction.open.as_ref().map(|open| open.seq);
        self.step.as_ref().map(|step| step.seq).or(compaction)
    }

    /// About how many bytes of text it holds.
    pub fn estimated_bytes(&self) -> usize {
        let inputs = self.inbox.iter().chain(&self.turn.inputs);
        let tokens = self.context.tokens
            + self.step.as_ref().map_or(0, |step| tokens::of_step(&step.message))
            + self.definition.as_deref().map_or(0, tokens::of_definition)
            + inputs.map(|input| tokens::of_text(&input.prompt.text)).sum::<u64>();
        usize::try_from(tokens.saturating_mul(tokens::BYTES_PER_TOKEN)).unwrap_or(usize::MAX)
    }

    /// How many parts the open step has.
    pub fn open_parts(&self) -> usize {
        self.step.as_ref().map_or(0, |step| step.message.parts.len())
    }
}
