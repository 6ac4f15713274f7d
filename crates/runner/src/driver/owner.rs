//! A run's loop: gather what has happened, decide, commit, and only then act.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use abide_domain::{
    Assembled, Decision, Effect, Invocation, Rejection, Signal, ToolEnd,
    ports::{Afterwards, Append, Fence, Grip, StoreError, Token},
};
use abide_schema::{Delta, DeltaKind, FailureKind, PartIndex, Phase, ProviderError, Timestamp};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::JoinSet,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    MAX_CONFLICTS,
    desk::Desk,
    heartbeat,
    prepare::{Prepared, Preparing, prepare},
    response::{Response, Yield},
    tool::{Host, SessionBlobs},
};
use crate::{
    Error,
    hub::{Feed, Job},
};

const MAX_NOTES: usize = 16;
/// How much of a stream is taken before anything else gets a turn.
const MAX_BURST: usize = 128;

/// What the run's own tasks tell it.
pub(super) enum Note {
    Progress(PartIndex, String),
    LeaseLapsed,
    ClaimLost,
}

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
    probation: Option<OwnedSemaphorePermit>,
    prepared: Option<Prepared>,
    preparing: Option<Preparing>,
    /// What has happened and is not yet decided on.
    pending: Vec<Signal>,
    /// When `pending` is committed at the latest, and when the domain's timer is due.
    alarm: Option<(Timestamp, BoxFuture<'static, ()>)>,
    response: Option<Response>,
    tools: JoinSet<(PartIndex, ToolEnd)>,
    cancel: CancellationToken,
    blobs: Arc<SessionBlobs>,
    notes: (mpsc::Sender<Note>, mpsc::Receiver<Note>),
    /// Why the run is handing over.
    failure: Option<Error>,
}

impl<'a> Owner<'a> {
    pub(super) fn new(
        desk: &'a mut Desk,
        replacing: Option<Token>,
        prepared: Option<Prepared>,
        probation: Option<OwnedSemaphorePermit>,
    ) -> Self {
        let blobs =
            SessionBlobs { shared: desk.shared.clone(), session: desk.channel.session.clone() };
        Self {
            desk,
            tenure: Tenure::Seeking { replacing },
            probation,
            prepared,
            preparing: None,
            pending: Vec::new(),
            alarm: None,
            response: None,
            tools: JoinSet::new(),
            cancel: CancellationToken::new(),
            blobs: Arc::new(blobs),
            notes: mpsc::channel(MAX_NOTES),
            failure: None,
        }
    }

    pub(super) async fn drive(mut self) -> Result<(), Error> {
        self.desk.channel.set_owned(true);
        let result = self.run().await;
        if result.is_err() {
            self.wind_down().await;
        }
        self.desk.held.clear();
        self.desk.channel.set_owned(false);
        result.and(self.failure.map_or(Ok(()), Err))
    }

    async fn run(&mut self) -> Result<(), Error> {
        self.flush(false).await?;
        // A letter may have rung the bell while the run began.
        self.desk.channel.bell.notify_one();
        let channel = self.desk.channel.clone();
        while self.desk.machine.is_running() {
            tokio::select! {
                biased;
                () = channel.bell.notified() => self.answer_bell().await?,
                ready = poll_fn(|cx| self.gather(cx)) => {
                    ready?;
                    self.flush(false).await?;
                }
            }
        }
        Ok(())
    }

    /// Serves one errand, so that a flood of them cannot starve the run.
    async fn answer_bell(&mut self) -> Result<(), Error> {
        let shared = &self.desk.shared;
        if shared.draining.is_cancelled() {
            self.pending.push(if shared.aborting.is_cancelled() {
                Signal::Abort
            } else {
                Signal::Drain
            });
        }
        let ready = poll_fn(|cx| Poll::Ready(self.gather(cx))).await?.is_ready();
        let Some(errand) = self.desk.channel.next_errand() else {
            return if ready { self.flush(false).await } else { Ok(()) };
        };
        // What has already happened goes first. The errand is served even if that fails.
        let flushed = self.flush(false).await;
        let foreign = matches!(errand, Job::CatchUp);
        self.desk.serve(errand).await;
        self.desk.channel.bell.notify_one();
        flushed?;
        self.flush(foreign).await
    }

    /// Collects all that is ready. Completes once there is something to commit.
    fn gather(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while let Poll::Ready(Some(note)) = self.notes.1.poll_recv(cx) {
            self.pending.push(match note {
                Note::Progress(part, text) => Signal::Progress(part, text),
                Note::LeaseLapsed => Signal::Drain,
                Note::ClaimLost => return Poll::Ready(Err(StoreError::Fenced.into())),
            });
        }
        self.gather_response(cx);
        while let Poll::Ready(Some(ended)) = self.tools.poll_join_next(cx) {
            // A call's panic is caught inside its task, so this is the async runtime going down.
            let (part, end) = ended.map_err(|_| Error::ShutDown)?;
            self.pending.push(Signal::ToolEnded(part, end));
        }
        if let Some(Poll::Ready(result)) = self.preparing.as_mut().map(|it| it.poll_unpin(cx)) {
            let signal = self.take_prepared(result);
            self.pending.push(signal);
        }
        let barrier = self.pending.iter().any(Signal::is_barrier) || !self.desk.held.is_empty();
        if barrier || self.pending.len() >= MAX_BURST || self.poll_alarm(cx) {
            return Poll::Ready(Ok(()));
        }
        Poll::Pending
    }

    fn gather_response(&mut self, cx: &mut Context<'_>) {
        for _ in 0..MAX_BURST {
            let Some(Poll::Ready(next)) = self.response.as_mut().map(|it| it.poll(cx)) else {
                return;
            };
            match next {
                Yield::Item(None) => {}
                Yield::Item(Some(Assembled::Output(output))) => {
                    self.pending.push(Signal::Output(output))
                }
                Yield::Item(Some(Assembled::Delta(delta))) => self.show(delta),
                Yield::End(error) => self.close_response(error),
            }
        }
        cx.waker().wake_by_ref();
    }

    fn show(&mut self, delta: Delta) {
        if !self.desk.channel.has_subscribers() {
            return;
        }
        let state = self.desk.state();
        let started = delta.kind == DeltaKind::Compaction || delta.part < state.open_parts();
        match state.open_message().filter(|_| started) {
            Some(message) => {
                let delta = Arc::new(Delta { message, ..delta });
                self.desk.channel.publish(|| Feed::Delta(state.length(), delta));
            }
            None => self.desk.held.push(delta),
        }
    }

    fn close_response(&mut self, error: Option<ProviderError>) {
        if let Some(response) = self.response.take() {
            self.pending.extend(response.close(error).map(Signal::Output));
        }
    }

    fn poll_alarm(&mut self, cx: &mut Context<'_>) -> bool {
        let shared = &self.desk.shared;
        let overdue =
            (!self.pending.is_empty()).then(|| shared.clock.now() + shared.options.commit_delay);
        if let Some(at) = overdue.into_iter().chain(self.desk.machine.wake_at()).min()
            && self.alarm.as_ref().is_none_or(|(set, _)| at < *set)
        {
            self.alarm = Some((at, shared.clock.sleep_until(at)));
        }
        self.alarm.take_if(|(_, sleep)| sleep.poll_unpin(cx).is_ready()).is_some()
    }

    fn take_prepared(&mut self, result: Result<Prepared, Error>) -> Signal {
        self.preparing = None;
        match result {
            Ok(prepared) => Signal::Prepared(self.prepared.insert(prepared).environment.clone()),
            Err(error) => {
                self.failure = Some(error);
                Signal::Drain
            }
        }
    }

    /// Commits all that is pending in one append. If the store refuses that, each signal goes
    /// alone, so that the one at fault takes no earlier one along.
    async fn flush(&mut self, confirm_claim: bool) -> Result<(), Error> {
        self.alarm = None;
        let mut signals = std::mem::take(&mut self.pending);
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
                    return committed.effects.into_iter().try_for_each(|effect| self.act(effect));
                }
            }
        }
        Err(StoreError::Conflict.into())
    }

    /// `None` if there is no run to decide for.
    fn decide(&mut self, signals: &mut Vec<Signal>) -> Result<Option<(Decision, Grip)>, Error> {
        let shared = self.desk.shared.clone();
        let (mut decision, now) = (self.desk.machine.decide(), shared.now());
        let grip = match self.tenure {
            Tenure::Over => return Ok(None),
            Tenure::Holding { token, .. } => Grip::Hold(token),
            Tenure::Seeking { replacing } => {
                let environment = self.prepared.as_ref().map(|prepared| &prepared.environment);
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
        if decision.wants_environment() && self.preparing.is_none() {
            let preparing = prepare(&shared, decision.state(), self.prepared.as_ref());
            if let Some(result) = self.preparing.insert(preparing).now_or_never() {
                for signal in [self.take_prepared(result), Signal::Advance] {
                    decision.signal(&signal, now);
                    signals.push(signal);
                }
            }
        }
        Ok(Some((decision, grip)))
    }

    fn update_tenure(&mut self, taken: Option<Token>, afterwards: Afterwards) {
        if afterwards != Afterwards::Keep {
            self.tenure = Tenure::Over;
        } else if let Some(token) = taken {
            let (session, notes) = (self.desk.channel.session.clone(), self.notes.0.clone());
            let heartbeat = heartbeat::start(&self.desk.shared, session, token, notes);
            self.tenure = Tenure::Holding { token, _heartbeat: heartbeat };
        }
    }

    fn act(&mut self, effect: Effect) -> Result<(), Error> {
        match effect {
            Effect::Request(request, assembler) => {
                let provider = self.prepared()?.binding.provider.clone();
                self.response =
                    Some(Response::open(provider, request, assembler, self.blobs.clone()));
            }
            Effect::StartTool(call) => self.start_tool(call)?,
            Effect::Cancel => {
                std::mem::take(&mut self.cancel).cancel();
                self.close_response(Some(ProviderError::new(
                    FailureKind::Interrupted,
                    "Cancelled",
                )));
            }
            Effect::Wake => {}
        }
        Ok(())
    }

    fn prepared(&self) -> Result<&Prepared, Error> {
        self.prepared.as_ref().ok_or_else(|| Error::unrunnable("the run has no agent"))
    }

    fn start_tool(&mut self, call: Invocation) -> Result<(), Error> {
        let tool = self.prepared()?.binding.tools.iter().find(|tool| tool.spec().name == call.name);
        let tool = tool.cloned().ok_or_else(|| Error::unrunnable("a tool has changed its name"))?;
        let (cancel, notes) = (self.cancel.child_token(), self.notes.0.clone());
        let host = Host::new(call.part, self.blobs.clone(), cancel, notes);
        let run = host.run(tool, self.desk.state().profile().clone(), call);
        self.tools.spawn(self.desk.shared.tasks.track_future(run));
        Ok(())
    }

    /// Ends a run that cannot go on. Its claim stays for recovery, unless an interrupt has already
    /// said in the log all that recovery would need.
    async fn wind_down(&mut self) {
        self.desk.machine.abandon_run();
        self.response = None;
        self.cancel.cancel();
        self.desk.serve_until(async { while self.tools.join_next().await.is_some() {} }).await;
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
