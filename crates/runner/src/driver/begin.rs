//! What a run needs before it takes the claim: a slot, its turn if it is suspect, and its agent.

use std::{sync::Arc, time::Duration};

use abide_domain::{State, ports::StoreError};
use abide_schema::Phase;
use tokio::sync::SemaphorePermit;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::{desk::Desk, owner::Owner, prepare::prepare};
use crate::{Error, Scope, shared::Shared};

/// A suspect step that has run this long no longer keeps the other suspects waiting.
const LONGEST_PROBATION: Duration = Duration::from_secs(60);

/// Keeps other suspect sessions from beginning, until it is dropped or has lasted too long.
pub(super) type Probation = AbortOnDropHandle<()>;

/// Takes the session and drives it, if it is due and free.
pub(super) async fn run(desk: &mut Desk) -> Result<(), Error> {
    let shared = desk.shared.clone();
    if shared.options.scope == Scope::Nothing {
        return Ok(());
    }
    // At once, so that the scanner counts it.
    let slot = shared.runs.try_acquire().ok();
    // Work that the desk knows of may be done by now, but then the first append is refused.
    if !has_work(&shared, desk.state()) {
        desk.refresh().await?;
    }
    if !has_work(&shared, desk.state()) {
        return Ok(());
    }
    match attempt(&shared, desk, slot).await {
        Ok(Attempt::Claimed) => return Ok(()),
        Ok(Attempt::Over) => {}
        Err(Error::Store(error @ (StoreError::Claimed | StoreError::Fenced))) => {
            tracing::debug!(session = %desk.channel.session, ?error, "another owner has had the session");
            desk.refresh().await?;
        }
        Err(error) => return Err(error),
    }
    // Work that came meanwhile, or that a lapsed lease handed over, need not wait for a scan.
    if has_work(&shared, desk.state()) {
        desk.channel.wake(&shared);
    }
    Ok(())
}

enum Attempt {
    /// The run has ended, or a wait for it was given up.
    Over,
    /// Another runtime has the session.
    Claimed,
}

async fn attempt<'a>(
    shared: &'a Arc<Shared>,
    desk: &mut Desk,
    mut slot: Option<SemaphorePermit<'a>>,
) -> Result<Attempt, Error> {
    // Settling an interrupt runs none of the application's code, and waits for nothing.
    let stopping = desk.state().phase() == Phase::Stopping;
    if slot.is_none() && !stopping {
        slot = desk.wait_for(shared.runs.acquire()).await?.and_then(Result::ok);
        if slot.is_none() || !has_work(shared, desk.state()) {
            return Ok(Attempt::Over);
        }
    }
    let claim = shared.store.claim(&desk.channel.session).await?;
    if claim.as_ref().is_some_and(|claim| claim.live && claim.owner != shared.owner) {
        tracing::debug!(session = %desk.channel.session, "the session is claimed already");
        return Ok(Attempt::Claimed);
    }
    let mut probation = None;
    let mut prepared = None;
    if !stopping {
        if desk.state().is_suspect() {
            let Some(turn) = desk.wait_for(await_probation(shared)).await? else {
                return Ok(Attempt::Over);
            };
            probation = Some(turn);
        }
        let Some(result) = desk.wait_for(prepare(shared, desk.state(), None)).await? else {
            return Ok(Attempt::Over);
        };
        prepared = Some(result?);
    }
    let span = span(desk.state());
    let owner = Owner::new(desk, claim.map(|claim| claim.token), prepared, probation);
    owner.drive().instrument(span).await.map(|()| Attempt::Over)
}

async fn await_probation(shared: &Shared) -> Probation {
    let turn = shared.probation.clone().lock_owned().await;
    let limit = shared.sleep(LONGEST_PROBATION);
    AbortOnDropHandle::new(shared.tasks.spawn(async move {
        limit.await;
        drop(turn);
    }))
}

fn has_work(shared: &Shared, state: &State) -> bool {
    !shared.draining.is_cancelled()
        && state.is_due(shared.clock.now())
        && shared.serves(&state.profile().pool)
}

fn span(state: &State) -> Span {
    let agent = state.profile().agent.as_deref();
    tracing::info_span!(
        "invoke_agent",
        otel.name = agent.map(|name| format!("invoke_agent {name}")),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.conversation.id = %state.profile().id,
        gen_ai.agent.name = agent,
    )
}
