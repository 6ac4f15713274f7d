//! A run in progress: gather what has happened, decide, commit, and only then act.

use std::task::{Context, Poll};

use abide_domain::{
    Environment, Signal,
    ports::{Afterwards, Fence, Grip, StoreError, Token},
};
use abide_schema::Phase;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    heartbeat,
    span::RunSpan,
    startup::Resources,
    work::Work,
    writer::{Draft, Proposal, SessionWriter},
};
use crate::{
    Error,
    dispatch::{hub::ListedAsClaimed, isolation::TimedTurn, slots::Slot},
};

enum ClaimState {
    /// The first append will take the claim, in place of this old one.
    Taking {
        replacing: Option<Token>,
    },
    Held {
        token: Token,
        _heartbeat: AbortOnDropHandle<()>,
        /// Absent once the lease may have run out, so that a poll notices a new owner.
        listed: Option<ListedAsClaimed>,
    },
    GivenUp,
}

/// Whether a flush that has nothing to write still asks the store if the claim stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ClaimCheck {
    /// Only if it starts a request or a call, or ends the run.
    IfNeeded,
    Always,
}

/// The runner's side of a run. It owns the claim, the slot and the work in flight.
///
/// Every append that it makes carries the claim's token, and it performs an effect only after the
/// append of that effect's decision has committed.
pub(super) struct ActiveRun {
    claim: ClaimState,
    work: Work,
    /// Held by an isolated run until it has made progress.
    turn: Option<TimedTurn>,
    span: RunSpan,
    _slot: Option<Slot>,
}

impl ActiveRun {
    pub(super) fn new(writer: &SessionWriter, resources: Resources) -> Self {
        let Resources { slot, old_claim, turn, prepared } = resources;
        Self {
            claim: ClaimState::Taking { replacing: old_claim },
            work: Work::new(writer, prepared),
            turn: turn.map(|turn| turn.begin(&writer.shared)),
            span: RunSpan::new(writer),
            _slot: slot,
        }
    }

    /// Ready when there is something to flush.
    pub(super) fn poll(
        &mut self,
        writer: &mut SessionWriter,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        let _entered = self.span.get().enter();
        self.work.gather(writer, cx)
    }

    /// Commits all pending signals in one append, and performs the effects.
    pub(super) async fn flush(
        &mut self,
        writer: &mut SessionWriter,
        check: ClaimCheck,
    ) -> Result<(), Error> {
        let mut signals = self.work.take_pending();
        if let ClaimState::Held { listed, .. } = &mut self.claim {
            listed.take_if(|_| signals.iter().any(|signal| matches!(signal, Signal::Drain)));
        }
        let backlog = writer.shared.slots.contended_since(writer.state().profile().tenant.as_ref());
        signals.extend([Signal::Backlog(backlog), Signal::Advance]);
        let span = self.span.get().clone();
        match self.commit(writer, &signals, check).instrument(span.clone()).await {
            // One by one, so that the signal that the store refuses takes no earlier one with it.
            Err(Error::Store(StoreError::Refused(_)))
                if matches!(self.claim, ClaimState::Held { .. }) && signals.len() > 2 =>
            {
                for signal in signals.chunks(1) {
                    self.commit(writer, signal, ClaimCheck::IfNeeded)
                        .instrument(span.clone())
                        .await?;
                }
            }
            result => result?,
        }
        writer.drop_held_deltas();
        if writer.state().has_progressed() {
            self.turn = None;
        }
        Ok(())
    }

    async fn commit(
        &mut self,
        writer: &mut SessionWriter,
        signals: &[Signal],
        check: ClaimCheck,
    ) -> Result<(), Error> {
        let grip = match self.claim {
            ClaimState::Taking { replacing } => {
                let owner = writer.shared.owner.clone();
                Grip::Take { owner, lease: writer.shared.lease(), replacing }
            }
            ClaimState::Held { token, .. } => Grip::Hold(token),
            ClaimState::GivenUp => return Ok(()),
        };
        let mut proposal = SignalProposal {
            signals,
            grip,
            check,
            environment: self.work.environment(),
            afterwards: Afterwards::Keep,
        };
        let committed = writer.commit(&mut proposal).await?;
        if proposal.afterwards != Afterwards::Keep {
            self.claim = ClaimState::GivenUp;
        } else if let Some(token) = committed.token {
            let session = writer.session().clone();
            let heartbeat = heartbeat::start(&writer.shared, session, token, self.work.reports());
            let listed = Some(writer.shared.hub.list_as_claimed(&writer.channel));
            self.claim = ClaimState::Held { token, _heartbeat: heartbeat, listed };
        }
        self.span.follow(writer, &committed.events);
        let _entered = self.span.get().enter();
        match self.claim {
            ClaimState::Held { token, .. } => committed
                .effects
                .into_iter()
                .try_for_each(|it| self.work.perform(writer, token, it)),
            // A run that has ended starts nothing.
            ClaimState::Taking { .. } | ClaimState::GivenUp => Ok(()),
        }
    }

    /// Whether the run goes on after a flush.
    pub(super) fn goes_on(&self, writer: &SessionWriter) -> Result<bool, Error> {
        match self.claim {
            _ if writer.machine.is_running() => Ok(true),
            // The writer has found the session deleted or taken over, and has dropped the run.
            ClaimState::Held { .. } => Err(StoreError::Fenced.into()),
            ClaimState::Taking { .. } | ClaimState::GivenUp => Ok(false),
        }
    }

    /// Frees the slot of a run that has ended. It fails if the run ended for lack of an agent.
    pub(super) fn finish(self: Box<Self>) -> Result<(), Error> {
        self.work.into_failure().map_or(Ok(()), Err)
    }

    /// Gives up a run that cannot go on, and cancels its work.
    pub(super) fn cancel(&mut self, writer: &mut SessionWriter) {
        writer.machine.abandon_run();
        self.work.cancel_all();
    }

    /// Ready when all cancelled calls have returned.
    pub(super) fn poll_cleaned_up(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.work.poll_calls_returned(cx)
    }

    /// A failed run leaves its claim, which tells the next owner to recover. After an interrupt the
    /// log already says all that is needed, so the next owner need not wait for the lease.
    pub(super) async fn release_if_interrupted(self: Box<Self>, writer: &mut SessionWriter) {
        if let ClaimState::Held { token, .. } = self.claim
            && let Err(error) = writer.commit(&mut ReleaseIfInterrupted(token)).await
        {
            tracing::warn!(%error, "cannot release the claim; it will expire");
        }
    }
}

/// Decides on signals. The first one of a run also begins it.
struct SignalProposal<'a> {
    signals: &'a [Signal],
    grip: Grip,
    check: ClaimCheck,
    environment: Option<&'a Environment>,
    /// What the last draft does to the claim.
    afterwards: Afterwards,
}

impl Proposal for SignalProposal<'_> {
    /// The signals may hold results that nothing else has.
    fn outlasts_outages(&self) -> bool {
        matches!(self.grip, Grip::Hold(_))
    }

    async fn draft(&mut self, writer: &SessionWriter) -> Result<Draft, Error> {
        let now = writer.shared.now();
        let mut decision = writer.machine.decide();
        if let Grip::Take { replacing, .. } = self.grip {
            let begun = decision.begin(self.environment, replacing.is_some(), now);
            begun.map_err(|cause| Error::rejected(writer.session(), cause))?;
            if !decision.is_running() {
                self.afterwards = Afterwards::Keep;
                return Ok(decision.into());
            }
        }
        for signal in self.signals {
            decision.signal(signal, now);
        }
        self.afterwards = decision.afterwards();
        let writes = self.check == ClaimCheck::Always
            || matches!(self.grip, Grip::Take { .. })
            || decision.needs_claim()
            || !decision.events().is_empty();
        let fence = writes.then(|| Fence { grip: self.grip.clone(), afterwards: self.afterwards });
        Ok(Draft { fence, ..decision.into() })
    }
}

struct ReleaseIfInterrupted(Token);

impl Proposal for ReleaseIfInterrupted {
    async fn draft(&mut self, writer: &SessionWriter) -> Result<Draft, Error> {
        let interrupted = writer.state().phase() == Phase::Stopping;
        let release = Fence { grip: Grip::Hold(self.0), afterwards: Afterwards::Release };
        Ok(Draft { fence: interrupted.then_some(release), ..writer.machine.decide().into() })
    }
}
