//! A tool call, from its acceptance to its result. It starts only after an event says so.

use std::time::Duration;

use abide_schema::{
    Call, CallStage, CallState, EffectClass, Failure, FailureKind, PartIndex, Question, RequestId,
    ResolvedBy, Timestamp, ToolSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Decision, Effect, Event, EventBody as E, GuardVerdict, Invocation, State, ToolEnd,
    machine::run::{Execution, Run, Stream},
    ports::ToolError,
    rules::{
        arguments, child::Child, guard, limits, permission::Judgement, suspension, worker::Offer,
    },
    text::{clip, headline, is_shallow, parse_arguments},
};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const MAX_PROGRESS_REPORTS: u32 = 1000;
const PROGRESS_CHARACTERS: usize = 200;
const MAX_QUESTIONS: usize = 32;
/// How often a call is cut off before it is no longer run again without a crash in between.
const MAX_CUT_OFFS: u32 = 2;
const MAX_PANIC_BYTES: usize = 2000;
const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: it was cut off while running, \
                               and may or may not have taken effect. Check before repeating it.";

/// What the log knows of an accepted local call, beyond what the model sees.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallRecord {
    /// The idempotency key, which is the same each time that the call runs.
    pub(crate) key: String,
    /// Whether its tool was repeatable when it was called.
    pub(crate) repeatable: bool,
    /// Whether its tool took callbacks when it was called.
    pub(crate) defers: bool,
    /// Whether its tool ran in workers when it was called.
    pub(crate) remote: bool,
    pub(crate) offer: Option<Offer>,
    pub(crate) verdict: Option<GuardVerdict>,
    pub(crate) resolved_by: Option<ResolvedBy>,
    pub(crate) child: Option<Child>,
    pub(crate) consent: Consent,
    /// How many earlier runs of it were cut off, and may have taken effect.
    pub(crate) cut_offs: u32,
    /// The questions that it has asked, with their answers.
    pub(crate) answers: Vec<(Question, String)>,
    reports: u32,
    reported_at: Option<Timestamp>,
}

/// What a person has said about a call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Consent {
    #[default]
    NotGiven,
    Approved,
    /// With the text that the model is to read.
    Refused(String),
}

/// What comes next for a valid call.
#[derive(PartialEq, Eq)]
enum NextStep {
    Start,
    Offer {
        queue: String,
        stage: CallStage,
    },
    AskForApproval,
    /// It must wait for other calls to end, or for the next run.
    Wait,
}

/// A call that is valid, and that no rule, guard or person forbids.
struct CheckedCall<'a> {
    next: NextStep,
    spec: &'a ToolSpec,
    input: Value,
    /// Whether `input` differs from what the model wrote.
    is_mended: bool,
}

impl Decision {
    /// Accepts or refuses a call whose arguments are complete, and starts it if it can start.
    pub(crate) fn accept_call(&mut self, run: &mut Run, part: PartIndex, call: &Call) {
        if call.hosted {
            return self.emit(E::called_elsewhere(part));
        }
        match self.check_call(run, call, None) {
            Err(error) => self.emit(E::ToolFailed { part, error, opaque: None, by: None }),
            Ok(CheckedCall { next, spec, input, is_mended }) => {
                let key = format!("{:032x}", self.unique_bits());
                self.emit(E::ToolCalled {
                    part,
                    key: key.clone(),
                    deferred: next != NextStep::Start,
                    repeatable: spec.effect == EffectClass::Repeatable,
                    defers: spec.defers.is_some(),
                    remote: spec.remote.is_some(),
                    mended: is_mended.then(|| input.to_string()),
                });
                if next == NextStep::Start {
                    let name = spec.name.clone();
                    self.invoke(run, Invocation { part, name, input, key, answers: Vec::new() });
                }
            }
        }
    }

    /// A deferred call is checked again, so it never starts on a rule that no longer holds.
    pub(crate) fn start_deferred_calls(&mut self, run: &mut Run) {
        for part in self.state.calls_where(|call| call.state == CallState::Deferred) {
            if self.state.request_of(part).is_none()
                && let Some(call) = self.state.open_call(part)
                && let Some(record) = self.state.call_record(part)
            {
                match self.check_call(run, call, Some(record)) {
                    Err(error) => self.fail_call(part, error),
                    Ok(CheckedCall { next: NextStep::Wait, .. }) => {}
                    Ok(CheckedCall { next: NextStep::AskForApproval, spec, .. }) => {
                        let id = RequestId::from_bits(self.unique_bits());
                        let expires_at = self.expiry(Some(spec));
                        self.emit(E::PermissionRequested { id, part, expires_at });
                    }
                    Ok(CheckedCall { next: NextStep::Offer { queue, stage }, spec, .. }) => {
                        self.offer(part, queue, stage, spec.timeout);
                    }
                    Ok(CheckedCall { next: NextStep::Start, spec, input, .. }) => {
                        let CallRecord { key, answers, .. } = record.clone();
                        let name = spec.name.clone();
                        self.emit(E::ToolStarted { part });
                        self.invoke(run, Invocation { part, name, input, key, answers });
                    }
                }
            }
        }
    }

    /// `record` is absent for a call that has yet to be accepted.
    fn check_call<'a>(
        &self,
        run: &'a Run,
        call: &Call,
        record: Option<&CallRecord>,
    ) -> Result<CheckedCall<'a>, Failure> {
        let consent = record.map(|record| &record.consent);
        let verdict = record.and_then(|record| record.verdict.as_ref());
        if let Some(Consent::Refused(text)) = consent {
            return Err(Failure::new(FailureKind::Denied, text));
        }
        if let Some(denial) = verdict.and_then(GuardVerdict::denial) {
            return Err(denial);
        }
        if self.state.step.as_ref().is_some_and(|step| step.last) {
            let message =
                "The call was not run: this step was the last allowed, and may use no tool.";
            return Err(Failure::new(FailureKind::StepLimit, message));
        }
        let (spec, mut input) = resolve(&run.agent.tools, call)?;
        if record.is_some_and(|record| record.remote != spec.remote.is_some()) {
            return Err(guard::denied("its tool has been replaced by another of the same name."));
        }
        let is_mended = arguments::mend_arguments(spec, &mut input);
        if !is_shallow(&input) {
            return Err(invalid("The arguments are nested too deeply.".into()));
        }
        let directory = self.state.profile.setup.directory.as_deref();
        let needs_approval = match run.agent.judge(spec, &input, directory) {
            Judgement::Deny => {
                return Err(guard::denied(&format!("a rule forbids this use of `{}`.", spec.name)));
            }
            // A grant for the session never covers what a rule denies, and this may be that.
            Judgement::MayBeDenied => true,
            _ if verdict.is_some_and(GuardVerdict::asks) => true,
            Judgement::Ask => !self.state.grants.contains(&call.name),
            Judgement::Allow => false,
        };
        let next = match &spec.remote {
            Some(remote) if remote.guarded && verdict.is_none() => {
                NextStep::Offer { queue: remote.queue.clone(), stage: CallStage::Guard }
            }
            _ if needs_approval && consent != Some(&Consent::Approved) => NextStep::AskForApproval,
            Some(remote) => NextStep::Offer { queue: remote.queue.clone(), stage: CallStage::Run },
            None if self.may_start(run, spec) => NextStep::Start,
            None => NextStep::Wait,
        };
        // A call that runs here unasked is checked by its tool, which may take more than its schema says.
        if !matches!(next, NextStep::Start | NextStep::Wait) {
            arguments::check_arguments(spec, &input).map_err(invalid)?;
        }
        Ok(CheckedCall { next, spec, input, is_mended })
    }

    fn may_start(&self, run: &Run, spec: &ToolSpec) -> bool {
        let running = run.calls.keys().filter_map(|part| self.state.open_call(*part));
        let of_this_tool = running.filter(|call| call.name == spec.name).count();
        run.is_working()
            && !self.state.stopping
            && !(spec.delegates && matches!(run.stream, Stream::Open(_)))
            && run.calls.len() < self.policy.max_parallel_tools.max(1)
            && spec.concurrency.is_none_or(|limit| of_this_tool < limit.max(1))
    }

    fn invoke(&mut self, run: &mut Run, invocation: Invocation) {
        let earlier = run.calls.insert(invocation.part, Execution::Running);
        debug_assert!(earlier.is_none(), "a call is started while it is running");
        run.expire_readings();
        self.effects.push(Effect::StartTool(invocation));
    }

    pub(crate) fn report_progress(&mut self, run: &Run, part: PartIndex, text: &str) {
        if run.calls.contains_key(&part) {
            self.record_progress(part, text);
        }
    }

    pub(crate) fn record_progress(&mut self, part: PartIndex, text: &str) {
        let due = self.state.call_record(part).is_some_and(|record| {
            record.reports < MAX_PROGRESS_REPORTS
                && record.reported_at.is_none_or(|at| self.now.time.since(at) >= PROGRESS_INTERVAL)
        });
        if due {
            self.emit(E::ToolProgress { part, text: headline(text, PROGRESS_CHARACTERS) });
        }
    }

    pub(crate) fn end_call(&mut self, run: &mut Run, part: PartIndex, end: &ToolEnd) {
        let Some(execution) = run.calls.remove(&part) else { return };
        if self.state.was_called_back(part) {
            return;
        }
        let cancelled = execution == Execution::Cancelled;
        let (kind, message) = match end.clone() {
            ToolEnd::Returned(Ok(mut output)) => {
                if let Some(todos) = output.todos.take() {
                    self.emit(E::TodoUpdated { todos });
                }
                return self.emit(E::ToolSuccess { part, output, opaque: None, by: None });
            }
            ToolEnd::Returned(Err(ToolError::Ask(question))) => {
                let asked = self.state.call_record(part).map_or(0, |record| record.answers.len());
                let fault = match limits::check_question(&question) {
                    Err(cause) => format!("The tool's question cannot be asked: {cause}."),
                    Ok(()) if asked >= MAX_QUESTIONS => {
                        format!("The tool asked more than {MAX_QUESTIONS} questions.")
                    }
                    Ok(()) => {
                        let id = RequestId::from_bits(self.unique_bits());
                        let expires_at = self.expiry(self.tool_of(run, part));
                        return self.emit(E::QuestionAsked {
                            id,
                            part: Some(part),
                            question,
                            expires_at,
                        });
                    }
                };
                (FailureKind::Tool, fault)
            }
            ToolEnd::Returned(Err(ToolError::Suspend(suspension))) => {
                match self.suspend_call(run, part, &suspension) {
                    Ok(()) => return,
                    Err(refusal) => (refusal.kind, refusal.message),
                }
            }
            // A shutdown cancelled it. Recovery will treat it as it does a call that a crash cut off.
            _ if cancelled && !self.state.stopping => return,
            ToolEnd::Returned(Err(ToolError::UnknownOutcome(cause))) => {
                let has_tries =
                    self.state.call_record(part).is_some_and(|it| it.cut_offs < MAX_CUT_OFFS);
                if has_tries && !cancelled && self.is_repeatable(run, part) {
                    return self.emit(E::ToolRetried { part, cause });
                }
                if !cancelled && self.await_possible_callback(run, part) {
                    return;
                }
                (FailureKind::UnknownOutcome, format!("{UNKNOWN_OUTCOME}\n{cause}"))
            }
            ToolEnd::Returned(Err(ToolError::InvalidInput(cause))) => {
                (FailureKind::InvalidCall, format!("The arguments are not valid: {cause}"))
            }
            ToolEnd::Returned(Err(ToolError::Failed(said))) if cancelled => {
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
        self.emit(E::ToolFailed {
            part,
            error: Failure::new(kind, message),
            opaque: None,
            by: None,
        });
    }

    pub(crate) fn tool_of<'a>(&self, run: &'a Run, part: PartIndex) -> Option<&'a ToolSpec> {
        run.agent.tool(&self.state.open_call(part)?.name)
    }

    /// Fails the unsettled calls that `select` picks, and tells the model whether each had started.
    pub(crate) fn fail_calls(&mut self, select: impl Fn(&Call) -> bool, cause: &Failure) {
        for part in self.state.calls_where(select) {
            let error = match self.state.open_call(part) {
                Some(Call { hosted: true, .. }) | None => cause.clone(),
                Some(Call { state: CallState::Running, .. }) => unknown_outcome(),
                Some(Call { state: CallState::Suspended { on }, .. }) => {
                    suspension::cut_short(on, cause)
                }
                Some(_) => Failure::new(cause.kind, format!("The call was not run. {cause}")),
            };
            self.fail_call(part, error);
        }
    }

    fn fail_call(&mut self, part: PartIndex, error: Failure) {
        let error = self.state.unless_cut_off(part, error);
        self.emit(E::ToolFailed { part, error, opaque: None, by: None });
    }
}

pub(crate) fn unknown_outcome() -> Failure {
    Failure::new(FailureKind::UnknownOutcome, UNKNOWN_OUTCOME)
}

fn invalid(message: String) -> Failure {
    Failure::new(FailureKind::InvalidCall, message)
}

/// The tool and the arguments of a call, or what the model must correct.
fn resolve<'a>(tools: &'a [ToolSpec], call: &Call) -> Result<(&'a ToolSpec, Value), Failure> {
    let spec = tools.iter().find(|tool| tool.name == call.name).ok_or_else(|| {
        let known: Vec<&str> = tools.iter().map(|tool| tool.name.as_str()).collect();
        let name = headline(&call.name, 64);
        invalid(format!("There is no tool `{name}`. The tools are: {}.", known.join(", ")))
    })?;
    match parse_arguments(&call.arguments).map(Value::Object) {
        Ok(input) => Ok((spec, input)),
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

    /// The call at this position in the open step.
    pub(crate) fn open_call(&self, part: PartIndex) -> Option<&Call> {
        self.step.as_ref()?.call(part)
    }

    pub(crate) fn call_record(&self, part: PartIndex) -> Option<&CallRecord> {
        self.step.as_ref()?.accepted.get(&part)
    }

    pub(crate) fn call_record_mut(&mut self, part: PartIndex) -> Option<&mut CallRecord> {
        self.step.as_mut()?.accepted.get_mut(&part)
    }

    /// If an earlier run of the call was cut off, the model must not hear that it never ran.
    pub(crate) fn unless_cut_off(&self, part: PartIndex, error: Failure) -> Failure {
        let cut_off = self.call_record(part).is_some_and(|record| record.cut_offs > 0);
        if cut_off { unknown_outcome() } else { error }
    }

    pub(crate) fn on_called(&mut self, event: &Event) {
        if let E::ToolCalled { part, ref key, repeatable, defers, remote, .. } = event.body
            && let Some(step) = &mut self.step
            && step.call(part).is_some_and(|call| !call.hosted)
        {
            let key = key.clone();
            let record = CallRecord { key, repeatable, defers, remote, ..CallRecord::default() };
            step.accepted.insert(part, record);
        }
    }

    pub(crate) fn on_cut_off<'a>(&mut self, parts: impl IntoIterator<Item = &'a PartIndex>) {
        for part in parts {
            if let Some(record) = self.call_record_mut(*part) {
                record.cut_offs = record.cut_offs.saturating_add(1);
            }
        }
    }

    pub(crate) fn on_progress(&mut self, part: PartIndex, time: Timestamp) {
        if let Some(record) = self.call_record_mut(part) {
            record.reports = record.reports.saturating_add(1);
            record.reported_at = Some(time);
        }
    }
}

#[cfg(test)]
mod tests;
