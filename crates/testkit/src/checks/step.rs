//! What must be true of the calls of one step.

use std::collections::BTreeMap;

use abide_domain::EventBody as E;
use abide_schema::{
    Answer, CallStage, FailureKind, Finish, PartIndex, Permission, RequestId, ResolvedBy,
    SessionId, Timestamp, Wait,
};

use super::{
    Promise::{Effects, Settlement, Waits},
    Violation,
};

#[derive(Debug, Clone, Default)]
pub(super) struct StepChecker {
    calls: BTreeMap<PartIndex, Call>,
    /// Whether its response is whole.
    paused: bool,
}

#[derive(Debug, Clone, Default)]
struct Call {
    stage: Stage,
    hosted: bool,
    key: String,
    repeatable: bool,
    /// The request to which a person has not said yes.
    barred_by: Option<RequestId>,
    /// Whether that request was denied, or has expired.
    refused: bool,
    defers: bool,
    remote: bool,
    /// What its guards have said.
    verdicts: Vec<Permission>,
    /// Whether a person has said yes.
    approved: bool,
    has_started: bool,
    wait: Option<Wait>,
    /// What is reserved for its child.
    budget: Option<u64>,
    /// Whether a callback came while its tool may still have been running.
    called_back_early: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Arriving,
    Deferred,
    Running,
    Suspended,
    Settled,
}

impl Call {
    fn check_may_start(&self) -> Result<(), Violation> {
        Effects.demand(self.barred_by.is_none(), "starts a call that nobody allowed")?;
        let agrees = |verdict: &Permission| match verdict {
            Permission::Allow => true,
            Permission::Ask => self.approved,
            _ => false,
        };
        Effects
            .demand(self.verdicts.iter().all(agrees), "starts a call against its guard's verdict")
    }

    fn is_claimed(&self, wanted: CallStage) -> bool {
        matches!(self.wait, Some(Wait::Worker { stage, claimed: true, .. }) if stage == wanted)
    }

    /// Returns its key if the worker is to run it.
    fn claim(
        &mut self,
        end: Option<Timestamp>,
        time: Timestamp,
    ) -> Result<Option<String>, Violation> {
        let Some(Wait::Worker { stage, claimed: claimed @ false, deadline, .. }) = &mut self.wait
        else {
            return Err(Effects.broken("claims a call that is not on offer"));
        };
        Waits.demand(deadline.is_none_or(|at| time < at), "claims a call after its deadline")?;
        *claimed = true;
        *deadline = end;
        if *stage == CallStage::Guard {
            return Ok(None);
        }
        self.has_started = true;
        self.check_may_start().map(|()| Some(self.key.clone()))
    }
}

impl StepChecker {
    /// Returns the idempotency key of the local call that `event` starts, if it starts one.
    pub(super) fn feed(&mut self, event: &E, time: Timestamp) -> Result<Option<String>, Violation> {
        use Stage::{Arriving, Deferred, Running, Settled, Suspended};
        match event {
            E::ToolInputStarted { part, hosted, .. } => {
                let old = self.calls.insert(*part, Call { hosted: *hosted, ..Call::default() });
                Settlement.demand(old.is_none(), "begins a call a second time")?;
            }
            E::ToolCalled { part, key, deferred, repeatable, defers, remote, .. } => {
                let call =
                    self.shift(*part, &[Arriving], if *deferred { Deferred } else { Running })?;
                call.key = key.clone();
                call.repeatable = *repeatable;
                call.defers = *defers;
                call.remote = *remote;
                return Ok((!deferred && !call.hosted).then(|| key.clone()));
            }
            E::ToolStarted { part, .. } => {
                let call = self.shift(*part, &[Deferred], Running)?;
                Effects.demand(!call.remote, "starts a worker's call here")?;
                call.check_may_start()?;
                return Ok(Some(call.key.clone()));
            }
            E::ToolOffered { part, queue, stage, deadline, .. } => {
                let call = self.shift(*part, &[Deferred, Suspended], Suspended)?;
                Effects.demand(call.remote, "offers a call that is no worker's")?;
                call.wait = Some(Wait::unclaimed(queue.clone(), *stage, *deadline));
            }
            E::ToolClaimed { part, deadline, .. } => {
                return self.shift(*part, &[Suspended], Suspended)?.claim(*deadline, time);
            }
            E::ToolGuarded { part, verdict, by_worker: false, .. } => {
                self.shift(*part, &[Deferred], Deferred)?.verdicts.push(*verdict);
            }
            E::ToolGuarded { part, verdict, .. } => {
                let call = self.shift(*part, &[Suspended], Deferred)?;
                Effects
                    .demand(call.is_claimed(CallStage::Guard), "has a verdict from no worker")?;
                call.verdicts.push(*verdict);
                call.wait = None;
            }
            E::ToolEscalated { part, .. } => {
                let call = self.shift(*part, &[Running], Deferred)?;
                call.verdicts.push(Permission::Ask);
                call.approved = false;
            }
            E::FileSaved { part, .. } => drop(self.shift(*part, &[Running], Running)?),
            E::PermissionRequested { id, part, .. } => {
                self.shift(*part, &[Deferred], Deferred)?.barred_by = Some(id.clone());
            }
            E::QuestionAsked { id, part: Some(part), .. } => {
                self.shift(*part, &[Running], Deferred)?.barred_by = Some(id.clone());
            }
            E::RequestAnswered { id, answer, .. } if !matches!(answer, Answer::Deny { .. }) => {
                for call in self.calls.values_mut() {
                    call.approved |= call.barred_by.take_if(|request| request == id).is_some();
                }
            }
            E::RequestAnswered { id, .. } | E::RequestExpired { id, .. } => {
                for call in self.calls.values_mut() {
                    call.refused |= call.barred_by.as_ref() == Some(id);
                }
            }
            E::RecoveryPlanned { rerun, .. } => {
                for part in rerun {
                    let call = self.shift(*part, &[Running], Deferred)?;
                    Effects.demand(call.repeatable, "plans to run an unsafe call again")?;
                }
            }
            E::ToolRetried { part, .. } => {
                let call = self.shift(*part, &[self.stage_while_running(*part)], Deferred)?;
                call.wait = None;
                Effects.demand(call.repeatable, "runs an unsafe call again")?;
            }
            E::StepPaused { finish, .. } => self.paused = *finish != Finish::Pause,
            E::ToolSuspended { part, on, .. } => {
                self.shift(*part, &[self.stage_while_running(*part)], Suspended)?.wait =
                    Some(on.clone());
            }
            E::ChildRequested { part, child, .. } => {
                let call = self.shift(*part, &[Running], Suspended)?;
                call.wait = Some(Wait::child(child.session.clone()));
                call.budget = child.token_budget;
            }
            E::ToolSuccess { part, by: Some(by), .. }
            | E::ToolFailed { part, by: Some(by), .. } => {
                self.resolve(*part, *by, time)?;
            }
            E::ToolSuccess { part, .. } => drop(self.shift(*part, &[Running], Settled)?),
            E::ToolFailed { part, error, .. } => {
                let call = self.shift(*part, &[Arriving, Deferred, Running, Suspended], Settled)?;
                let is_stopped =
                    matches!(error.kind, FailureKind::Interrupted | FailureKind::UnknownOutcome);
                Waits.demand(call.wait.is_none() || is_stopped, "drops a wait")?;
            }
            _ => {}
        }
        Ok(None)
    }

    fn stage_while_running(&self, part: PartIndex) -> Stage {
        let is_with_worker = self.calls.get(&part).is_some_and(|it| it.is_claimed(CallStage::Run));
        if is_with_worker { Stage::Suspended } else { Stage::Running }
    }

    fn resolve(
        &mut self,
        part: PartIndex,
        by: ResolvedBy,
        time: Timestamp,
    ) -> Result<(), Violation> {
        let call = self.calls.get_mut(&part).ok_or_else(|| Waits.broken("names no call"))?;
        let was = std::mem::replace(&mut call.stage, Stage::Settled);
        Waits.demand(was != Stage::Settled, "ends a wait a second time")?;
        call.called_back_early = call.wait.is_none() && !call.remote;
        let fits = match (by, &call.wait) {
            (ResolvedBy::Callback, None | Some(Wait::Callback { .. } | Wait::Worker { .. })) => {
                call.defers && call.has_started
            }
            (
                ResolvedBy::Deadline,
                Some(
                    Wait::Time { until: at, .. }
                    | Wait::Callback { deadline: at, .. }
                    | Wait::Worker { deadline: Some(at), .. },
                ),
            ) => *at <= time,
            (ResolvedBy::Worker, _) => call.is_claimed(CallStage::Run),
            (ResolvedBy::LostWorker, Some(Wait::Worker { claimed, .. })) => *claimed,
            (ResolvedBy::Prompt, Some(Wait::Time { .. }))
            | (ResolvedBy::Child, Some(Wait::Child { .. })) => true,
            _ => false,
        };
        Waits.demand(fits, format_args!("resolves the wait {:?} by {by:?}", call.wait))
    }

    /// Whether nothing of the step can go on until a wait has ended.
    pub(super) fn only_waits(&self) -> bool {
        let waits = |call: &Call| {
            call.stage == Stage::Suspended
                || (call.stage == Stage::Deferred && call.barred_by.is_some() && !call.refused)
        };
        let is_over = |call: &Call| call.stage == Stage::Settled && !call.called_back_early;
        self.paused
            && self.calls.values().any(waits)
            && self.calls.values().all(|it| waits(it) || is_over(it))
    }

    pub(super) fn was_called_back_early(&self, key: &str) -> bool {
        self.calls.values().any(|call| call.key == key && call.called_back_early)
    }

    fn suspended(&self) -> impl Iterator<Item = &Call> {
        self.calls.values().filter(|call| call.stage == Stage::Suspended)
    }

    /// The keys of the calls that wait for a callback.
    pub(super) fn awaited_callbacks(&self) -> impl Iterator<Item = &str> {
        let calls = self.suspended().filter(|it| matches!(it.wait, Some(Wait::Callback { .. })));
        calls.map(|call| call.key.as_str())
    }

    /// Whether a call is on offer, or with a worker.
    pub(super) fn awaits_worker(&self) -> bool {
        self.suspended().any(|call| matches!(call.wait, Some(Wait::Worker { .. })))
    }

    /// The children that it waits for, each with its budget.
    pub(super) fn children(&self) -> impl Iterator<Item = (&SessionId, Option<u64>)> {
        self.suspended().filter_map(|call| match &call.wait {
            Some(Wait::Child { session, .. }) => Some((session, call.budget)),
            _ => None,
        })
    }

    pub(super) fn key_of(&self, part: PartIndex) -> Option<&str> {
        self.calls.get(&part).map(|call| call.key.as_str())
    }

    pub(super) fn check_needs_no_step(event: &E) -> Result<(), Violation> {
        let needs_step = matches!(
            event,
            E::TextStarted { .. }
                | E::TextEnded { .. }
                | E::ReasoningStarted { .. }
                | E::ReasoningEnded { .. }
                | E::BlockAdded { .. }
                | E::ToolInputStarted { .. }
                | E::ToolInputEnded { .. }
                | E::ToolProgress { .. }
                | E::StepPaused { .. }
        );
        Settlement.demand(!needs_step, "belongs to no step")?;
        Self::default().feed(event, Timestamp::EPOCH).map(drop)
    }

    pub(super) fn close(self) -> Result<(), Violation> {
        let settled = self.calls.values().all(|call| call.stage == Stage::Settled);
        Settlement.demand(settled, "ends a step that has a call without a result")
    }

    pub(super) fn has_unsettled_local_call(&self) -> bool {
        self.calls.values().any(|call| !call.hosted && call.stage != Stage::Settled)
    }

    pub(super) fn awaits(&self, key: &str) -> bool {
        self.calls.values().any(|call| call.key == key && call.stage != Stage::Settled)
    }

    fn shift(
        &mut self,
        part: PartIndex,
        from: &[Stage],
        to: Stage,
    ) -> Result<&mut Call, Violation> {
        let call = self.calls.get_mut(&part).ok_or_else(|| Settlement.broken("names no call"))?;
        let was = std::mem::replace(&mut call.stage, to);
        call.has_started |= to == Stage::Running;
        let promise = if to == Stage::Settled { Settlement } else { Effects };
        promise.demand(from.contains(&was), format_args!("takes a call from {was:?} to {to:?}"))?;
        Ok(call)
    }
}
