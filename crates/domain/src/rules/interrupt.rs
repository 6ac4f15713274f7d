//! Stopping. The request is in the log, so no crash undoes it.

use abide_schema::{Failure, FailureKind, OutcomeStatus, Usage};

use crate::{
    Decision, Effect, EventBody as E, State,
    machine::{evolve::Rows, run::Run},
};

impl Decision {
    pub(crate) fn interrupt(&mut self) {
        self.cancel_unstarted_task();
        let state = &self.state;
        let has_intent = state.inbox.iter().any(|input| input.wake_pending);
        if has_intent || (state.is_active() && !state.stopping) {
            self.emit(E::InterruptRequested {});
        }
        if self.state.stopping {
            self.effects.push(Effect::Wake);
        }
    }

    /// Completes an interrupt, once the cancelled work has returned.
    pub(crate) fn settle_interrupt(&mut self, run: &mut Run) {
        let mut usage = run.take_response_end().map(|end| end.usage).unwrap_or_default();
        usage += run.summarizer.take().map(|summarizer| summarizer.usage).unwrap_or_default();
        let cause = Failure::new(FailureKind::Interrupted, "Interrupted by the user");
        self.stop_everything(&cause, usage);
    }

    /// Closes all that is open, and gives the turn the outcome `interrupted`.
    pub(crate) fn stop_everything(&mut self, cause: &Failure, usage: Usage) {
        if self.state.step.is_some() {
            self.fail_step(cause, usage);
        }
        if self.state.compaction.open.is_some() {
            let usage = self.state.closing_usage(usage);
            self.emit(E::CompactionFailed { error: cause.clone(), usage, again: false });
        }
        if self.state.recovery.pending.is_some() {
            self.emit(E::RecoveryQuarantined { error: cause.message.clone() });
        }
        self.end_turn(OutcomeStatus::Interrupted, None);
    }
}

impl State {
    pub(crate) fn on_interrupt_requested(&mut self, rows: &mut Rows) {
        self.withdraw_intent(rows);
        self.stopping = self.is_active();
        self.parked = None;
        self.timer = None;
    }
}

#[cfg(test)]
mod tests;
