//! The rows that are computed from a log. A store writes them as they come.
//!
//! Stores are written against these, so the rows and [`Change`] do not grow. What is new goes into
//! a value that a store keeps as JSON, such as [`Details`].

use std::{collections::BTreeMap, sync::Arc};

use abide_schema::{
    Failure, Input, MessageKind, Phase, Profile, Reason, Request, Seq, SessionId, SessionInfo,
    Status, Timestamp, Usage, is_default,
};
use serde::{Deserialize, Serialize};

use crate::rules::timer;

/// One write to a session's projections. A row replaces the one with the same key, if any.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// The whole session row. It comes before any other change of a session.
    Session(Box<SessionRow>),
    /// Only the share of the session row that moves with every append. No index should cover it
    /// while the session runs.
    Progress(Progress),
    /// Keyed by its id. Its prompt, delivery, admission and time never change.
    Input(Box<Input>),
    /// Keyed by its sequence.
    Message(MessageRow),
    /// Deletes the messages after this sequence.
    MessagesReverted(Seq),
    /// Keyed by its sequence. An id that another session has is refused.
    Request(Box<Request>),
    /// Keyed by its sequence.
    Recovery(RecoveryRow),
    /// One a session.
    Checkpoint(Checkpoint),
}

/// A session's row.
#[derive(Debug, Clone, PartialEq)]
pub struct SessionRow {
    /// What it is doing.
    pub status: Status,
    /// When a runtime should take it, as [`Due::at`](crate::ports::Due::at). Absent if it has
    /// no work, and waits for no time.
    pub due_at: Option<Timestamp>,
    /// What changes seldom, and is searched only for the pool, the attributes and the title.
    pub details: Details,
    /// What changes with every append.
    pub progress: Progress,
}

/// The share of a [`SessionRow`] that a store can keep as one JSON value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Details {
    /// Who the session is.
    pub profile: Arc<Profile>,
    /// The start of its first prompt.
    pub title: Option<Arc<str>>,
    /// Why it is waiting or parked.
    pub reason: Option<Reason>,
    /// Why it failed.
    pub error: Option<Failure>,
    /// The message that a staged revert goes back to.
    pub revert: Option<Seq>,
    /// The children that it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<SessionId>,
    /// All that its finished children, and their descendants, have spent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub child_usage: Usage,
    /// The time of its first event.
    pub time_created: Timestamp,
}

impl Details {
    /// Those of a session that has just been created.
    pub fn new(profile: Arc<Profile>, time_created: Timestamp) -> Self {
        Self {
            profile,
            title: None,
            reason: None,
            error: None,
            revert: None,
            children: Vec::new(),
            child_usage: Usage::default(),
            time_created,
        }
    }
}

/// The share of a [`SessionRow`] that moves with every append.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// The last event.
    pub head: Seq,
    /// What is in flight.
    pub phase: Phase,
    /// All that the session has spent.
    pub usage: Usage,
    /// The time of the last event.
    pub time_updated: Timestamp,
}

impl SessionRow {
    /// Whether a runtime should be driving the session at `now`.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at.is_some_and(|at| at <= now)
    }

    /// Its place in [`SessionOrder::Updated`](crate::ports::SessionOrder::Updated).
    #[doc(hidden)]
    pub fn updated_place(&self) -> (Timestamp, SessionId) {
        (self.progress.time_updated, self.details.profile.key())
    }

    /// Whether it neither runs nor is about to send a request again. Its children may be running.
    #[doc(hidden)]
    pub fn is_at_rest(&self, now: Timestamp) -> bool {
        let retries = matches!(
            self.details.reason,
            Some(Reason::Retry { .. } | Reason::ContextUnavailable { .. })
        );
        !self.is_due(now) && !retries
    }

    /// Whether `parent` began this session.
    #[doc(hidden)]
    pub fn is_child_of(&self, parent: &Self) -> bool {
        let caller = self.details.profile.caller.as_ref();
        caller.is_some_and(|caller| caller.session == parent.details.profile.id)
    }

    /// The keys of the children that it waits for.
    #[doc(hidden)]
    pub fn child_keys(&self) -> impl DoubleEndedIterator<Item = SessionId> {
        self.details.children.iter().map(|id| self.details.profile.key_of(id))
    }

    /// Whether it has yet to record the outcome of this child.
    #[doc(hidden)]
    pub fn waits_for(&self, child: &SessionId) -> bool {
        self.details.children.contains(child)
    }

    /// Whether its timer was set at a time that is still to come, so that a run must set it again.
    #[doc(hidden)]
    pub fn has_timer_from_the_future(&self, now: Timestamp) -> bool {
        self.due_at.is_some_and(|at| at > now)
            && timer::is_in_future(self.progress.time_updated, now)
    }

    /// The session as users see it at `now`: one whose timer has run out is running again.
    pub fn info(self, now: Timestamp) -> SessionInfo {
        let due = self.is_due(now);
        let Details { profile, title, reason, error, revert, children, child_usage, time_created } =
            self.details;
        let Progress { head, phase, usage, time_updated } = self.progress;
        let mut info = SessionInfo::new(profile, time_created);
        info.title = title.map(|title| title.to_string());
        (info.status, info.reason) =
            if due { (Status::Running, None) } else { (self.status, reason) };
        info.error = error;
        info.phase = phase;
        info.revert = revert;
        info.head = head;
        info.usage = usage;
        info.child_usage = child_usage;
        info.children = children;
        info.wakes_at = self.due_at.filter(|_| !due);
        info.time_updated = time_updated;
        info
    }
}

/// A transcript entry. It points at its events and repeats nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MessageRow {
    /// The event that began the message.
    pub seq: Seq,
    /// What it is.
    pub kind: MessageKind,
    /// An earlier event that holds its content, such as a prompt's admission.
    pub source_seq: Option<Seq>,
}

/// One recovery.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecoveryRow {
    /// The event that planned it.
    pub seq: Seq,
    /// How many counted recoveries had made no progress, this one included.
    pub attempt: u32,
    /// The phase in which it found the session.
    pub phase: Phase,
    /// Whether its continuation has yet to be promoted.
    pub wake_pending: bool,
    /// Why its continuation was quarantined.
    pub recovery_error: Option<String>,
}

/// The state at the start of a context epoch, so that opening a session costs its active context
/// and not its log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    /// The last event that it covers.
    pub seq: Seq,
    /// The layout of `state`. A reader that has another one replays the log instead.
    pub version: u32,
    /// JSON that only the domain reads.
    pub state: String,
}

/// All projected rows of one session.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Projections {
    /// The session's row.
    pub session: Option<SessionRow>,
    /// By the sequence of their admission.
    pub inputs: BTreeMap<Seq, Input>,
    /// By sequence.
    pub messages: BTreeMap<Seq, MessageRow>,
    /// By sequence.
    pub requests: BTreeMap<Seq, Request>,
    /// By sequence.
    pub recoveries: BTreeMap<Seq, RecoveryRow>,
    /// The current epoch's.
    pub checkpoint: Option<Checkpoint>,
}

impl Projections {
    /// Does in memory what a store does with `change`.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Session(row) => self.session = Some(*row),
            Change::Progress(progress) => {
                if let Some(row) = &mut self.session {
                    row.progress = progress;
                }
            }
            Change::Input(input) => drop(self.inputs.insert(input.admitted_seq, *input)),
            Change::Message(row) => drop(self.messages.insert(row.seq, row)),
            Change::MessagesReverted(to) => self.messages.retain(|seq, _| *seq <= to),
            Change::Request(request) => drop(self.requests.insert(request.seq, *request)),
            Change::Recovery(row) => drop(self.recoveries.insert(row.seq, row)),
            Change::Checkpoint(checkpoint) => self.checkpoint = Some(checkpoint),
        }
    }

    /// The tables in which `stored` differs from these rows.
    pub fn differences(&self, stored: &Self) -> Vec<&'static str> {
        let checkpoint_differs = match (&self.checkpoint, &stored.checkpoint) {
            (Some(ours), Some(theirs)) if ours.version != theirs.version => ours.seq != theirs.seq,
            (ours, theirs) => ours != theirs,
        };
        // Format 1 stored the epoch for all work that was due at once.
        let mut session = self.session.clone();
        if let Some(row) = session.as_mut().filter(|row| row.is_due(Timestamp::EPOCH))
            && stored.session.as_ref().is_some_and(|it| it.due_at == Some(Timestamp::EPOCH))
        {
            row.due_at = Some(Timestamp::EPOCH);
        }
        let tables = [
            ("session", session != stored.session),
            ("session_input", self.inputs != stored.inputs),
            ("session_message", self.messages != stored.messages),
            ("session_request", self.requests != stored.requests),
            ("session_recovery", self.recoveries != stored.recoveries),
            ("session_context_epoch", checkpoint_differs),
        ];
        tables.into_iter().filter_map(|(table, differs)| differs.then_some(table)).collect()
    }
}
