//! What must be true of the calls of one step.

use std::collections::BTreeMap;

use abide_domain::EventBody as E;
use abide_schema::{Answer, PartIndex, RequestId};

use super::{
    Promise::{Effects, Settlement},
    Violation,
};

#[derive(Debug, Clone, Default)]
pub(super) struct StepChecker {
    calls: BTreeMap<PartIndex, Call>,
}

#[derive(Debug, Clone, Default)]
struct Call {
    stage: Stage,
    hosted: bool,
    key: String,
    repeatable: bool,
    /// The request to which a person has not said yes.
    barred_by: Option<RequestId>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Arriving,
    Deferred,
    Running,
    Settled,
}

impl StepChecker {
    /// Returns the idempotency key of the local call that `event` starts, if it starts one.
    pub(super) fn feed(&mut self, event: &E) -> Result<Option<String>, Violation> {
        use Stage::{Arriving, Deferred, Running, Settled};
        match event {
            E::ToolInputStarted { part, hosted, .. } => {
                let old = self.calls.insert(*part, Call { hosted: *hosted, ..Call::default() });
                Settlement.demand(old.is_none(), "begins a call a second time")?;
            }
            E::ToolCalled { part, key, deferred, repeatable, .. } => {
                let call =
                    self.shift(*part, &[Arriving], if *deferred { Deferred } else { Running })?;
                call.key = key.clone();
                call.repeatable = *repeatable;
                return Ok((!deferred && !call.hosted).then(|| key.clone()));
            }
            E::ToolStarted { part, .. } => {
                let call = self.shift(*part, &[Deferred], Running)?;
                Effects.demand(call.barred_by.is_none(), "starts a call that nobody allowed")?;
                return Ok(Some(call.key.clone()));
            }
            E::PermissionRequested { id, part, .. } => {
                self.shift(*part, &[Deferred], Deferred)?.barred_by = Some(id.clone());
            }
            E::QuestionAsked { id, part: Some(part), .. } => {
                self.shift(*part, &[Running], Deferred)?.barred_by = Some(id.clone());
            }
            E::RequestAnswered { id, answer, .. } if !matches!(answer, Answer::Deny { .. }) => {
                for call in self.calls.values_mut() {
                    call.barred_by.take_if(|request| request == id);
                }
            }
            E::RecoveryPlanned { rerun, .. } => {
                for part in rerun {
                    let call = self.shift(*part, &[Running], Deferred)?;
                    Effects.demand(call.repeatable, "plans to run an unsafe call again")?;
                }
            }
            E::ToolRetried { part, .. } => {
                let call = self.shift(*part, &[Running], Deferred)?;
                Effects.demand(call.repeatable, "runs an unsafe call again")?;
            }
            E::ToolSuccess { part, .. } => drop(self.shift(*part, &[Running], Settled)?),
            E::ToolFailed { part, .. } => {
                self.shift(*part, &[Arriving, Deferred, Running], Settled)?;
            }
            _ => {}
        }
        Ok(None)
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
        Self::default().feed(event).map(drop)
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
        let promise = if to == Stage::Settled { Settlement } else { Effects };
        promise.demand(from.contains(&was), format_args!("takes a call from {was:?} to {to:?}"))?;
        Ok(call)
    }
}
