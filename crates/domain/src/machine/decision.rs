//! Deciding: commands go in, and an append and its effects come out.

use std::sync::Arc;

use abide_schema::{Input, Timestamp};

use crate::{
    Action, CodecError, Effect, Event, EventBody, Lookup, Now, Output, Policy, Record, Rejection,
    Signal, State, feed,
    machine::{
        evolve::{Rows, evolve, project},
        run::{Mode, Run},
    },
    ports::{Afterwards, Append, RemoteCall, RemoteCallChange, Spending},
    projection::{Change, SessionRow},
    rules::suspension,
};

/// A session as one process knows it: the committed state, and the run that it owns, if any.
///
/// It changes in two ways only. It observes what other writers have committed, or it is replaced
/// by the machine of a [`Transition`] whose append has committed. So it is never ahead of the log.
#[derive(Debug, Clone)]
pub struct Machine {
    // Both are boxed, because futures hold machines and decisions, and each would have room for them.
    state: Box<State>,
    run: Option<Box<Run>>,
    policy: Arc<Policy>,
}

impl Machine {
    /// A session with no run.
    pub fn new(state: State, policy: Arc<Policy>) -> Self {
        Self { state: Box::new(state), run: None, policy }
    }

    /// What has committed.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Applies an event that another writer committed. If it shows that the session has been taken
    /// over, the run is dropped.
    pub fn observe(&mut self, event: &Event) {
        evolve(&mut self.state, event);
        self.drop_replaced_run(event);
    }

    /// As [`observe`](Self::observe), for a stored event, which may be from a newer release.
    pub fn observe_record(&mut self, record: &Record) -> Result<(), CodecError> {
        if let Some(event) = self.state.apply_record(record)? {
            self.drop_replaced_run(&event);
        }
        Ok(())
    }

    fn drop_replaced_run(&mut self, foreign: &Event) {
        let is_takeover = matches!(foreign.body, EventBody::RecoveryPlanned { .. });
        self.run.take_if(|run| is_takeover || !run.agrees_with(&self.state));
    }

    /// Whether a run has begun and not ended.
    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// Forgets the run, once its claim is lost or its events cannot be stored.
    pub fn abandon_run(&mut self) {
        self.run = None;
    }

    /// When the run needs a [`Signal::WaitOver`], if a timer holds it up.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.run.as_ref()?.wake_at
    }

    /// Whether `signal` must be committed at once, because a call or a request may depend on it. Any
    /// other signal can wait a moment, and share a flush with the next one.
    pub fn is_barrier(&self, signal: &Signal) -> bool {
        match signal {
            Signal::Output(Output::Ended { callable, .. }) => *callable,
            Signal::Output(output) => matches!(output, Output::Closed(..)),
            Signal::Progress(..) => false,
            Signal::ToolEnded(part, _) => {
                !self.run.as_ref().is_some_and(|run| run.may_hold_result(&self.state, *part))
            }
            _ => true,
        }
    }

    /// Opens a decision. The machine stays as it is until the decision has committed.
    pub fn decide(&self) -> Decision {
        Decision {
            before: self.state.row(),
            remote_calls_before: self.state.remote_calls(),
            state: self.state.clone(),
            run: self.run.clone(),
            policy: self.policy.clone(),
            now: Now { time: self.state.time_updated, entropy: 0 },
            events: Vec::new(),
            changes: Vec::new(),
            spending: Vec::new(),
            is_copy: false,
            effects: Vec::new(),
            afterwards: Afterwards::Keep,
        }
    }
}

/// What one or more commands lead to. It is stored as one append, or dropped whole.
///
/// It owns a copy of the machine, and applies each event to that as the event is decided, so a
/// later rule sees what an earlier one did. Its effects can be had only from [`seal`](Self::seal),
/// beside the append that must commit first.
#[derive(Debug)]
pub struct Decision {
    before: Option<SessionRow>,
    remote_calls_before: Vec<RemoteCall>,
    pub(crate) state: Box<State>,
    pub(crate) run: Option<Box<Run>>,
    pub(crate) policy: Arc<Policy>,
    pub(crate) now: Now,
    events: Vec<Event>,
    changes: Vec<Change>,
    spending: Vec<Spending>,
    /// Whether it stores what happened elsewhere, which is no news and has been paid for.
    pub(crate) is_copy: bool,
    pub(crate) effects: Vec<Effect>,
    pub(crate) afterwards: Afterwards,
}

impl Decision {
    /// Decides on a user's action. Returns the input that it names, if it names one.
    pub fn act(
        &mut self,
        action: &Action,
        lookup: &Lookup,
        now: Now,
    ) -> Result<Option<Input>, Rejection> {
        self.now = now;
        action.validate()?;
        self.state.check_complete()?;
        match action {
            Action::Create(profile) => self.create(profile, None),
            Action::CreateDefined(profile, definition) => self.create(profile, Some(definition)),
            Action::StartChild { profile, definition, prompt, interrupt } => {
                self.start_as_child(profile, definition.as_ref(), prompt, *interrupt)?;
            }
            _ if self.state.length == 0 => return Err(Rejection::NoSession),
            Action::Define(definition) => self.redefine(definition)?,
            Action::Admit(admission) => return self.admit(admission, lookup).map(Some),
            Action::Retry(id) => return self.retry_turn(id, lookup).map(Some),
            Action::Cancel(id) => return self.cancel(id, lookup).map(Some),
            Action::Resume => self.resume()?,
            Action::Interrupt => self.interrupt(),
            Action::Answer { id, answer, by } => self.answer(id, answer, by, lookup)?,
            Action::Ask(id, question) => self.ask(id, question)?,
            Action::SwitchAgent(agent) => {
                self.state.check_may_switch_to(agent.as_deref())?;
                self.switch_agent(agent.as_deref());
            }
            Action::SwitchModel(model) => self.switch_model(model.as_deref()),
            Action::Configure { from, to } => self.configure(from, to)?,
            Action::Synthetic(text) => self.note(EventBody::Synthetic { text: text.clone() })?,
            Action::Shell { command, output } => self.record_shell(command, output)?,
            Action::Compact => self.request_compaction()?,
            Action::StageRevert(to) => self.stage_revert(*to, lookup)?,
            Action::ClearRevert => self.clear_revert(),
            Action::CommitRevert => self.commit_revert(lookup)?,
            Action::RevertWithFiles { to, length, files } => {
                self.revert_with_files(*to, *length, files, lookup)?;
            }
            Action::RecordRestored(began, left) => self.record_restored(*began, left),
            Action::SaveFile(key, change) => self.save_file(key, change)?,
            Action::Resolve { key, result } => self.resolve_by_callback(key, result, lookup)?,
            Action::ClaimCalls(request, keys) => self.claim_calls(request, keys),
            Action::Report { key, token, report } => {
                self.take_report(key, token, report, lookup)?
            }
            Action::SetSchedule(schedule) => self.set_schedule(schedule)?,
            Action::RemoveSchedule(name) => self.remove_schedule(name)?,
            Action::FireDeadlines => self.fire_deadlines(lookup)?,
            Action::EndChild(outcome) => self.end_child(outcome),
            Action::RecordDelivered(results) => self.record_delivered(results),
        }
        Ok(None)
    }

    /// Decides on what has happened to the run. With no run, nothing comes of it.
    pub fn signal(&mut self, signal: &Signal, now: Now) {
        self.now = now;
        let Some(mut run) = self.run.take() else { return };
        if self.state.check_supported().is_err() {
            run.wind_down(Mode::Draining);
        }
        match signal {
            Signal::Output(output) => self.on_output(&mut run, output),
            Signal::Progress(part, text) => self.report_progress(&run, *part, text),
            Signal::ToolEnded(part, end) => self.end_call(&mut run, *part, end),
            Signal::Guarded(part, verdict) => self.take_verdict(&mut run, *part, verdict),
            Signal::Prepared(environment) => run.prepare(environment),
            Signal::WaitOver(at) => run.waited_until = Some(*at),
            Signal::Backlog(since) => run.backlog_since = *since,
            Signal::Drain => run.wind_down(Mode::Draining),
            Signal::Abort => run.wind_down(Mode::Aborting),
            Signal::Advance => self.advance(&mut run),
        }
        if self.afterwards == Afterwards::Keep {
            run.assert_invariants(&self.state);
            self.run = Some(run);
        } else {
            debug_assert!(!run.has_work_in_flight(), "the run has ended before its work");
        }
    }

    /// The state as it will be once this has committed.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Whether a run has begun and not ended.
    pub fn is_running(&self) -> bool {
        self.run.is_some()
    }

    /// The events so far.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Whether it may have left work to run.
    pub fn wakes(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::Wake))
    }

    /// What becomes of the run's claim.
    pub fn afterwards(&self) -> Afterwards {
        self.afterwards
    }

    /// Whether it starts a request or a tool, or ends the run. Even with no event, the store must
    /// then confirm the claim.
    pub fn needs_claim(&self) -> bool {
        let starts = |effect: &Effect| matches!(effect, Effect::Request(..) | Effect::StartTool(_));
        self.effects.iter().any(starts) || self.afterwards != Afterwards::Keep
    }

    /// Closes the decision. Returns the unfenced append, and what follows once it has committed.
    pub fn seal(self) -> Result<(Append, Transition), CodecError> {
        let Self {
            before,
            remote_calls_before,
            state,
            run,
            policy,
            events,
            changes,
            spending,
            is_copy,
            effects,
            ..
        } = self;
        let length = before.as_ref().map_or(0, |row| row.progress.head + 1);
        let mut append = Append::new(state.profile.key(), length);
        append.events = events.iter().map(Event::encode).collect::<Result<_, _>>()?;
        if let Some(row) = state.row().filter(|_| !events.is_empty()) {
            let attributes = before.as_ref().map(|old| &old.details.profile.attributes);
            append.changes_attributes = match attributes {
                Some(old) => *old != row.details.profile.attributes,
                None => !row.details.profile.attributes.is_empty(),
            };
            let unchanged = before.is_some_and(|old| {
                (old.status, old.due_at, &old.details) == (row.status, row.due_at, &row.details)
            });
            // The row that a newer release wrote knows of events that this state lacks.
            let only_progress = unchanged || state.check_complete().is_err();
            append.changes.push(if only_progress {
                Change::Progress(row.progress)
            } else {
                Change::Session(Box::new(row))
            });
        }
        if !is_copy {
            append.notices = feed::notices::of_decision(&state, &changes, &events);
            append.spending = spending;
        }
        append.changes.extend(changes);
        append.call_keys = suspension::call_keys(&state.profile, &events);
        append.remote_calls = RemoteCallChange::between(remote_calls_before, state.remote_calls());
        Ok((append, Transition { machine: Machine { state, run, policy }, events, effects }))
    }

    /// Decides on an event, and applies it.
    pub(crate) fn emit(&mut self, body: EventBody) {
        self.spending.extend(feed::spending::of_event(&self.state, &body, self.now.time));
        self.apply(Event { seq: self.state.length, time: self.now.time, body });
    }

    /// Applies an event of another log.
    pub(crate) fn record(&mut self, event: Event) {
        self.is_copy = true;
        self.apply(event);
    }

    fn apply(&mut self, event: Event) {
        project(&mut self.state, &event, &mut Rows(Some(&mut self.changes)));
        self.events.push(event);
    }

    /// Random bits that differ for each event of a decision.
    pub(crate) fn unique_bits(&self) -> u128 {
        self.now.entropy.wrapping_add(self.state.length.into())
    }
}

/// What follows from a decision once its append has committed.
#[derive(Debug)]
pub struct Transition {
    /// The session from now on.
    pub machine: Machine,
    /// What to tell subscribers.
    pub events: Vec<Event>,
    /// What to do, in order.
    pub effects: Vec<Effect>,
}
