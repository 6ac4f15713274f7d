//! The course of a run: how it begins, what it does next, and how it ends.

use abide_schema::Phase;

use super::run::{Mode, Preparation, Run};
use crate::{
    AgentSpec, Decision, Effect, Environment, EventBody as E, Now, Rejection, State,
    ports::{Afterwards, CancelReason},
};

impl Decision {
    /// Begins a run if the session is due, with a recovery if the last run was cut off.
    /// `old_claim` says whether an earlier owner's claim is still there.
    ///
    /// Only settling an interrupt needs no `environment`. Without one, no run begins if another
    /// owner has settled the interrupt meanwhile.
    pub fn begin(
        &mut self,
        environment: Option<&Environment>,
        old_claim: bool,
        now: Now,
    ) -> Result<(), Rejection> {
        debug_assert!(self.run.is_none(), "a run has begun already");
        self.now = now;
        self.state.check_supported()?;
        if !self.state.is_due(now.time) {
            return Ok(());
        }
        self.state.check_pool(&self.policy.pool)?;
        let mut run = Box::<Run>::default();
        match environment {
            _ if self.state.stopping => {}
            Some(environment) => {
                self.state.check_tools(&environment.agent)?;
                run.prepare(environment);
            }
            None => return Ok(()),
        }
        if old_claim || self.state.was_cut_off() {
            self.recover(&run);
        }
        self.run = Some(run);
        Ok(())
    }

    /// Goes as far as the state allows. It looks only at the state and the run, so it is right
    /// after any signal, after another writer's events, and on a log that was cut anywhere.
    pub(crate) fn advance(&mut self, run: &mut Run) {
        run.wake_at = None;
        self.take_next_steps(run);
        self.report_open_usage(run);
    }

    fn take_next_steps(&mut self, run: &mut Run) {
        if self.state.parked.is_some() && !run.has_work_in_flight() {
            return self.release();
        }
        if run.has_work_in_flight() && (self.state.stopping || run.mode == Mode::Aborting) {
            if run.cancel() {
                let reason = if self.state.stopping {
                    CancelReason::Interrupt
                } else {
                    CancelReason::Shutdown
                };
                self.effects.push(Effect::Cancel(reason));
            }
            return;
        }
        if self.state.check_complete().is_err() {
            if !run.has_work_in_flight() {
                self.suspend();
            }
            return;
        }
        if self.state.stopping && self.state.has_open_children() {
            // They are interrupted too, and the last one's outcome makes the session due again.
            return self.release();
        }
        if self.state.stopping {
            self.settle_interrupt(run);
        } else if run.mode == Mode::Aborting {
            return self.end_run();
        }
        self.advance_step(run);
        self.advance_compaction(run);
        if !run.has_work_in_flight() && self.afterwards == Afterwards::Keep {
            match self.state.open_message() {
                None => self.advance_between_steps(run),
                // The step has a call that waits, or this run is draining.
                Some(_) => self.end_run(),
            }
        }
    }

    /// Ends the turn if it is over, and sends the next request if one is wanted and allowed.
    fn advance_between_steps(&mut self, run: &mut Run) {
        self.promote_continuation();
        let had_turn = self.state.turn.is_open();
        self.conclude_turn(&run.agent.tools);
        // A session with a queue of prompts must not keep its slot from older work.
        let yields = had_turn
            && !self.state.turn.is_open()
            && run.backlog_since.is_some_and(|since| since < self.state.accepted_at());
        if yields || !run.is_working() || !self.state.wants_request() {
            return self.end_run();
        }
        if let Some(spent) = self.state.spent_budget() {
            return self.stop_for_budget(spent);
        }
        if self.await_timer(run) {
            return;
        }
        let Some(environment) = run.current_environment(self.state.revision) else {
            return self.request_environment(run);
        };
        self.choose_model(run);
        if let Some(unpriced) = self.unpriced_model(run.model()) {
            return self.stop_for_budget(unpriced);
        }
        if self.state.compaction.requested {
            return self.compact_on_request(run);
        }
        if !self.establish_context(&environment.readings) {
            self.await_timer(run);
            return;
        }
        self.promote();
        if !self.compact_if_full(run) {
            self.point_out_failing_calls();
            self.end_on_users_turn();
            self.update_context(&environment.readings);
            self.send_request(run);
        }
    }

    fn request_environment(&mut self, run: &mut Run) {
        if !matches!(run.environment, Preparation::Requested) {
            run.environment = Preparation::Requested;
            self.effects.push(Effect::Prepare);
        }
    }

    fn end_run(&mut self) {
        match self.state.phase() {
            Phase::Safe | Phase::Waiting => self.release(),
            _ => self.suspend(),
        }
    }

    /// Ends the run with work unfinished. The expired claim tells the next owner to recover.
    fn suspend(&mut self) {
        self.emit(E::RunSuspended {});
        self.afterwards = Afterwards::Abandon;
    }

    pub(crate) fn release(&mut self) {
        self.afterwards = Afterwards::Release;
    }
}

impl State {
    /// Refuses a session that belongs to other runtimes.
    fn check_pool(&self, pool: &str) -> Result<(), Rejection> {
        let own = &self.profile.pool;
        if own == pool {
            Ok(())
        } else {
            Err(Rejection::Unrunnable(format!(
                "the session belongs to the pool `{own}`, and this runtime serves `{pool}`"
            )))
        }
    }

    /// Refuses an agent that lacks the tool of an accepted call.
    fn check_tools(&self, agent: &AgentSpec) -> Result<(), Rejection> {
        let Some(step) = &self.step else { return Ok(()) };
        // A remote call whose tool has left the definition fails, and the model is told.
        let runs_here = |part: &_| step.accepted.get(part).is_some_and(|record| !record.remote);
        let mut called =
            step.unsettled().filter(|(part, call)| runs_here(part) && call.state.wait().is_none());
        match called.find(|(_, call)| agent.tool(&call.name).is_none()) {
            None => Ok(()),
            Some((_, call)) => Err(Rejection::Unrunnable(format!(
                "the session has called the tool `{}`, which this runtime lacks; add the tool, \
                 or interrupt the session",
                call.name
            ))),
        }
    }
}
