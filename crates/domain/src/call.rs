//! A local tool call, from its acceptance to its result. It starts only behind an event.

use std::time::Duration;

use abide_schema::{
    Call, CallState, EffectClass, Failure, FailureKind, PartIndex, Permission, Question, RequestId,
    Timestamp, ToolSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Decision, Effect, EventBody as E, Invocation, State, ToolEnd, limits, permission,
    ports::ToolError,
    run::Run,
    text::{clip, headline, is_shallow, parse_arguments},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PROGRESS_REPORTS: u32 = 1000;
const PROGRESS_CHARACTERS: usize = 200;
const MAX_QUESTIONS: usize = 32;
const MAX_PANIC_BYTES: usize = 2000;
const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: it was cut off while running, \
                               and may or may not have taken effect. Check before repeating it.";

/// What the log knows of a call that the model does not see.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ticket {
    key: String,
    pub(crate) repeatable: bool,
    pub(crate) approved: bool,
    /// A crash cut off a run of it, which may have taken effect.
    cut_off: bool,
    /// A person has said no, in these words for the model.
    pub(crate) refusal: Option<String>,
    pub(crate) answers: Vec<(Question, String)>,
    reports: u32,
    reported_at: Option<Timestamp>,
}

/// What stands between a valid call and its start.
enum Gate {
    Open,
    Approval,
    /// It must wait for a free slot, or for the next owner.
    Later,
}

/// A call that may run, now or later.
struct Cleared {
    gate: Gate,
    input: Value,
    repeatable: bool,
}

impl Decision {
    /// The call's arguments are whole.
    pub(crate) fn accept_call(&mut self, run: &mut Run, part: PartIndex) {
        let Some(call) = self.state.step.as_ref().and_then(|step| step.call(part)) else { return };
        if call.hosted {
            let key = String::new();
            return self.emit(E::ToolCalled { part, key, deferred: false, repeatable: false });
        }
        match self.vet(run, part, call) {
            Err(error) => self.emit(E::ToolFailed { part, error, opaque: None }),
            Ok(Cleared { gate, input, repeatable }) => {
                let key = format!("{:032x}", self.unique_bits());
                let deferred = !matches!(gate, Gate::Open);
                self.emit(E::ToolCalled { part, key, deferred, repeatable });
                if !deferred {
                    self.invoke(run, part, input);
                }
            }
        }
    }

    /// A deferred call is vetted again, so it never starts on a rule that no longer holds.
    pub(crate) fn start_deferred_calls(&mut self, run: &mut Run) {
        for part in self.state.calls_where(|call| call.state == CallState::Deferred) {
            let call = self.state.step.as_ref().and_then(|step| step.call(part));
            let Some(call) = call.filter(|_| self.state.request_of(part).is_none()) else {
                continue;
            };
            match self.vet(run, part, call) {
                Err(error) => self.give_up_call(part, error),
                Ok(Cleared { gate: Gate::Later, .. }) => {}
                Ok(Cleared { gate: Gate::Approval, .. }) => {
                    let id = RequestId::from_bits(self.unique_bits());
                    self.emit(E::PermissionRequested { id, part });
                }
                Ok(Cleared { gate: Gate::Open, input, .. }) => {
                    self.emit(E::ToolStarted { part });
                    self.invoke(run, part, input);
                }
            }
        }
    }

    fn vet(&self, run: &Run, part: PartIndex, call: &Call) -> Result<Cleared, Failure> {
        let ticket = self.state.ticket(part);
        if let Some(refusal) = ticket.and_then(|ticket| ticket.refusal.as_ref()) {
            return Err(Failure::new(FailureKind::Denied, refusal));
        }
        if self.state.step.as_ref().is_some_and(|step| step.last) {
            let message =
                "The call was not run: this step was the last allowed, and may use no tool.";
            return Err(Failure::new(FailureKind::StepLimit, message));
        }
        let (spec, input) = resolve(&run.agent.tools, call)?;
        let directory = self.state.profile.setup.directory.as_deref();
        let approved =
            ticket.is_some_and(|ticket| ticket.approved) || self.state.grants.contains(&call.name);
        let gate = match permission::judge(&run.agent.rules, spec, &input, directory) {
            Permission::Deny => {
                let message =
                    format!("The call was not run: a rule forbids this use of `{}`.", spec.name);
                return Err(Failure::new(FailureKind::Denied, message));
            }
            Permission::Ask if !approved => Gate::Approval,
            _ if self.may_start(run, spec) => Gate::Open,
            _ => Gate::Later,
        };
        Ok(Cleared { gate, input, repeatable: spec.effect == EffectClass::Repeatable })
    }

    fn may_start(&self, run: &Run, spec: &ToolSpec) -> bool {
        let calls = run.running.iter().filter_map(|part| self.state.step.as_ref()?.call(*part));
        let siblings = calls.filter(|call| call.name == spec.name).count();
        !run.draining
            && !self.state.stopping
            && run.running.len() < self.policy.max_parallel_tools.max(1)
            && spec.concurrency.is_none_or(|limit| siblings < limit.max(1))
    }

    fn invoke(&mut self, run: &mut Run, part: PartIndex, input: Value) {
        let call = self.state.step.as_ref().and_then(|step| step.call(part));
        if let (Some(call), Some(ticket)) = (call, self.state.ticket(part)) {
            let name = call.name.clone();
            let key = ticket.key.clone();
            let answers = ticket.answers.clone();
            run.running.insert(part);
            run.fresh = None;
            self.effects.push(Effect::StartTool(Invocation { part, name, input, key, answers }));
        }
    }

    pub(crate) fn report_progress(&mut self, run: &Run, part: PartIndex, text: &str) {
        let due = self.state.ticket(part).is_some_and(|ticket| {
            ticket.reports < MAX_PROGRESS_REPORTS
                && ticket.reported_at.is_none_or(|at| self.now.time.since(at) >= PROGRESS_INTERVAL)
        });
        if due && run.running.contains(&part) {
            self.emit(E::ToolProgress { part, text: headline(text, PROGRESS_CHARACTERS) });
        }
    }

    pub(crate) fn end_call(&mut self, run: &mut Run, part: PartIndex, end: &ToolEnd) {
        if !run.running.remove(&part) {
            return;
        }
        let (kind, message) = match end.clone() {
            ToolEnd::Returned(Ok(mut output)) => {
                if let Some(todos) = output.todos.take() {
                    self.emit(E::TodoUpdated { todos });
                }
                return self.emit(E::ToolSuccess { part, output, opaque: None });
            }
            ToolEnd::Returned(Err(ToolError::Ask(question))) => {
                let asked = self.state.ticket(part).map_or(0, |ticket| ticket.answers.len());
                let fault = match limits::check_question(&question) {
                    Err(cause) => format!("The tool's question cannot be asked: {cause}."),
                    Ok(()) if asked >= MAX_QUESTIONS => {
                        format!("The tool asked more than {MAX_QUESTIONS} questions.")
                    }
                    Ok(()) => {
                        let id = RequestId::from_bits(self.unique_bits());
                        return self.emit(E::QuestionAsked { id, part: Some(part), question });
                    }
                };
                (FailureKind::Tool, fault)
            }
            // A shutdown cut it off, which is for recovery to settle as it would a crash.
            _ if run.cancelled && !self.state.stopping => return,
            ToolEnd::Returned(Err(ToolError::InvalidInput(cause))) => {
                (FailureKind::InvalidCall, format!("The arguments are not valid: {cause}"))
            }
            ToolEnd::Returned(Err(ToolError::Failed(said))) if run.cancelled => {
                (FailureKind::Interrupted, format!("The user interrupted the call.\n{said}"))
            }
            ToolEnd::Returned(Err(ToolError::Failed(said))) => (FailureKind::Tool, said),
            ToolEnd::TimedOut(said) => {
                let said = said.unwrap_or_else(|| UNKNOWN_OUTCOME.into());
                (FailureKind::Timeout, format!("The call ran past its time limit.\n{said}"))
            }
            ToolEnd::Panicked(said) => {
                (FailureKind::Tool, format!("The tool panicked: {}", clip(&said, MAX_PANIC_BYTES)))
            }
            ToolEnd::Dropped => (FailureKind::UnknownOutcome, UNKNOWN_OUTCOME.into()),
        };
        self.emit(E::ToolFailed { part, error: Failure::new(kind, message), opaque: None });
    }

    /// Fails the unsettled calls that are `doomed`, and tells the model whether each had started.
    pub(crate) fn fail_calls(&mut self, doomed: impl Fn(&Call) -> bool, cause: &Failure) {
        for part in self.state.calls_where(doomed) {
            let error = match self.state.step.as_ref().and_then(|step| step.call(part)) {
                Some(Call { hosted: true, .. }) | None => cause.clone(),
                Some(Call { state: CallState::Running, .. }) => unknown_outcome(),
                Some(_) => Failure::new(cause.kind, format!("The call was not run. {cause}")),
            };
            self.give_up_call(part, error);
        }
    }

    /// A call that waits to be run again is not one that was never run.
    fn give_up_call(&mut self, part: PartIndex, error: Failure) {
        let cut_off = self.state.ticket(part).is_some_and(|ticket| ticket.cut_off);
        let error = if cut_off { unknown_outcome() } else { error };
        self.emit(E::ToolFailed { part, error, opaque: None });
    }
}

fn unknown_outcome() -> Failure {
    Failure::new(FailureKind::UnknownOutcome, UNKNOWN_OUTCOME)
}

/// The tool and the arguments of a call, or what the model must mend.
fn resolve<'a>(tools: &'a [ToolSpec], call: &Call) -> Result<(&'a ToolSpec, Value), Failure> {
    let invalid = |message: String| Failure::new(FailureKind::InvalidCall, message);
    let spec = tools.iter().find(|tool| tool.name == call.name).ok_or_else(|| {
        let known: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
        let name = headline(&call.name, 64);
        invalid(format!("There is no tool `{name}`. The tools are: {}.", known.join(", ")))
    })?;
    match parse_arguments(&call.arguments).map(Value::Object) {
        Ok(input) if is_shallow(&input) => Ok((spec, input)),
        Ok(_) => Err(invalid("The arguments are nested too deeply.".into())),
        Err(error) => {
            let cause = clip(&error.to_string(), 400);
            Err(invalid(format!("The arguments are not a JSON object: {cause}.")))
        }
    }
}

impl State {
    /// The unsettled calls of the open step that are `wanted`.
    pub(crate) fn calls_where(&self, wanted: impl Fn(&Call) -> bool) -> Vec<PartIndex> {
        let calls = self.step.iter().flat_map(|step| step.unsettled());
        calls.filter_map(|(part, call)| wanted(call).then_some(part)).collect()
    }

    pub(crate) fn ticket(&self, part: PartIndex) -> Option<&Ticket> {
        self.step.as_ref()?.tickets.get(&part)
    }

    pub(crate) fn ticket_mut(&mut self, part: PartIndex) -> Option<&mut Ticket> {
        self.step.as_mut()?.tickets.get_mut(&part)
    }

    pub(crate) fn on_called(&mut self, part: PartIndex, key: &str, repeatable: bool) {
        if let Some(step) = &mut self.step
            && step.call(part).is_some_and(|call| !call.hosted)
        {
            step.tickets.insert(part, Ticket { key: key.into(), repeatable, ..Ticket::default() });
        }
    }

    pub(crate) fn on_rerun_planned(&mut self, parts: &[PartIndex]) {
        for part in parts {
            if let Some(ticket) = self.ticket_mut(*part) {
                ticket.cut_off = true;
            }
        }
    }

    pub(crate) fn on_progress(&mut self, part: PartIndex, time: Timestamp) {
        if let Some(ticket) = self.ticket_mut(part) {
            ticket.reports = ticket.reports.saturating_add(1);
            ticket.reported_at = Some(time);
        }
    }
}
