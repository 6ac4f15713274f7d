//! Logs that come from elsewhere: replayed as they are, imported, or forked.

use std::{collections::BTreeSet, sync::Arc};

use abide_schema::{
    Failure, FailureKind, Lineage, Profile, RequestId, Seq, SessionId, Setup, Usage,
};

use crate::{
    Decision, Event, EventBody as E, Now, Rejection, State,
    evolve::{Rows, project},
    projection::Change,
};

/// Checks that `events` could be the whole log of a session, and returns that session's id. The
/// error names the position of the first event that could not.
pub fn check_log(events: &[Event]) -> Result<SessionId, (usize, Rejection)> {
    let invalid = |index, message: String| Err((index, Rejection::Invalid(message)));
    let Some(E::Created { profile }) = events.first().map(|event| &event.body) else {
        return invalid(0, "a log must begin with a `created` event".into());
    };
    crate::Action::Create(profile.clone()).validate().map_err(|cause| (0, cause))?;
    let (mut prompts, mut requests) = (BTreeSet::new(), BTreeSet::new());
    for (index, event) in events.iter().enumerate() {
        if event.seq != index as Seq {
            return invalid(index, format!("event {index} is missing: the next is {}", event.seq));
        }
        let repeated = match &event.body {
            E::Created { .. } => index > 0,
            E::PromptAdmitted { id, .. } | E::Prompted { id, prompt: Some(_), .. } => {
                !prompts.insert(id)
            }
            E::PermissionRequested { id, .. } | E::QuestionAsked { id, .. } => !requests.insert(id),
            _ => false,
        };
        if repeated {
            return invalid(index, format!("event {index} repeats the identity of an earlier one"));
        }
    }
    Ok(profile.id.clone())
}

/// Computes all rows of a session from its log, one event at a time.
#[derive(Debug)]
pub struct Rebuild {
    state: State,
    changes: Vec<Change>,
}

impl Rebuild {
    /// Starts before the first event.
    pub fn new(session: SessionId) -> Self {
        Self { state: State::new(session), changes: Vec::new() }
    }

    /// How many events it has taken.
    pub fn length(&self) -> Seq {
        self.state.length
    }

    /// Takes the next event.
    pub fn feed(&mut self, event: &Event) {
        let start = self.changes.len();
        project(&mut self.state, event, &mut Rows(Some(&mut self.changes)));
        let is_checkpoint = |change: &Change| matches!(change, Change::Checkpoint(_));
        if self.changes[start..].iter().any(is_checkpoint)
            && let Some(older) = self.changes[..start].iter().rposition(is_checkpoint)
        {
            self.changes.remove(older);
        }
    }

    /// The changes that fill empty tables.
    pub fn finish(self) -> Vec<Change> {
        let session = self.state.row().map(|row| Change::Session(Box::new(row)));
        session.into_iter().chain(self.changes).collect()
    }
}

impl Decision {
    /// Takes the events of a checked log that come after those of the state, unchanged.
    pub fn replay(&mut self, log: &[Event]) {
        for event in log.iter().skip(self.state.length.try_into().unwrap_or(usize::MAX)) {
            self.record(event.clone());
        }
    }

    /// Cuts a copied log off from where it came: it owes no work, and keeps no permission. It has
    /// the set-up, agent and model of `trusted`, or else only its own model's name.
    pub fn detach(&mut self, trusted: Option<&Profile>, now: Now) {
        self.now = now;
        if self.state.step.is_none()
            && !self.state.stopping
            && self.state.recovery.pending.is_none()
        {
            self.conclude_turn();
        }
        if self.state.is_active() {
            let cause = Failure::new(FailureKind::Interrupted, "The session was copied elsewhere");
            self.stop_everything(&cause, Usage::default());
        }
        self.emit(E::Detached { pool: self.policy.pool.clone() });
        if let Some(profile) = trusted {
            self.configure(&profile.setup);
            self.switch_agent(profile.agent.as_deref());
            self.switch_model(profile.model.as_deref());
        }
    }

    /// Makes this empty session a copy of `parent`'s `log`, up to the end of the message `at`, or
    /// all of it. It inherits no pending input and no running tool.
    pub fn fork(
        &mut self,
        parent: &Profile,
        mut log: Vec<Event>,
        at: Option<Seq>,
        now: Now,
    ) -> Result<(), Rejection> {
        let id = self.state.profile.id.clone();
        if self.state.length > 0 {
            return Err(Rejection::Conflict(format!("the session {id} exists; choose another id")));
        }
        if let Some(at) = at {
            log.truncate(end_of_message(&log, at));
        }
        let seq = log.last().ok_or(Rejection::NoSession)?.seq;
        let lineage = Lineage { session: parent.id.clone(), seq };
        // Request ids are globally unique, so the copies get their own.
        let mut requests = Vec::new();
        for mut event in log {
            match &mut event.body {
                E::Created { profile } => {
                    let profile = Arc::make_mut(profile);
                    (profile.id, profile.parent) = (id.clone(), Some(lineage.clone()));
                }
                E::PermissionRequested { id, .. }
                | E::QuestionAsked { id, .. }
                | E::RequestAnswered { id, .. } => *id = renamed(id, &mut requests, now),
                _ => {}
            }
            self.record(event);
        }
        self.detach(Some(parent), now);
        for id in self.state.pending_ids(|_| true) {
            self.emit(E::PromptCancelled { id });
        }
        Ok(())
    }
}

fn renamed(id: &RequestId, seen: &mut Vec<RequestId>, now: Now) -> RequestId {
    let index = seen.iter().rposition(|old| old == id).unwrap_or_else(|| {
        seen.push(id.clone());
        seen.len() - 1
    });
    RequestId::from_bits(now.entropy.wrapping_add(index as u128))
}

/// How many events it takes to hold all of the message that begins at `at`.
fn end_of_message(log: &[Event], at: Seq) -> usize {
    let start = usize::try_from(at).unwrap_or(usize::MAX);
    let is_terminal =
        |event: &Event| matches!(event.body, E::StepEnded { .. } | E::StepFailed { .. });
    match log.get(start).map(|event| &event.body) {
        Some(E::StepStarted { .. }) => {
            log.iter().skip(start).position(is_terminal).map_or(log.len(), |end| start + end + 1)
        }
        _ => start.saturating_add(1),
    }
}

impl State {
    pub(crate) fn on_detached(&mut self, event: &Event, pool: &str, rows: &mut Rows) {
        self.withdraw_intent(rows);
        self.withdraw_requests(|_| true, rows);
        self.grants.clear();
        (self.parked, self.timer, self.revert) = (None, None, None);
        self.recovery = Default::default();
        self.revision = event.seq;
        let profile = Arc::make_mut(&mut self.profile);
        (profile.pool, profile.agent, profile.setup) = (pool.into(), None, Setup::default());
    }
}
