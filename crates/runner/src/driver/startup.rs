//! Gathers what a run needs before it takes the claim: a slot, its turn if it is suspect, and its
//! agent.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use abide_domain::ports::{Incarnation, Token};
use abide_schema::{Phase, Seq};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;

use super::{
    prepare::{Prepared, prepare},
    writer::SessionWriter,
};
use crate::{Error, shared::Shared};

/// A suspect step that has run this long no longer keeps the other suspects waiting.
const LONGEST_PROBATION: Duration = Duration::from_secs(60);

/// Keeps other suspect sessions from beginning, until it is dropped or has lasted too long.
pub(super) type Probation = AbortOnDropHandle<()>;

/// What a run begins with. Settling an interrupt runs none of the application's code, and so needs
/// no slot, probation or agent.
#[derive(Default)]
pub(super) struct Resources {
    pub(super) slot: Option<OwnedSemaphorePermit>,
    /// The claim of an earlier owner, which the run's first append replaces.
    pub(super) old_claim: Option<Token>,
    pub(super) probation: Option<Probation>,
    pub(super) prepared: Option<Prepared>,
}

/// What a run needs, in the order in which it gets them.
#[derive(Clone, Copy)]
enum Need {
    Slot,
    FreeClaim,
    Probation,
    Agent,
    Nothing,
}

enum Acquired {
    Slot(OwnedSemaphorePermit),
    Probation(Probation),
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
        // Before any wait, so that the scanner sees at once that the slot is taken.
        let slot = writer.shared.runs.clone().try_acquire_owned().ok();
        // Work that the writer knows of may be done by now, but then the first append is refused.
        if !writer.has_work() {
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
        let only_settles = state.phase() == Phase::Stopping;
        loop {
            let need = self.next;
            self.next = need.following();
            let wait = match need {
                Need::Slot if self.resources.slot.is_none() && !only_settles => {
                    let slot = shared.runs.clone().acquire_owned();
                    slot.map(|slot| slot.map(Acquired::Slot).map_err(|_| Error::ShutDown)).boxed()
                }
                Need::FreeClaim => {
                    let claim = shared.store.claim(writer.session()).await?;
                    if claim.as_ref().is_some_and(|it| it.live && it.owner != shared.owner) {
                        tracing::debug!(session = %writer.session(), "the session is claimed already");
                        return Ok(Started::NothingToDo);
                    }
                    self.resources.old_claim = claim.map(|claim| claim.token);
                    continue;
                }
                Need::Probation if state.is_suspect() => await_probation(shared.clone())
                    .map(|turn| Ok(Acquired::Probation(turn)))
                    .boxed(),
                Need::Agent if !only_settles => {
                    prepare(shared, state, None).map(|result| result.map(Acquired::Agent)).boxed()
                }
                Need::Slot | Need::Probation | Need::Agent => continue,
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
            Acquired::Probation(turn) => self.resources.probation = Some(turn),
            Acquired::Agent(prepared) => self.resources.prepared = Some(prepared),
        }
    }
}

impl Need {
    fn following(self) -> Self {
        match self {
            Self::Slot => Self::FreeClaim,
            Self::FreeClaim => Self::Probation,
            Self::Probation => Self::Agent,
            Self::Agent | Self::Nothing => Self::Nothing,
        }
    }
}

async fn await_probation(shared: Arc<Shared>) -> Probation {
    let turn = shared.probation.clone().lock_owned().await;
    let limit = shared.sleep(LONGEST_PROBATION);
    AbortOnDropHandle::new(shared.tasks.spawn(async move {
        limit.await;
        drop(turn);
    }))
}
