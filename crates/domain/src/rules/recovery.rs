//! Taking over work that another owner left. An unsafe call that had started never runs again.

use std::time::Duration;

use abide_schema::{
    CallState, EffectClass, Failure, FailureKind, Message, MessageBody, PartIndex, Phase, Reason,
};
use serde::{Deserialize, Serialize};

use crate::{
    Continuation, Decision, Event, EventBody as E, Policy, State,
    machine::{evolve::Rows, run::Run},
    projection::{Change, RecoveryRow},
    rules::step::{self, Response},
    text::is_blank,
};

pub(crate) const CONTINUE: &str = "continue";
const RESTART_NOTICE: &str = "Session execution interrupted by server restart";
const INVALID: &str = "Invalid recovery continuation input";
const SUPERSEDED: &str = "Recovery continuation was superseded by a newer assistant message";

/// How many recoveries without progress run beside any other.
const SHARED_RECOVERIES: u32 = 2;
const ISOLATION: Duration = Duration::from_mins(1);
/// Long, because a slow step that is still running when another session kills the process would be
/// parked with it.
const LAST_ISOLATION: Duration = Duration::from_hours(1);

/// A run must take its first step with no other isolated run beside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Isolation {
    /// After this long the next one may begin, even if this one's step has not ended.
    pub limit: Duration,
}

/// What the log knows of recoveries. It bounds them, so that a session which kills its process is
/// parked and does not do so for ever.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recovery {
    /// Counted recoveries since one owner last took a step from its start to its end.
    pub(crate) attempts: u32,
    pub(crate) next: NextRecovery,
    /// The continuation that was planned, until it is promoted or quarantined.
    pub(crate) pending: Option<(RecoveryRow, Continuation)>,
}

/// What it means if the next run finds unfinished work.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum NextRecovery {
    /// The last owner died.
    #[default]
    Counted,
    /// The last owner handed over in good order, or a person has resumed the session.
    Uncounted,
    /// The last run stopped between two steps for its budget, so nothing was cut off.
    NotNeeded,
}

impl Recovery {
    pub(crate) fn on_step_started(&mut self) {
        if self.next == NextRecovery::NotNeeded {
            self.next = NextRecovery::Counted;
        }
    }
}

/// The failure of work that its owner left unfinished.
pub(crate) fn restart() -> Failure {
    Failure::new(FailureKind::Restart, RESTART_NOTICE)
}

impl Decision {
    /// The attempt is counted here, before anything runs that could kill the process again.
    pub(crate) fn recover(&mut self, run: &Run) {
        let state = &self.state;
        let phase = self.state.phase();
        let attempts = state.recovery.attempts;
        let counted = state.counts_next_recovery();
        if counted && attempts >= self.policy.max_recoveries {
            return self.emit(E::Parked { reason: Reason::CrashLoop { attempts } });
        }
        let needs_request = matches!(phase, Phase::Continue | Phase::Unknown)
            && (state.turn.needs_request || state.step.is_some());
        let continuation =
            (needs_request && state.recovery.pending.is_none()).then(|| Continuation {
                session: state.profile.id.clone(),
                after: state.context.last_assistant,
                text: self.policy.continuation.clone().filter(|text| !is_blank(text)),
            });
        let mut rerun = state.calls_where(|call| call.state == CallState::Running);
        rerun.retain(|part| self.is_repeatable(run, *part));
        let attempt = attempts.saturating_add(counted.into());
        self.emit(E::RecoveryPlanned { attempt, phase, rerun, continuation });
        if phase != Phase::Stopping {
            for part in self.state.calls_where(|call| call.state == CallState::Running) {
                self.await_possible_callback(run, part);
            }
            self.fail_calls(step::is_in_flight, &restart());
            if self.state.compaction.open.is_some() {
                let usage = self.state.open_usage;
                self.emit(E::CompactionFailed { error: restart(), usage, again: true });
            }
        }
    }

    /// The tool must have been repeatable when it was called, and must still be.
    pub(crate) fn is_repeatable(&self, run: &Run, part: PartIndex) -> bool {
        let spec = self.tool_of(run, part);
        self.state.call_record(part).is_some_and(|record| record.repeatable)
            && spec.is_some_and(|spec| spec.effect == EffectClass::Repeatable)
    }

    /// Checks the planned continuation again, now that no step is open, and promotes it.
    pub(crate) fn promote_continuation(&mut self) {
        let Some((row, continuation)) = &self.state.recovery.pending else { return };
        let blank = continuation.text.as_deref().is_some_and(is_blank);
        if blank || continuation.session != self.state.profile.id {
            return self.emit(E::RecoveryQuarantined { error: INVALID.into() });
        }
        if continuation.after != self.state.context.last_assistant {
            return self.emit(E::RecoveryQuarantined { error: SUPERSEDED.into() });
        }
        if row.phase == Phase::Unknown {
            self.emit(E::Synthetic { text: RESTART_NOTICE.into() });
        }
        self.emit(E::RecoveryContinued {});
    }
}

impl State {
    /// Whether the log shows work that the last run began and did not finish.
    pub(crate) fn was_cut_off(&self) -> bool {
        match self.phase() {
            Phase::Continue => self.recovery.next != NextRecovery::NotNeeded,
            phase => phase == Phase::Unknown,
        }
    }

    fn counts_next_recovery(&self) -> bool {
        self.recovery.next != NextRecovery::Uncounted && !self.stopping
    }

    /// Whether the run that is about to begin must take its first step with no other such run beside
    /// it, so that a session which kills its process is parked without its neighbours.
    ///
    /// One or two crashes are an ordinary event, after which all sessions go on together. Nor is a
    /// run isolated that follows a wait or a hand-over, since no crash came before it.
    pub fn isolation(&self, policy: &Policy, old_claim: bool) -> Option<Isolation> {
        let attempts = self.recovery.attempts;
        let follows_crash = (old_claim || self.was_cut_off()) && self.counts_next_recovery();
        // However few recoveries the policy allows, the last one is isolated unless it is the first.
        let shared = SHARED_RECOVERIES.min(policy.max_recoveries.saturating_sub(1)).max(1);
        let is_suspect = follows_crash && (shared..policy.max_recoveries).contains(&attempts);
        let is_last = attempts.saturating_add(1) == policy.max_recoveries;
        is_suspect.then_some(Isolation { limit: if is_last { LAST_ISOLATION } else { ISOLATION } })
    }

    /// Whether no recovery is still waiting to be followed by progress.
    pub fn has_progressed(&self) -> bool {
        self.recovery.attempts == 0
    }

    pub(crate) fn on_unparked(&mut self) {
        self.recovery.next = if self.is_parked_for_budget() {
            NextRecovery::NotNeeded
        } else if matches!(self.phase(), Phase::Continue | Phase::Unknown) {
            NextRecovery::Uncounted
        } else {
            NextRecovery::Counted
        };
        self.parked = None;
        self.recovery.attempts = 0;
    }

    pub(crate) fn on_recovery_planned(
        &mut self,
        event: &Event,
        attempt: u32,
        phase: Phase,
        continuation: Option<&Continuation>,
        rows: &mut Rows,
    ) {
        self.recovery.attempts = attempt;
        self.recovery.next = NextRecovery::Counted;
        if let Some(step) = &mut self.step {
            step.recovered = true;
            if step.response == Response::Open {
                step.response = Response::Lost;
            }
        }
        let wake_pending = continuation.is_some();
        let row =
            RecoveryRow { seq: event.seq, attempt, phase, wake_pending, recovery_error: None };
        rows.put(|| Change::Recovery(row.clone()));
        if let Some(continuation) = continuation {
            self.on_quarantined(SUPERSEDED, rows);
            self.recovery.pending = Some((row, continuation.clone()));
        }
    }

    pub(crate) fn on_continued(&mut self, event: &Event, rows: &mut Rows) {
        let Some((row, continuation)) = self.recovery.pending.take() else { return };
        if let Some(text) = continuation.text {
            let body = MessageBody::Synthetic { text };
            self.push_message(Message::new(event.seq, event.time, body), Some(row.seq), rows);
        }
        rows.put(|| Change::Recovery(RecoveryRow { wake_pending: false, ..row }));
        self.turn.needs_request = true;
    }

    pub(crate) fn on_quarantined(&mut self, error: &str, rows: &mut Rows) {
        if let Some((row, _)) = self.recovery.pending.take() {
            let recovery_error = Some(error.to_owned());
            rows.put(|| {
                Change::Recovery(RecoveryRow { wake_pending: false, recovery_error, ..row })
            });
        }
    }
}

#[cfg(test)]
mod tests;
