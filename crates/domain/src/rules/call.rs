//! A tool call, from its acceptance to its start. It starts only after an event says so.

use abide_schema::{
    Call, CallStage, CallState, EffectClass, Failure, FailureKind, PartIndex, Question, RequestId,
    ResolvedBy, Timestamp, ToolSpec,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Decision, Effect, Event, EventBody as E, Invocation, State,
    machine::run::{Execution, Run, Stream},
    rules::{
        arguments,
        child::Child,
        guard::{self, Verdicts},
        permission::Judgement,
        suspension,
        worker::Offer,
    },
    text::{clip, headline, is_shallow, parse_arguments},
};

pub(super) const UNKNOWN_OUTCOME: &str = "The outcome of this call is unknown: it was cut off while running, \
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
    /// Whether guards rewrote its tool's results when it was called.
    pub(crate) result_guarded: bool,
    pub(crate) verdicts: Verdicts,
    pub(crate) resolved_by: Option<ResolvedBy>,
    pub(crate) child: Option<Child>,
    pub(crate) consent: Consent,
    /// Why its tool has asked for a person's approval, if it has.
    pub(crate) escalation: Option<String>,
    /// How many earlier runs of it were cut off, and may have taken effect.
    pub(crate) cut_offs: u32,
    /// The questions that it has asked, with their answers.
    pub(crate) answers: Vec<(Question, String)>,
    pub(super) reports: u32,
    pub(super) reported_at: Option<Timestamp>,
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
    AskGuards,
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
                    result_guarded: run.agent.guarded.has_after(&spec.name),
                    mended: is_mended.then(|| input.to_string()),
                });
                if next == NextStep::Start {
                    let name = spec.name.clone();
                    self.invoke(run, Invocation::new(part, name, input, key));
                }
            }
        }
    }

    /// A deferred call is checked again, so it never starts on a rule that no longer holds.
    pub(crate) fn start_deferred_calls(&mut self, run: &mut Run) {
        for part in self.state.calls_where(|call| call.state == CallState::Deferred) {
            if self.state.request_of(part).is_none()
                && !run.guards.contains_key(&part)
                && let Some(call) = self.state.open_call(part)
                && let Some(record) = self.state.call_record(part)
            {
                match self.check_call(run, call, Some(record)) {
                    Err(error) => self.fail_call(part, error),
                    Ok(CheckedCall { next: NextStep::Wait, .. }) => {}
                    Ok(CheckedCall { next: NextStep::AskForApproval, spec, .. }) => {
                        let id = RequestId::from_bits(self.unique_bits());
                        let expires_at = self.expiry(Some(spec));
                        let once =
                            record.escalation.is_some() || run.agent.approves_each_call(&spec.name);
                        self.emit(E::PermissionRequested { id, part, expires_at, once });
                    }
                    Ok(CheckedCall { next: NextStep::AskGuards, spec, input, .. }) => {
                        let (name, key) = (spec.name.clone(), record.key.clone());
                        self.ask_guards(run, Invocation::new(part, name, input, key));
                    }
                    Ok(CheckedCall { next: NextStep::Offer { queue, stage }, spec, .. }) => {
                        self.offer(part, queue, stage, spec.timeout);
                    }
                    Ok(CheckedCall { next: NextStep::Start, spec, input, .. }) => {
                        let CallRecord { key, answers, escalation: approved_reason, .. } =
                            record.clone();
                        let name = spec.name.clone();
                        self.emit(E::ToolStarted { part });
                        self.invoke(
                            run,
                            Invocation { part, name, input, key, answers, approved_reason },
                        );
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
        let verdicts = record.map_or(&Verdicts::NONE, |record| &record.verdicts);
        if let Some(Consent::Refused(text)) = consent {
            return Err(Failure::new(FailureKind::Denied, text));
        }
        if let Some(denial) = verdicts.denial() {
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
            _ if verdicts.asking().is_some() => true,
            _ if record.is_some_and(|record| record.escalation.is_some()) => true,
            Judgement::Ask => {
                run.agent.approves_each_call(&call.name) || !self.state.grants.contains(&call.name)
            }
            Judgement::Allow => false,
        };
        let needs_verdict = verdicts.own.is_none() && run.agent.guarded.has_before(&spec.name);
        let next = match &spec.remote {
            _ if needs_verdict && self.may_ask_guards(run) => NextStep::AskGuards,
            _ if needs_verdict => NextStep::Wait,
            Some(remote) if remote.guarded && verdicts.workers.is_none() => {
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
        self.step.as_ref()?.accepted.get(&part).map(AsRef::as_ref)
    }

    pub(crate) fn call_record_mut(&mut self, part: PartIndex) -> Option<&mut CallRecord> {
        self.step.as_mut()?.accepted.get_mut(&part).map(AsMut::as_mut)
    }

    /// If an earlier run of the call was cut off, the model must not hear that it never ran.
    pub(crate) fn unless_cut_off(&self, part: PartIndex, error: Failure) -> Failure {
        let cut_off = self.call_record(part).is_some_and(|record| record.cut_offs > 0);
        if cut_off { unknown_outcome() } else { error }
    }

    pub(crate) fn on_called(&mut self, event: &Event) {
        if let E::ToolCalled { part, ref key, repeatable, defers, remote, result_guarded, .. } =
            event.body
            && let Some(step) = &mut self.step
            && step.call(part).is_some_and(|call| !call.hosted)
        {
            let key = key.clone();
            let record = CallRecord {
                key,
                repeatable,
                defers,
                remote,
                result_guarded,
                ..CallRecord::default()
            };
            step.accepted.insert(part, Box::new(record));
        }
    }

    pub(crate) fn on_cut_off<'a>(&mut self, parts: impl IntoIterator<Item = &'a PartIndex>) {
        for part in parts {
            if let Some(record) = self.call_record_mut(*part) {
                record.cut_offs = record.cut_offs.saturating_add(1);
            }
        }
    }
}

#[cfg(test)]
mod tests;
