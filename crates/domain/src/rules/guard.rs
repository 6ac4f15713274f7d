//! Guards' verdicts on a call. They are in the log before any person is asked, and can only add to
//! what the rules demand. The runtime's own guards come first, and then a worker's.

use abide_schema::{CallState, Failure, FailureKind, PartIndex, Permission};
use serde::{Deserialize, Serialize};

use crate::{
    Decision, Effect, EventBody as E, Invocation, State,
    machine::run::{Execution, Run},
    pattern_matches,
    text::clip,
};

const MAX_REASON_BYTES: usize = 4 << 10;

/// What a guard says about a call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GuardVerdict {
    /// Whether it may run.
    pub permission: Permission,
    /// Why.
    pub reason: Option<String>,
}

impl GuardVerdict {
    /// A verdict with a reason or none.
    pub fn new(permission: Permission, reason: Option<String>) -> Self {
        Self { permission, reason }
    }

    /// The guard has no objection. Rules and other guards still apply.
    pub fn allow() -> Self {
        Self::new(Permission::Allow, None)
    }

    /// A person must approve this very call, and is shown `reason`.
    pub fn ask(reason: impl Into<String>) -> Self {
        Self::new(Permission::Ask, Some(reason.into()))
    }

    /// The call does not run, and the model is told `reason`.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::new(Permission::Deny, Some(reason.into()))
    }

    /// Whether it refuses the call.
    #[doc(hidden)]
    pub fn denies(&self) -> bool {
        !matches!(self.permission, Permission::Allow | Permission::Ask)
    }

    /// The stricter of two guards' verdicts. A person is shown the reasons of both.
    #[doc(hidden)]
    #[must_use]
    pub fn and(self, next: Self) -> Self {
        match (self.permission, next.permission) {
            (Permission::Ask, Permission::Ask) => {
                let reasons = self.reason.into_iter().chain(next.reason);
                Self::new(Permission::Ask, reasons.reduce(|first, second| first + "; " + &second))
            }
            (Permission::Allow, _) => next,
            (Permission::Ask, _) if next.denies() => next,
            _ => self,
        }
    }
}

/// The patterns of the tools that an agent's guards are for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GuardedTools {
    /// Of the guards that give a verdict.
    pub before: Vec<String>,
    /// Of the guards that rewrite a result.
    pub after: Vec<String>,
}

impl GuardedTools {
    pub(crate) fn has_before(&self, tool: &str) -> bool {
        self.before.iter().any(|pattern| pattern_matches(pattern, tool))
    }

    /// Whether guards rewrite the results of this tool.
    pub fn has_after(&self, tool: &str) -> bool {
        self.after.iter().any(|pattern| pattern_matches(pattern, tool))
    }
}

/// The verdicts that the log has on one call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Verdicts {
    pub(crate) own: Option<GuardVerdict>,
    pub(crate) workers: Option<GuardVerdict>,
}

impl Verdicts {
    pub(crate) const NONE: Self = Self { own: None, workers: None };

    fn strictest(&self) -> Option<GuardVerdict> {
        self.own.iter().chain(&self.workers).cloned().reduce(GuardVerdict::and)
    }

    /// What the model is told, if a guard has refused the call.
    pub(crate) fn denial(&self) -> Option<Failure> {
        let verdict = self.strictest().filter(GuardVerdict::denies)?;
        Some(denied(verdict.reason.as_deref().unwrap_or("a guard refused it.")))
    }

    /// Present if a person must approve this very call, whatever they have allowed for the session.
    pub(crate) fn asking(&self) -> Option<GuardVerdict> {
        self.strictest().filter(|verdict| verdict.permission == Permission::Ask)
    }
}

pub(crate) fn denied(why: &str) -> Failure {
    Failure::new(FailureKind::Denied, format!("The call was not run: {why}"))
}

impl Decision {
    pub(crate) fn may_ask_guards(&self, run: &Run) -> bool {
        run.is_working()
            && !self.state.stopping
            && run.guards.len() < self.policy.max_parallel_tools.max(1)
    }

    /// Asking is not in the log, so the next owner asks again if this one dies before the verdict.
    pub(crate) fn ask_guards(&mut self, run: &mut Run, call: Invocation) {
        run.guards.insert(call.part, Execution::Running);
        self.effects.push(Effect::AskGuards(call));
    }

    pub(crate) fn take_verdict(&mut self, run: &mut Run, part: PartIndex, verdict: &GuardVerdict) {
        let is_wanted = run.guards.remove(&part) == Some(Execution::Running);
        if is_wanted && self.state.open_call(part).is_some_and(|it| it.state == CallState::Deferred)
        {
            let reason = verdict.reason.as_deref().map(|reason| clip(reason, MAX_REASON_BYTES));
            self.emit(E::ToolGuarded {
                part,
                verdict: verdict.permission,
                reason,
                by_worker: false,
            });
        }
    }
}

impl State {
    pub(crate) fn on_guarded(&mut self, part: PartIndex, verdict: GuardVerdict, by_worker: bool) {
        if let Some(verdicts) = self.call_record_mut(part).map(|record| &mut record.verdicts) {
            let slot = if by_worker { &mut verdicts.workers } else { &mut verdicts.own };
            *slot = Some(verdict);
        }
    }

    /// Why its tool, or else a guard, has a person decide on this call.
    pub(crate) fn reason_for_asking(&self, part: PartIndex) -> Option<String> {
        let record = self.call_record(part)?;
        record.escalation.clone().or_else(|| record.verdicts.asking()?.reason)
    }
}

#[cfg(test)]
mod tests;
