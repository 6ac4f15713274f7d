//! Logs that come from elsewhere: replayed as they are, or imported and cut off from their source.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use abide_schema::{
    Failure, FailureKind, Message, MessageKind, Profile, PromptId, RequestId, Seq, SessionId,
    Setup, Usage,
};

use crate::{
    Decision, Event, EventBody as E, Now, Record, Rejection, State, machine::evolve::Rows,
    rules::limits::check_event, text::clip,
};

const COPIED: &str = "The session was copied elsewhere";
/// A parser's complaint may quote all of an event.
const MAX_CAUSE_BYTES: usize = 400;
const NO_BEGINNING: &str = "a log must begin with a `created` event";

/// How far an imported log is believed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// It is data. The session keeps its conversation and its model's name, and loses its pool,
    /// attributes, agent, definition, directory, settings, budget and system text.
    #[default]
    Data,
    /// It is your own, as when moving between stores. The session keeps all of those.
    Own,
}

/// Checks, one record at a time, that they could be the whole log of a session.
#[derive(Debug, Default)]
pub struct LogCheck {
    events: Vec<Event>,
    prompts: BTreeSet<PromptId>,
    requests: BTreeSet<RequestId>,
}

impl LogCheck {
    /// Takes the next record.
    pub fn feed(&mut self, record: &Record) -> Result<(), Rejection> {
        let invalid = |message: String| Err(Rejection::Invalid(message));
        let seq = self.events.len() as Seq;
        if record.seq != seq {
            return invalid(format!("event {seq} must come next, and this is {}", record.seq));
        }
        let event = record
            .decode()
            .map_err(|cause| Rejection::Invalid(clip(&cause.to_string(), MAX_CAUSE_BYTES)))?;
        let is_new = match &event.body {
            E::Created { .. } => seq == 0,
            _ if seq == 0 => return invalid(NO_BEGINNING.into()),
            E::PromptAdmitted { id, .. }
            | E::RetryAdmitted { id, .. }
            | E::Prompted { id, prompt: Some(_), .. } => self.prompts.insert(id.clone()),
            E::PermissionRequested { id, .. } | E::QuestionAsked { id, .. } => {
                self.requests.insert(id.clone())
            }
            E::RevertCommitted { context, .. } if !context.iter().all(|it| self.knows(it)) => {
                return invalid(format!("event {seq} brings back a summary that the log lacks"));
            }
            _ => true,
        };
        if !is_new {
            return invalid(format!("event {seq} repeats the identity of an earlier one"));
        }
        check_event(&event.body)?;
        self.events.push(event);
        Ok(())
    }

    /// A summary gets a row in the transcript, which must point at its event.
    fn knows(&self, message: &Message) -> bool {
        let event = usize::try_from(message.seq).ok().and_then(|seq| self.events.get(seq));
        message.body.kind() != MessageKind::Summary
            || event.is_some_and(|event| matches!(event.body, E::CompactionEnded { .. }))
    }

    /// The session, and its events.
    pub fn finish(self) -> Result<(SessionId, Vec<Event>), Rejection> {
        match self.events.first().map(|event| &event.body) {
            Some(E::Created { profile }) => Ok((profile.id.clone(), self.events)),
            _ => Err(Rejection::Invalid(NO_BEGINNING.into())),
        }
    }
}

impl Decision {
    /// Takes the events of a checked log that come after those of the state, unchanged.
    pub fn replay(&mut self, log: Vec<Event>) {
        let stored = self.state.length;
        log.into_iter().filter(|event| event.seq >= stored).for_each(|event| self.record(event));
    }

    /// As [`replay`](Self::replay), and then the session owes no work and keeps no permission.
    /// Data never changes what a session that was already here runs with.
    pub fn import(&mut self, log: Vec<Event>, trust: Trust, now: Now) {
        let before = (self.state.length > 0).then(|| self.state.profile.clone());
        let own_definition = self.state.definition.clone();
        self.replay(log);
        let definition =
            if trust == Trust::Own { self.state.definition.clone() } else { own_definition };
        let theirs = self.state.profile.clone();
        let profile = match (trust, before) {
            (Trust::Own, _) => theirs,
            (Trust::Data, Some(ours)) => ours,
            (Trust::Data, None) => {
                let mut bare = Profile::new(theirs.id.clone(), &*self.policy.pool);
                bare.model.clone_from(&theirs.model);
                Arc::new(bare)
            }
        };
        self.detach(&profile, trust == Trust::Data, now);
        self.define(definition.as_ref());
    }

    /// As [`import`](Self::import) of data, but a session that is new here runs with `profile`.
    pub fn import_as(&mut self, log: Vec<Event>, profile: &Profile, now: Now) {
        let before = (self.state.length > 0).then(|| self.state.profile.clone());
        let definition = self.state.definition.clone();
        self.replay(log);
        self.detach(before.as_deref().unwrap_or(profile), true, now);
        self.define(definition.as_ref());
    }

    /// Cuts a copied log off from where it came, and has the session run with `profile`.
    pub(crate) fn detach(&mut self, profile: &Profile, untrusted: bool, now: Now) {
        self.now = now;
        self.is_copy = true;
        let state = &self.state;
        if state.step.is_none() && !state.stopping && state.recovery.pending.is_none() {
            self.conclude_copied_turn();
        }
        if self.state.is_active() {
            let cause = Failure::new(FailureKind::Interrupted, COPIED);
            self.stop_everything(&cause, Usage::default());
        }
        let pool = profile.pool.clone();
        let attributes = profile.attributes.clone();
        self.emit(E::Detached { pool, attributes, untrusted });
        self.set_up(&profile.setup);
        self.switch_agent(profile.agent.as_deref());
        self.switch_model(profile.model.as_deref());
    }
}

impl State {
    pub(crate) fn on_detached(
        &mut self,
        event: &Event,
        pool: &str,
        attributes: &BTreeMap<String, String>,
        untrusted: bool,
        rows: &mut Rows,
    ) {
        self.withdraw_intent(rows);
        self.withdraw_requests(|_| true, rows);
        self.grants.clear();
        self.delayed.clear();
        self.schedules.clear();
        self.task_end = None;
        self.definition = None;
        self.parked = None;
        self.timer = None;
        self.forget_fallback();
        self.revert = None;
        self.restore = None;
        self.on_quarantined(COPIED, rows);
        self.recovery = Default::default();
        self.revision = event.seq;
        let profile = Arc::make_mut(&mut self.profile);
        profile.pool = pool.into();
        profile.attributes = attributes.clone();
        profile.agent = None;
        profile.caller = None;
        profile.queue = None;
        profile.setup = Setup::default();
        if untrusted {
            self.context.sources = None;
            self.context.restart(self.context.history.clone().iter().cloned());
        }
    }
}
