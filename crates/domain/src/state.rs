//! What a log adds up to, and what follows from that: its phase, its status, when it is due.

use std::{collections::BTreeSet, sync::Arc};

use abide_schema::{
    Failure, Input, Phase, Profile, Reason, Request, RequestBody, Seq, SessionId, Status,
    Timestamp, Usage,
};
use serde::{Deserialize, Serialize};

use crate::{
    compaction::Compaction,
    context::ActiveContext,
    projection::{Checkpoint, Details, Progress, SessionRow},
    recovery::Recovery,
    step::Step,
    turn::Turn,
};

/// Raise this with any change to what [`State`] serializes.
const CHECKPOINT_VERSION: u32 = 1;

/// Work that is due whatever a node's clock says.
const AT_ONCE: Timestamp = Timestamp::EPOCH;

/// The fold of a session's log. It holds the active context and the open work, not the past, and
/// a clone shares the history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub(crate) length: Seq,
    pub(crate) profile: Arc<Profile>,
    /// The event that last changed the profile.
    pub(crate) revision: Seq,
    pub(crate) title: Option<Arc<str>>,
    pub(crate) time_created: Timestamp,
    pub(crate) time_updated: Timestamp,
    pub(crate) usage: Usage,
    pub(crate) inbox: Vec<Input>,
    pub(crate) turn: Turn,
    pub(crate) step: Option<Step>,
    pub(crate) context: ActiveContext,
    pub(crate) compaction: Compaction,
    pub(crate) recovery: Recovery,
    /// Approvals and questions without an answer.
    pub(crate) requests: Vec<Request>,
    /// Tools that a person has allowed for the session.
    pub(crate) grants: BTreeSet<String>,
    /// The next request is not made before this time, for this reason.
    pub(crate) timer: Option<(Timestamp, Reason)>,
    pub(crate) stopping: bool,
    pub(crate) parked: Option<Reason>,
    pub(crate) revert: Option<Seq>,
    /// Why the last turn failed.
    pub(crate) failure: Option<Failure>,
}

impl State {
    /// The state of an empty log.
    pub fn new(id: SessionId) -> Self {
        Self {
            length: 0,
            profile: Arc::new(Profile::new(id, "")),
            revision: 0,
            title: None,
            time_created: Timestamp::EPOCH,
            time_updated: Timestamp::EPOCH,
            usage: Usage::default(),
            inbox: Vec::new(),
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
            failure: None,
        }
    }

    /// The state that `checkpoint` holds, or `None` if this version cannot read it. A checkpoint is
    /// only a short cut, so the caller then folds the log from its start.
    pub fn restore(checkpoint: &Checkpoint) -> Option<Self> {
        let readable = checkpoint.version == CHECKPOINT_VERSION;
        readable.then(|| serde_json::from_str(&checkpoint.state).ok()).flatten()
    }

    pub(crate) fn checkpoint(&self) -> Option<Checkpoint> {
        let state = serde_json::to_string(self).ok()?;
        Some(Checkpoint { seq: self.length.checked_sub(1)?, version: CHECKPOINT_VERSION, state })
    }

    /// How many events the log has, which is also the sequence of the next one.
    pub fn length(&self) -> Seq {
        self.length
    }

    /// Who the session is.
    pub fn profile(&self) -> &Arc<Profile> {
        &self.profile
    }

    /// Changes whenever the profile does.
    pub fn revision(&self) -> Seq {
        self.revision
    }

    /// The event that began the open step or compaction.
    pub fn open_message(&self) -> Option<Seq> {
        let compaction = self.compaction.open.as_ref().map(|open| open.seq);
        self.step.as_ref().map(|step| step.seq).or(compaction)
    }

    /// How many parts the open step has.
    pub fn open_parts(&self) -> usize {
        self.step.as_ref().map_or(0, |step| step.message.parts.len())
    }

    /// What is in flight.
    pub fn phase(&self) -> Phase {
        match &self.step {
            _ if self.stopping => Phase::Stopping,
            Some(step) if step.is_in_flight() => Phase::Unknown,
            Some(_) => Phase::Waiting,
            None if self.compaction.open.is_some() => Phase::Unknown,
            None if self.timer.is_some() && self.wants_request() => Phase::Waiting,
            None if self.turn.owed => Phase::Continue,
            None => Phase::Safe,
        }
    }

    /// When a runtime should drive the session, if ever.
    pub fn due_at(&self) -> Option<Timestamp> {
        match (self.phase(), &self.timer) {
            _ if self.parked.is_some() => None,
            (Phase::Safe, _) => (self.wants_request() || self.is_active()).then_some(AT_ONCE),
            (Phase::Waiting, Some((at, _))) if self.step.is_none() => Some(*at),
            (Phase::Waiting, _) if self.waits_for_person() => None,
            _ => Some(AT_ONCE),
        }
    }

    /// Whether a runtime should be driving the session at `now`.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at().is_some_and(|at| at <= now)
    }

    /// Whether there is something to ask a model for.
    pub(crate) fn wants_request(&self) -> bool {
        self.turn.owed
            || self.compaction.requested
            || self.inbox.iter().any(|input| input.wake_pending)
    }

    /// Whether work has begun that is not yet settled.
    pub(crate) fn is_active(&self) -> bool {
        self.stopping
            || self.step.is_some()
            || self.turn.is_open()
            || self.compaction.requested
            || self.compaction.open.is_some()
            || self.recovery.pending.is_some()
    }

    /// Whether no work has begun and none is asked for.
    pub fn is_idle(&self) -> bool {
        !self.is_active() && !self.wants_request()
    }

    /// Whether it is idle, and nothing in it waits for a person's answer or decision.
    pub fn is_dormant(&self) -> bool {
        self.is_idle()
            && self.inbox.is_empty()
            && self.requests.is_empty()
            && self.parked.is_none()
            && self.revert.is_none()
    }

    fn waits_for_person(&self) -> bool {
        let Some(step) = &self.step else { return false };
        let mut unsettled = step.unsettled().peekable();
        unsettled.peek().is_some() && unsettled.all(|(part, _)| self.request_of(part).is_some())
    }

    fn standing(&self) -> (Status, Option<Reason>) {
        if self.parked.is_some() {
            return (Status::Parked, self.parked.clone());
        }
        match (self.due_at(), &self.timer) {
            (Some(AT_ONCE), _) | (Some(_), None) => (Status::Running, None),
            (Some(_), Some((_, reason))) => (Status::Waiting, Some(reason.clone())),
            (None, _) if self.step.is_some() => {
                let mut bodies = self.requests.iter().map(|request| &request.body);
                let approval = bodies.any(|body| matches!(body, RequestBody::Approval { .. }));
                (Status::Waiting, Some(if approval { Reason::Approval } else { Reason::Question }))
            }
            (None, _) if self.failure.is_some() => (Status::Failed, None),
            (None, _) => (Status::Idle, None),
        }
    }

    /// The session's row. An empty log has none.
    pub fn row(&self) -> Option<SessionRow> {
        let (status, reason) = self.standing();
        Some(SessionRow {
            status,
            due_at: self.due_at(),
            progress: Progress {
                head: self.length.checked_sub(1)?,
                phase: self.phase(),
                usage: self.usage,
                time_updated: self.time_updated,
            },
            details: Details {
                profile: self.profile.clone(),
                title: self.title.clone(),
                reason,
                error: self.failure.clone().filter(|_| status == Status::Failed),
                revert: self.revert,
                time_created: self.time_created,
            },
        })
    }
}
