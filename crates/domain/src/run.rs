//! A run: one owner driving a session. [`Decision::advance`] is its whole course.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use abide_schema::{PartIndex, Phase, Reason, Timestamp};

use crate::{
    AgentSpec, Decision, Effect, Environment, EventBody as E, Now, Rejection, ports::Afterwards,
    response::Ending, summary::Summarizer,
};

/// A longer wait gives up the claim, and is a timer in the store.
const LONGEST_HELD_WAIT: Duration = Duration::from_secs(5);

/// What only the owner knows. It dies with the process, and recovery needs none of it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Run {
    /// Meaningful from the first environment on. Only a run that is stopping has none.
    pub(crate) agent: Arc<AgentSpec>,
    /// An environment that no request or tool has yet made old.
    pub(crate) fresh: Option<Environment>,
    pub(crate) wants_environment: bool,
    pub(crate) wake_at: Option<Timestamp>,
    /// A provider's stream is open.
    pub(crate) streaming: bool,
    /// How the stream ended, until that is in the log.
    pub(crate) ending: Option<Ending>,
    pub(crate) summarizer: Option<Summarizer>,
    /// The calls that this owner has started and that have not come back.
    pub(crate) running: BTreeSet<PartIndex>,
    /// What is running has been cancelled.
    pub(crate) cancelled: bool,
    pub(crate) draining: bool,
    pub(crate) aborting: bool,
}

impl Run {
    pub(crate) fn prepare(&mut self, environment: &Environment) {
        self.agent = environment.agent.clone();
        self.fresh = Some(environment.clone());
        self.wants_environment = false;
    }

    pub(crate) fn is_quiet(&self) -> bool {
        !self.streaming && self.running.is_empty()
    }
}

impl Decision {
    /// Begins a run, by the phase. `old_claim` says whether an earlier owner's claim is still
    /// there. Only a session that is stopping needs no `environment`: if another owner has settled
    /// that meanwhile, this is [`Rejection::Stale`].
    pub fn begin(
        &mut self,
        environment: Option<&Environment>,
        old_claim: bool,
        now: Now,
    ) -> Result<(), Rejection> {
        self.now = now;
        if self.run.is_some() || !self.state.is_due(now.time) {
            return Err(Rejection::Conflict("the session has no work to begin".into()));
        }
        self.state.check_pool(&self.policy.pool)?;
        let mut run = Run::default();
        match environment {
            _ if self.state.stopping => {}
            Some(environment) => {
                self.state.check_tools(&environment.agent)?;
                run.prepare(environment);
            }
            None => return Err(Rejection::Stale),
        }
        let cut_off = match self.state.phase() {
            Phase::Continue => !self.state.recovery.needless,
            phase => phase == Phase::Unknown,
        };
        if old_claim || cut_off {
            self.recover(&run);
        }
        self.run = Some(run);
        Ok(())
    }

    /// Goes as far as the state allows. It depends on no signal having been seen, so it is right
    /// after any of them, after foreign events, and on a log that was cut anywhere.
    pub(crate) fn advance(&mut self, run: &mut Run) {
        run.wants_environment = false;
        run.wake_at = None;
        if self.state.parked.is_some() && run.is_quiet() {
            return self.release();
        }
        if self.state.stopping || run.aborting {
            if !run.is_quiet() {
                return self.cancel_work(run);
            }
            if !self.state.stopping {
                return self.hand_over();
            }
            self.settle_interrupt(run);
        }
        self.advance_step(run);
        self.advance_compaction(run);
        if run.is_quiet() && self.afterwards == Afterwards::Keep {
            match self.state.open_message() {
                None => self.advance_between_steps(run),
                // It waits for a person, or this owner is draining.
                Some(_) => self.hand_over(),
            }
        }
    }

    fn advance_between_steps(&mut self, run: &mut Run) {
        self.promote_continuation();
        self.conclude_turn();
        if run.draining || !self.state.wants_request() {
            return self.hand_over();
        }
        if let Some(budget) = self.state.spent_budget() {
            self.emit(E::Parked { reason: Reason::TokenBudget { budget } });
            return self.release();
        }
        if self.await_timer(run) {
            return;
        }
        let revision = self.state.revision;
        let Some(environment) = run.fresh.take().filter(|fresh| fresh.revision == revision) else {
            run.wants_environment = true;
            return;
        };
        if self.state.compaction.requested {
            return self.compact_on_request(run, environment);
        }
        if !self.establish_context(&environment.readings) {
            self.await_timer(run);
            return;
        }
        self.promote();
        if !self.compact_if_full(run) {
            self.end_on_users_turn();
            self.update_context(&environment.readings);
            self.send_request(run);
        }
    }

    /// Whether a timer holds the next request back.
    fn await_timer(&mut self, run: &mut Run) -> bool {
        let Some((at, _)) = self.state.timer else { return false };
        match at.since(self.now.time) {
            Duration::ZERO => return false,
            wait if wait > LONGEST_HELD_WAIT => self.release(),
            _ => (run.wake_at, run.fresh) = (Some(at), None),
        }
        true
    }

    fn cancel_work(&mut self, run: &mut Run) {
        if !std::mem::replace(&mut run.cancelled, true) {
            self.effects.push(Effect::Cancel);
        }
    }

    /// Ends the run. Work that only recovery can take up keeps the claim for it.
    fn hand_over(&mut self) {
        if matches!(self.state.phase(), Phase::Safe | Phase::Waiting) {
            return self.release();
        }
        self.emit(E::RunSuspended {});
        self.afterwards = Afterwards::Abandon;
    }

    fn release(&mut self) {
        self.afterwards = Afterwards::Release;
    }
}

impl crate::State {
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

    fn check_tools(&self, agent: &AgentSpec) -> Result<(), Rejection> {
        let Some(step) = &self.step else { return Ok(()) };
        let mut called = step.unsettled().filter(|(part, _)| step.tickets.contains_key(part));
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
