//! The one task through which this process changes a session. It lives only while it has a job.
//!
//! The [`Desk`] decides and commits. An [`Owner`] holds the claim, and starts the run's
//! [`Work`](work::Work) once that has committed.

mod commit;
mod desk;
mod heartbeat;
mod owner;
mod prepare;
mod response;
mod tool;
mod work;

use std::sync::Arc;

use abide_domain::{State, ports::StoreError};
use abide_schema::Phase;
use tracing::Instrument;

pub(crate) use self::commit::append;
use self::{desk::Desk, owner::Owner};
use crate::{
    Error, Scope,
    hub::{Channel, Job},
    shared::Shared,
};

/// How often a decision is made again because another writer was faster.
const MAX_CONFLICTS: usize = 256;

pub(crate) fn spawn(shared: &Arc<Shared>, channel: Arc<Channel>) {
    shared.spawn(drive(Duty(Some(channel.clone())), Desk::new(shared.clone(), channel)));
}

/// Frees the channel if the driver is dropped before its jobs are done.
struct Duty(Option<Arc<Channel>>);

impl Drop for Duty {
    fn drop(&mut self) {
        if let Some(channel) = &self.0 {
            channel.orphan();
        }
    }
}

async fn drive(mut duty: Duty, mut desk: Desk) {
    while let Some(job) = desk.channel.next_job() {
        match job {
            // Boxed, so that a driver that only admits does not carry a run's state.
            Job::Wake => Box::pin(wake(&mut desk)).await,
            errand => desk.serve(errand).await,
        }
    }
    duty.0 = None;
}

async fn wake(desk: &mut Desk) {
    let (shared, channel) = (desk.shared.clone(), desk.channel.clone());
    match run(desk).await {
        Ok(()) => shared.setbacks.clear(&channel.session),
        // Those who wait for the session follow the log.
        Err(Error::Store(error @ (StoreError::Claimed | StoreError::Fenced))) => {
            tracing::debug!(session = %channel.session, ?error, "another owner has the session");
            shared.setbacks.clear(&channel.session);
        }
        Err(error) => {
            tracing::warn!(session = %channel.session, %error, "cannot run the session");
            let length = desk.state().length();
            shared.setbacks.record(&channel.session, length, error.clone(), shared.clock.now());
            channel.tell_failure(error);
        }
    }
}

/// Takes the session and drives it, if it is due and free.
async fn run(desk: &mut Desk) -> Result<(), Error> {
    let shared = desk.shared.clone();
    if shared.options.scope == Scope::Nothing {
        return Ok(());
    }
    let Some(Ok(_slot)) = desk.wait_for(shared.runs.acquire()).await else { return Ok(()) };
    desk.refresh().await?;
    if !has_work(&shared, desk.state()) {
        return Ok(());
    }
    let session = desk.channel.session.clone();
    let claim = shared.persist(|| shared.store.claim(&session, shared.clock.now())).await?;
    if claim.as_ref().is_some_and(|claim| claim.live && claim.owner != shared.owner) {
        tracing::debug!(%session, "the session is claimed already");
        return Ok(());
    }
    let mut probation = None;
    if desk.state().is_suspect() {
        let Some(permit) = desk.wait_for(shared.probation.clone().acquire_owned()).await else {
            return Ok(());
        };
        probation = permit.ok();
    }
    let mut prepared = None;
    if desk.state().phase() != Phase::Stopping {
        let preparing = prepare::prepare(&shared, desk.state(), None);
        let Some(result) = desk.wait_for(preparing).await else { return Ok(()) };
        prepared = Some(result?);
    }
    let agent = desk.state().profile().agent.as_deref();
    let span = tracing::info_span!(
        "invoke_agent",
        otel.name = agent.map(|name| format!("invoke_agent {name}")),
        gen_ai.operation.name = "invoke_agent",
        gen_ai.conversation.id = %session,
        gen_ai.agent.name = agent,
    );
    let owner = Owner::new(desk, claim.map(|claim| claim.token), prepared, probation);
    owner.drive().instrument(span).await?;
    // A lapsed lease hands the session over to recovery, which need not wait for a scan.
    if has_work(&shared, desk.state()) {
        desk.channel.wake(&shared);
    }
    Ok(())
}

fn has_work(shared: &Shared, state: &State) -> bool {
    !shared.draining.is_cancelled()
        && state.is_due(shared.clock.now())
        && state.check_pool(&shared.policy.pool).is_ok()
}
