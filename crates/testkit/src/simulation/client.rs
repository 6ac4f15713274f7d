//! Users, who call on any living process and tell the witness what they hear.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide_runner::{
    Answer, Clock, Delivery, Error, ErrorKind, EventStore, PromptId, Receipt, Rejection, Request,
    RequestBody, Runtime, Session, SessionId, Status, StoreError, Update,
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::{
    cluster::{Cluster, Process},
    workers,
    world::World,
};
use crate::{Promise, Violation, lock};

const RETRY_PAUSE: Duration = Duration::from_millis(400);

/// Someone who waits for a prompt's outcome, or for an interrupt.
pub(super) struct Waiter {
    visit: Visit,
    prompt: Option<PromptId>,
    task: AbortOnDropHandle<()>,
}

/// Someone who follows a session's events.
pub(super) struct Follower {
    visit: Visit,
    count: Arc<AtomicUsize>,
    task: AbortOnDropHandle<()>,
}

impl Waiter {
    pub(super) fn check(&self) -> Result<(), Violation> {
        let Visit { world, session, .. } = &self.visit;
        let in_vain = self.prompt.as_ref().is_some_and(|id| world.witness.has_ended(session, id));
        let fault = format_args!("the outcome of {:?} never reached its waiter", self.prompt);
        Promise::Progress.demand(self.task.is_finished() || self.visit.is_over() || !in_vain, fault)
    }
}

impl Follower {
    pub(super) fn check(&self) -> Result<(), Violation> {
        let Visit { world, session, .. } = &self.visit;
        let count = self.count.load(Ordering::Relaxed);
        let has_all = count as u64 == world.witness.length(session);
        let fault = format_args!("a subscriber of {session} never got event {count}");
        Promise::Progress.demand(self.task.is_finished() || self.visit.is_over() || has_all, fault)
    }
}

/// A user's dealings with one session. They are not judged once it has been deleted.
#[derive(Clone)]
pub(super) struct Visit {
    world: Arc<World>,
    session: SessionId,
    life: usize,
}

impl Visit {
    pub(super) fn begin(world: &Arc<World>, session: &SessionId) -> Self {
        Self { world: world.clone(), session: session.clone(), life: world.witness.life(session) }
    }

    pub(super) fn is_over(&self) -> bool {
        self.world.witness.life(&self.session) != self.life
    }

    /// Passes on what a call gave. A refusal or a simulated fault is no news, but any other error is.
    fn heard<T>(&self, result: Result<T, Error>) -> Option<T> {
        if self.is_over() {
            return None;
        }
        let expected = |error: &Error| match error.kind() {
            ErrorKind::Conflict | ErrorKind::Unavailable | ErrorKind::Invalid => true,
            _ if matches!(error, Error::Rejected(Rejection::NoSchedule(_))) => true,
            _ => *error == Error::Store(StoreError::Refused("a simulated fault".into())),
        };
        let unexpected = result.as_ref().err().filter(|error| !expected(error));
        let fault =
            |error| Err(Promise::Progress.broken(format_args!("a user's call failed: {error}")));
        self.world.witness.note(unexpected.map_or(Ok(()), fault));
        result.ok()
    }
}

/// Makes one call on `session`, and does not try again.
pub(super) fn call<Fut>(
    cluster: &Cluster,
    session: SessionId,
    call: impl FnOnce(Runtime, Session) -> Fut + Send + 'static,
) where
    Fut: Future<Output = Result<(), Error>> + Send,
{
    let Some(process) = cluster.any_process() else { return };
    let visit = Visit::begin(&cluster.world, &session);
    cluster.spawn(async move {
        let runtime = &process.runtime;
        let call = async {
            call(runtime.clone(), workers::open(&visit.world, runtime, &session).await?).await
        };
        visit.heard(process.serve(call).await);
    });
}

/// Sends the prompt `number` until a process acknowledges or refuses it. The number fixes all of
/// it but `resume`, so a second call with one number is an exact retry.
pub(super) async fn prompt(cluster: Arc<Cluster>, session: SessionId, number: u64, resume: bool) {
    let world = &cluster.world;
    loop {
        if let Some(process) = cluster.any_process() {
            let visit = Visit::begin(world, &session);
            let since = world.witness.length(&session);
            let send = async {
                let session = workers::open(world, &process.runtime, &session).await?;
                let delivery =
                    if number.is_multiple_of(3) { Delivery::Queue } else { Delivery::Steer };
                let mut prompt = session.prompt(format!("Do task {number}")).delivery(delivery);
                if number % 10 == 4 {
                    prompt = prompt.output_schema(json!({ "type": "object" }));
                }
                prompt.id(format!("p{number}")).resume(resume).await
            };
            let sent = process.serve(send).await;
            if !sent.as_ref().is_err_and(Error::is_retryable) {
                if let Some(receipt) = visit.heard(sent) {
                    world.count("user: prompt acknowledged");
                    world.witness.acknowledge(&session, receipt.id(), resume.then_some(since));
                    await_outcome(visit, &process, receipt);
                }
                return;
            }
        }
        world.count("user: prompt sent again after an error");
        world.clock.sleep_until(world.clock.now() + RETRY_PAUSE).await;
    }
}

fn await_outcome(visit: Visit, process: &Process, receipt: Receipt) {
    let waiter = visit.clone();
    let prompt = Some(receipt.id().clone());
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        if let Some(outcome) = waiter.heard(receipt.outcome().await) {
            waiter.world.count("user: outcome received");
            waiter.world.witness.conclude(&waiter.session, receipt.id(), &outcome);
        }
    }));
    lock(&process.waiters).insert(visit.session.clone(), Waiter { visit, prompt, task });
}

pub(super) fn interrupt(cluster: &Cluster, session: SessionId) {
    let Some(process) = cluster.any_process() else { return };
    let visit = Visit::begin(&cluster.world, &session);
    let open = workers::open(&cluster.world, &process.runtime, &session);
    let waiter = visit.clone();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        waiter.heard(async { open.await?.interrupt().await }.await);
    }));
    lock(&process.waiters).insert(session, Waiter { visit, prompt: None, task });
}

pub(super) fn follow(cluster: &Cluster, session: SessionId) {
    let Some(process) = cluster.any_process() else { return };
    let visit = Visit::begin(&cluster.world, &session);
    let count = Arc::new(AtomicUsize::new(0));
    let open = workers::open(&cluster.world, &process.runtime, &session);
    let reader = visit.clone();
    let counter = count.clone();
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        let Some(session) = reader.heard(open.await) else { return };
        let mut updates = session.subscribe(0);
        while let Some(update) = updates.next().await.and_then(|update| reader.heard(update)) {
            if let Update::Event(record) = update {
                let count = counter.fetch_add(1, Ordering::Relaxed);
                reader.world.witness.deliver(session.id(), count, &record);
            }
        }
    }));
    lock(&process.followers).push(Follower { visit, count, task });
}

pub(super) async fn answer(
    world: Arc<World>,
    runtime: Runtime,
    session: Session,
) -> Result<(), Error> {
    for Request { id, body, .. } in session.requests().await? {
        let answer = match (body, world.number(0..6)) {
            (_, 0) => Answer::Deny { reason: None },
            (RequestBody::Approval { .. }, 1) => Answer::AllowSession,
            (RequestBody::Approval { .. }, _) => Answer::Allow,
            _ => Answer::Text { text: "The first".into() },
        };
        runtime.answer(id, answer, "person").await?;
    }
    Ok(())
}

/// Does what each session that waits or is parked asks of a person. Returns whether any does.
pub(super) async fn unblock_sessions(cluster: &Cluster) -> bool {
    let mut needed = false;
    for id in cluster.world.witness.sessions() {
        let row = cluster.world.store.session(&id).await.ok().flatten();
        let world = cluster.world.clone();
        let is_staged = row.as_ref().is_some_and(|row| row.details.revert.is_some());
        match row.map(|row| row.status) {
            Some(Status::Waiting) if is_staged => {
                call(cluster, id, |_, session| async move { session.clear_revert().await });
            }
            Some(Status::Waiting) => call(cluster, id, |runtime, it| answer(world, runtime, it)),
            Some(Status::Parked) => call(cluster, id, |_, session| async move {
                session.clear_revert().await?;
                if session.info().await?.profile.caller.is_none() {
                    session.configure(|setup| *setup = Default::default()).await?;
                }
                session.wake().await
            }),
            _ => continue,
        }
        needed = true;
    }
    needed
}
