//! What the owner of a session knows beyond the log: the work that it has in flight.

use std::{collections::BTreeMap, mem, sync::Arc};

use abide_schema::{CallState, PartIndex, Seq, Timestamp};

use crate::{
    AgentSpec, Environment, ModelSpec, State, context::summary::Summarizer,
    rules::response::ResponseEnd,
};

/// One stretch in which one runtime drives a session.
///
/// It is never stored, and recovery needs none of it. [`assert_invariants`](Self::assert_invariants)
/// says how it must agree with the state.
#[derive(Debug, Clone, Default)]
pub(crate) struct Run {
    /// The agent of the last environment. A run that only settles an interrupt has an empty one.
    pub(crate) agent: Arc<AgentSpec>,
    /// The revision of the profile for which that agent was chosen.
    pub(crate) revision: Seq,
    /// Which of the agent's models its last request went to.
    pub(crate) model_position: usize,
    pub(crate) mode: Mode,
    pub(crate) environment: Preparation,
    pub(crate) stream: Stream,
    /// Present while the stream is for a compaction, and not for a step.
    pub(crate) summarizer: Option<Summarizer>,
    /// The calls that this run has started and that have not returned.
    pub(crate) calls: BTreeMap<PartIndex, Execution>,
    /// The calls about which it has asked the guards, and has no verdict yet.
    pub(crate) guards: BTreeMap<PartIndex, Execution>,
    /// The end of a short wait, for which the run keeps its claim.
    pub(crate) wake_at: Option<Timestamp>,
    /// The end of a wait that has lasted its full length, whatever the clock now says.
    pub(crate) waited_until: Option<Timestamp>,
    /// Since when the oldest work that lacks a run slot has waited, if there is any.
    pub(crate) backlog_since: Option<Timestamp>,
}

/// How close a run is to handing over. It only moves down this list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    #[default]
    Working,
    /// It starts nothing new, and lets what is in flight finish.
    Draining,
    /// It cancels what is in flight.
    Aborting,
}

/// Whether the run has the environment that its next request needs.
#[derive(Debug, Clone, Default)]
pub(crate) enum Preparation {
    #[default]
    Needed,
    /// The runner has been asked for it.
    Requested,
    Ready(Environment),
}

/// The provider's response stream.
#[derive(Debug, Clone, Default)]
pub(crate) enum Stream {
    #[default]
    None,
    Open(Execution),
    /// It has ended, and the log does not say so yet.
    Ended(ResponseEnd),
}

/// Whether a stream or a call in flight has been told to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Execution {
    Running,
    Cancelled,
}

impl Run {
    pub(crate) fn model(&self) -> &ModelSpec {
        self.agent.models().nth(self.model_position).unwrap_or(&self.agent.model)
    }

    pub(crate) fn is_working(&self) -> bool {
        self.mode == Mode::Working
    }

    pub(crate) fn wind_down(&mut self, mode: Mode) {
        self.mode = self.mode.max(mode);
    }

    pub(crate) fn has_work_in_flight(&self) -> bool {
        matches!(self.stream, Stream::Open(_)) || !self.calls.is_empty() || !self.guards.is_empty()
    }

    /// Whether a call's result can wait for the end of the response. It can if a crash would only
    /// have the call run again, and no other call is waiting for its turn.
    pub(crate) fn may_hold_result(&self, state: &State, part: PartIndex) -> bool {
        let Some(step) = &state.step else { return false };
        matches!(self.stream, Stream::Open(Execution::Running))
            && step.accepted.get(&part).is_some_and(|call| call.repeatable)
            && step.unsettled().all(|(other, _)| self.calls.contains_key(&other))
    }

    /// Marks all that is in flight as cancelled. Returns whether any of it was still running.
    pub(crate) fn cancel(&mut self) -> bool {
        let stream = match &mut self.stream {
            Stream::Open(execution) => Some(execution),
            Stream::None | Stream::Ended(_) => None,
        };
        let mut was_running = false;
        for execution in self.calls.values_mut().chain(self.guards.values_mut()).chain(stream) {
            was_running |= mem::replace(execution, Execution::Cancelled) == Execution::Running;
        }
        was_running
    }

    /// How the stream ended, if it has. The caller must record that.
    pub(crate) fn take_response_end(&mut self) -> Option<ResponseEnd> {
        match mem::take(&mut self.stream) {
            Stream::Ended(end) => Some(end),
            other => {
                self.stream = other;
                None
            }
        }
    }

    pub(crate) fn prepare(&mut self, environment: &Environment) {
        self.agent = environment.agent.clone();
        self.revision = environment.revision;
        self.environment = Preparation::Ready(environment.clone());
    }

    /// The environment, if it is ready and was chosen for this revision of the profile.
    pub(crate) fn current_environment(&self, revision: Seq) -> Option<Environment> {
        match &self.environment {
            Preparation::Ready(ready) if ready.revision == revision => Some(ready.clone()),
            _ => None,
        }
    }

    /// A request, a call or a wait may change what the context sources say, so they must be read
    /// again. An agent without sources has nothing to read, and keeps its environment.
    pub(crate) fn expire_readings(&mut self) {
        if matches!(&self.environment, Preparation::Ready(ready) if !ready.readings.is_empty()) {
            self.environment = Preparation::Needed;
        }
    }

    /// Whether the log shows the work that this run has in flight. It stops doing so only if another
    /// owner has taken the session over.
    pub(crate) fn agrees_with(&self, state: &State) -> bool {
        let is_running = |part: &PartIndex| {
            // A callback can come before its tool has returned.
            state.open_call(*part).is_some_and(|call| call.state == CallState::Running)
                || state.was_called_back(*part)
        };
        self.calls.keys().all(is_running)
            && (self.summarizer.is_none() || state.compaction.open.is_some())
    }

    /// What must hold between any two signals. Only debug builds check it.
    pub(crate) fn assert_invariants(&self, state: &State) {
        debug_assert!(self.agrees_with(state), "the log does not show the work in flight");
        debug_assert!(
            self.summarizer.is_none() || self.calls.is_empty(),
            "a call runs during a compaction"
        );
        debug_assert!(
            self.wake_at.is_none() || !self.has_work_in_flight(),
            "the run waits for a timer while it has work in flight"
        );
    }
}
