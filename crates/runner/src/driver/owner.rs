//! A run's loop: gather what has happened, decide, commit, and only then act.

use std::{future::poll_fn, task::Poll};

use abide_domain::{
    Decision, Rejection, Signal,
    ports::{Afterwards, Append, Fence, Grip, StoreError, Token},
};
use abide_schema::Phase;
use tokio_util::task::AbortOnDropHandle;

use super::{
    MAX_CONFLICTS, begin::Probation, desk::Desk, heartbeat, prepare::Prepared, work::Work,
};
use crate::{Error, channel::Job};

enum Tenure {
    /// The first append will take the claim, in place of this old one.
    Seeking {
        replacing: Option<Token>,
    },
    Holding {
        token: Token,
        _heartbeat: AbortOnDropHandle<()>,
    },
    Over,
}

pub(super) struct Owner<'a> {
    desk: &'a mut Desk,
    tenure: Tenure,
    probation: Option<Probation>,
    work: Work,
}

impl<'a> Owner<'a> {
    pub(super) fn new(
        desk: &'a mut Desk,
        replacing: Option<Token>,
        prepared: Option<Prepared>,
        probation: Option<Probation>,
    ) -> Self {
        // With no agent it only settles an interrupt. Later work begins as any run does.
        let only_settles = prepared.is_none();
        let mut work = Work::new(desk, prepared);
        work.pending.extend(only_settles.then_some(Signal::Drain));
        Self { desk, tenure: Tenure::Seeking { replacing }, probation, work }
    }

    pub(super) async fn drive(mut self) -> Result<(), Error> {
        self.desk.channel.set_owned(true);
        let result = self.run().await;
        if result.is_err() {
            self.wind_down().await;
        }
        self.desk.held.clear();
        self.desk.channel.set_owned(false);
        result.and(self.work.failure.map_or(Ok(()), Err))
    }

    async fn run(&mut self) -> Result<(), Error> {
        self.flush().await?;
        // A letter may have rung the bell while the run began.
        self.desk.channel.bell.notify_one();
        let channel = self.desk.channel.clone();
        while self.desk.machine.is_running() {
            tokio::select! {
                biased;
                () = channel.bell.notified() => self.answer_bell().await?,
                ready = poll_fn(|cx| self.work.gather(self.desk, cx)) => {
                    ready?;
                    self.flush().await?;
                }
            }
        }
        match self.tenure {
            // An errand has found the session deleted.
            Tenure::Holding { .. } => Err(StoreError::Fenced.into()),
            _ => Ok(()),
        }
    }

    /// Serves one errand, so that a flood of them cannot starve the run.
    async fn answer_bell(&mut self) -> Result<(), Error> {
        let shared = &self.desk.shared;
        if shared.draining.is_cancelled() {
            self.work.pending.push(if shared.aborting.is_cancelled() {
                Signal::Abort
            } else {
                Signal::Drain
            });
        }
        let ready = poll_fn(|cx| Poll::Ready(self.work.gather(self.desk, cx))).await?.is_ready();
        let Some(errand) = self.desk.channel.next_errand() else {
            return if ready { self.flush().await } else { Ok(()) };
        };
        // What has already happened goes first. The errand is served even if that fails.
        let flushed = self.flush().await;
        let foreign = matches!(errand, Job::CatchUp);
        self.desk.serve(errand).await;
        self.desk.channel.bell.notify_one();
        flushed?;
        // Another writer's events may mean that the claim is lost, which only an append can tell.
        self.flush_with(foreign).await
    }

    async fn flush(&mut self) -> Result<(), Error> {
        self.flush_with(false).await
    }

    /// Commits all that is pending in one append. If the store refuses that, each signal goes
    /// alone, so that the one at fault takes no earlier one along.
    async fn flush_with(&mut self, confirm_claim: bool) -> Result<(), Error> {
        let mut signals = self.work.take_pending();
        signals.push(Signal::Advance);
        match self.commit(&mut signals, confirm_claim).await {
            Err(Error::Store(StoreError::Refused(_)))
                if matches!(self.tenure, Tenure::Holding { .. }) && signals.len() > 1 =>
            {
                for signal in signals {
                    self.commit(&mut vec![signal], false).await?;
                }
            }
            result => result?,
        }
        self.desk.held.clear();
        if !self.desk.state().is_suspect() {
            self.probation = None;
        }
        Ok(())
    }

    /// After a conflict the signals are kept, and the decision is made again.
    async fn commit(
        &mut self,
        signals: &mut Vec<Signal>,
        confirm_claim: bool,
    ) -> Result<(), Error> {
        for _ in 0..MAX_CONFLICTS {
            let Some((decision, grip)) = self.decide(signals)? else { return Ok(()) };
            let afterwards = decision.afterwards();
            let write = confirm_claim
                || matches!(grip, Grip::Take { .. })
                || decision.needs_claim()
                || !decision.events().is_empty();
            let fence = |append: &mut Append| append.fence = Some(Fence { grip, afterwards });
            match self.desk.commit(decision, write, fence).await {
                Err(Error::Store(StoreError::Conflict)) => self.desk.resolve_conflict().await?,
                Err(error) => return Err(error),
                Ok(committed) => {
                    self.update_tenure(committed.token, afterwards);
                    return committed
                        .effects
                        .into_iter()
                        .try_for_each(|effect| self.work.act(self.desk, effect));
                }
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// `None` if there is no run to decide for.
    fn decide(&mut self, signals: &mut Vec<Signal>) -> Result<Option<(Decision, Grip)>, Error> {
        let shared = self.desk.shared.clone();
        let mut decision = self.desk.machine.decide();
        let now = shared.now();
        let grip = match self.tenure {
            Tenure::Over => return Ok(None),
            Tenure::Holding { token, .. } => Grip::Hold(token),
            Tenure::Seeking { replacing } => {
                let environment = self.work.environment();
                match decision.begin(environment, replacing.is_some(), now) {
                    Err(Rejection::Conflict(_) | Rejection::Stale) => return Ok(None),
                    result => result?,
                }
                Grip::Take { owner: shared.owner.clone(), lease: shared.lease(), replacing }
            }
        };
        for signal in signals.iter() {
            decision.signal(signal, now);
        }
        // Preparing only reads, so it need not wait for the commit. If it is ready at once, the
        // next request shares this flush.
        if decision.wants_environment()
            && let Some(prepared) = self.work.prepare(&shared, decision.state())
        {
            for signal in [prepared, Signal::Advance] {
                decision.signal(&signal, now);
                signals.push(signal);
            }
        }
        Ok(Some((decision, grip)))
    }

    fn update_tenure(&mut self, taken: Option<Token>, afterwards: Afterwards) {
        if afterwards != Afterwards::Keep {
            self.tenure = Tenure::Over;
        } else if let Some(token) = taken {
            let session = self.desk.channel.session.clone();
            let notes = self.work.notes();
            let heartbeat = heartbeat::start(&self.desk.shared, session, token, notes);
            self.tenure = Tenure::Holding { token, _heartbeat: heartbeat };
        }
    }

    /// Ends a run that cannot go on. Its claim stays for recovery, unless an interrupt has already
    /// said in the log all that recovery would need.
    async fn wind_down(&mut self) {
        self.desk.machine.abandon_run();
        self.desk.serve_until(self.work.cancel_all()).await;
        if let Tenure::Holding { token, .. } = self.tenure
            && self.desk.state().phase() == Phase::Stopping
        {
            let fence = Fence { grip: Grip::Hold(token), afterwards: Afterwards::Release };
            let release = |append: &mut Append| append.fence = Some(fence);
            if let Err(error) = self.desk.commit(self.desk.machine.decide(), true, release).await {
                tracing::warn!(%error, "cannot release the claim; it will expire");
            }
        }
    }
}
