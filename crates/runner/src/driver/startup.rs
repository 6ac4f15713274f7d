//! Gathers what a run needs before it takes the claim: a slot, its turn if it is isolated, and its
//! agent.

use std::{
    future::poll_fn,
    task::{Context, Poll, ready},
};

use abide_domain::ports::{Claim, Due, Incarnation, Token};
use abide_schema::{Phase, Seq};
use futures_util::{FutureExt, future::BoxFuture};

use super::{
    prepare::{Prepared, prepare},
    writer::SessionWriter,
};
use crate::{
    Error,
    dispatch::{isolation::Turn, slots::Slot},
    shared::Shared,
};

/// What a run begins with. Settling an interrupt runs none of the application's code, and so needs
/// no slot, turn or agent.
#[derive(Default)]
pub(super) struct Resources {
    pub(super) slot: Option<Slot>,
    /// The claim of an earlier owner, which the run's first append replaces.
    pub(super) old_claim: Option<Token>,
    pub(super) turn: Option<Turn>,
    pub(super) prepared: Option<Prepared>,
}

/// What a run needs, in the order in which it gets them.
#[derive(Clone, Copy)]
enum Need {
    Slot,
    FreeClaim,
    /// An isolated run gives up its slot while it waits for this, and then starts again.
    Turn,
    Agent,
    Nothing,
}

enum Acquired {
    Slot(Slot),
    Turn(Turn),
    Agent(Prepared),
}

/// Ends with `None` if the runtime begins to shut down first.
type Wait = BoxFuture<'static, Option<Result<Acquired, Error>>>;

/// A run that is about to begin. It has written nothing, so dropping it only frees what it holds.
pub(super) struct Startup {
    resources: Resources,
    next: Need,
    wait: Option<Wait>,
    /// The log and the profile that it is for.
    incarnation: Option<Incarnation>,
    revision: Seq,
}

pub(super) enum Started {
    Waiting(Box<Startup>),
    Ready(Resources),
    /// The session is not due, or another runtime has it.
    NothingToDo,
}

impl Startup {
    pub(super) async fn new(writer: &mut SessionWriter) -> Result<Box<Self>, Error> {
        let slot = writer.channel.take_wake().and_then(|wake| wake.slot);
        // Work that the writer knows of may be done by now, but then the first append is refused.
        // A writer that has just begun the log must learn which one it is. To learn that during the
        // run would look like a deletion, and end the run.
        if !writer.has_work() || writer.incarnation().is_none() {
            writer.refresh().await?;
        }
        let state = writer.state();
        state.check_complete().map_err(|cause| Error::rejected(writer.session(), cause))?;
        Ok(Box::new(Self {
            resources: Resources { slot, ..Resources::default() },
            next: Need::Slot,
            wait: None,
            incarnation: writer.incarnation(),
            revision: state.revision(),
        }))
    }

    /// Gets all that can be had without waiting.
    pub(super) async fn advance(
        mut self: Box<Self>,
        writer: &SessionWriter,
    ) -> Result<Started, Error> {
        let shared = &writer.shared;
        let state = writer.state();
        if !writer.has_work() {
            return Ok(Started::NothingToDo);
        }
        self.revision = state.revision();
        self.incarnation = writer.incarnation();
        let only_settles = state.phase() == Phase::Stopping;
        loop {
            let need = self.next;
            self.next = need.following();
            let wait = match need {
                Need::Slot if !only_settles => {
                    let since = Due::waiting_since(state.due_at().unwrap_or_default());
                    let slot = self.resources.slot.take().unwrap_or_else(|| {
                        shared.slots.request(state.profile().tenant.clone(), since)
                    });
                    Box::pin(async move {
                        poll_fn(|cx| slot.poll_granted(cx)).await;
                        Ok(Acquired::Slot(slot))
                    })
                }
                Need::FreeClaim => {
                    let claim = shared.store.claim(writer.session()).await?;
                    if claim.as_ref().is_some_and(|claim| belongs_to_another(shared, claim)) {
                        tracing::debug!(session = %writer.session(), "the session is claimed already");
                        return Ok(Started::NothingToDo);
                    }
                    self.resources.old_claim = claim.map(|claim| claim.token);
                    continue;
                }
                Need::Turn if self.resources.turn.is_none() => {
                    let has_old_claim = self.resources.old_claim.is_some();
                    let Some(isolation) = state.isolation(&shared.policy, has_old_claim) else {
                        continue;
                    };
                    self.resources.slot = None;
                    self.next = Need::Slot;
                    let shared = shared.clone();
                    let session = writer.session().clone();
                    async move {
                        Ok(Acquired::Turn(shared.isolation.wait(session, isolation.limit).await))
                    }
                    .boxed()
                }
                Need::Agent if !only_settles => {
                    prepare(shared, state, None).map(|result| result.map(Acquired::Agent)).boxed()
                }
                Need::Slot | Need::Turn | Need::Agent => continue,
                Need::Nothing => return Ok(Started::Ready(self.resources)),
            };
            let mut wait = shared.draining.clone().run_until_cancelled_owned(wait).boxed();
            match (&mut wait).now_or_never() {
                Some(Some(acquired)) => self.add(acquired?),
                Some(None) => return Ok(Started::NothingToDo),
                None => {
                    self.wait = Some(wait);
                    return Ok(Started::Waiting(self));
                }
            }
        }
    }

    /// Ready once the wait is over, and from then on.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if let Some(wait) = &mut self.wait {
            let acquired = ready!(wait.poll_unpin(cx));
            self.wait = None;
            if let Some(acquired) = acquired {
                self.add(acquired?);
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Whether the session now needs something else: it was interrupted or replaced, or it was
    /// given another agent while the last one was being resolved.
    pub(super) fn is_obsolete(&self, writer: &SessionWriter) -> bool {
        let state = writer.state();
        let resolving = matches!(self.next, Need::Nothing);
        writer.incarnation() != self.incarnation
            || state.phase() == Phase::Stopping
            || (resolving && state.revision() != self.revision)
    }

    fn add(&mut self, acquired: Acquired) {
        match acquired {
            Acquired::Slot(slot) => self.resources.slot = Some(slot),
            Acquired::Turn(turn) => self.resources.turn = Some(turn),
            Acquired::Agent(prepared) => self.resources.prepared = Some(prepared),
        }
    }
}

impl Need {
    fn following(self) -> Self {
        match self {
            Self::Slot => Self::FreeClaim,
            Self::FreeClaim => Self::Turn,
            Self::Turn => Self::Agent,
            Self::Agent | Self::Nothing => Self::Nothing,
        }
    }
}

/// An outage of the store lets every lease run out. The owners then get a lease's time to commit the
/// results that they hold.
fn belongs_to_another(shared: &Shared, claim: &Claim) -> bool {
    let Shared { store, clock, options, .. } = shared;
    claim.owner != shared.owner
        && (claim.live
            || store.health.expired_during_outage(claim.expires_at, clock.now(), options.lease))
}
