//! What a run has in flight: its stream, its calls and its timers. Effects go in, signals come out.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use abide_domain::{
    Assembled, CallRules, Effect, Environment, GuardVerdict, Invocation, LONGEST_HELD_WAIT, Signal,
    ports::{CancelReason, GuardedCall, StoreError, Token},
};
use abide_schema::{DeltaKind, FailureKind, PartIndex, ProviderError, Timestamp};
use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    blobs::SessionBlobs,
    cancel::Cancellation,
    prepare::{Prepared, Preparing, prepare},
    response::{Response, StreamStep},
    tool::RunningCall,
    writer::SessionWriter,
};
use crate::{Error, api::agent::BoundAgent, shared::Options};

const MAX_REPORTS: usize = 16;
/// How much of a stream is taken before anything else gets a turn.
const MAX_BURST: usize = 128;

/// What the run's own tasks tell it.
pub(super) enum TaskReport {
    Progress(PartIndex, String),
    LeaseExpired,
    ClaimLost,
}

/// Owns the stream, the tasks of the calls and the timers. Dropping it stops them all.
pub(super) struct Work {
    /// What has happened and is not yet decided on.
    pending: Vec<Signal>,
    /// Why the agent could not be prepared, if that is why the run is handing over.
    failure: Option<Error>,
    prepared: Option<Prepared>,
    preparing: Option<Preparing>,
    /// Fires when `pending` has waited long enough for a flush to share.
    commit_delay: Option<BoxFuture<'static, ()>>,
    /// Fires at the end of the domain's wait until this time.
    wait: Option<(Timestamp, BoxFuture<'static, ()>)>,
    /// Yields a signal at each stage of a shutdown.
    shutdown: BoxStream<'static, Signal>,
    response: Option<Response>,
    /// The calls and the guards that are running.
    tools: JoinSet<Signal>,
    cancel: Cancellation,
    reports: mpsc::Sender<TaskReport>,
    received: mpsc::Receiver<TaskReport>,
}

impl Work {
    pub(super) fn new(writer: &SessionWriter, prepared: Option<Prepared>) -> Self {
        let shared = &writer.shared;
        let (reports, received) = mpsc::channel(MAX_REPORTS);
        let draining = shared.draining.clone().cancelled_owned().map(|()| Signal::Drain);
        let aborting = shared.aborting.clone().cancelled_owned().map(|()| Signal::Abort);
        Self {
            // With no agent the run only settles an interrupt. Later work begins a new run.
            pending: if prepared.is_none() { vec![Signal::Drain] } else { Vec::new() },
            shutdown: stream::once(draining).chain(stream::once(aborting)).boxed(),
            failure: None,
            prepared,
            preparing: None,
            commit_delay: None,
            wait: None,
            response: None,
            tools: JoinSet::new(),
            cancel: Cancellation::default(),
            reports,
            received,
        }
    }

    pub(super) fn reports(&self) -> mpsc::Sender<TaskReport> {
        self.reports.clone()
    }

    pub(super) fn environment(&self) -> Option<&Environment> {
        self.prepared.as_ref().map(|prepared| &prepared.environment)
    }

    pub(super) fn into_failure(self) -> Option<Error> {
        self.failure
    }

    pub(super) fn take_pending(&mut self) -> Vec<Signal> {
        self.commit_delay = None;
        std::mem::take(&mut self.pending)
    }

    /// Collects all that is ready. Completes once there is something to commit.
    pub(super) fn gather(
        &mut self,
        writer: &mut SessionWriter,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        while let Poll::Ready(Some(report)) = self.received.poll_recv(cx) {
            self.pending.push(match report {
                TaskReport::Progress(part, text) => Signal::Progress(part, text),
                TaskReport::LeaseExpired => Signal::Drain,
                TaskReport::ClaimLost => return Poll::Ready(Err(StoreError::Fenced.into())),
            });
        }
        while let Poll::Ready(Some(stage)) = self.shutdown.poll_next_unpin(cx) {
            self.pending.push(stage);
        }
        self.gather_response(writer, cx);
        while let Poll::Ready(Some(ended)) = self.tools.poll_join_next(cx) {
            // A call's panic is caught inside its task, so this is the async runtime going down.
            self.pending.push(ended.map_err(|_| Error::ShutDown)?);
        }
        if let Some(Poll::Ready(result)) = self.preparing.as_mut().map(|it| it.poll_unpin(cx)) {
            let signal = self.finish_preparing(result);
            self.pending.push(signal);
        }
        self.gather_wait(writer, cx);
        let has_barrier = self.pending.iter().any(|signal| writer.machine.is_barrier(signal));
        // A person is waiting to read text, and not the start of a call's arguments.
        let has_text = writer.held_deltas.iter().any(|delta| delta.kind != DeltaKind::ToolInput);
        let is_full = self.pending.len().max(writer.held_deltas.len()) >= MAX_BURST;
        if has_barrier || has_text || is_full || self.poll_commit_delay(writer, cx) {
            return Poll::Ready(Ok(()));
        }
        Poll::Pending
    }

    fn gather_response(&mut self, writer: &mut SessionWriter, cx: &mut Context<'_>) {
        for _ in 0..MAX_BURST {
            let Some(Poll::Ready(next)) = self.response.as_mut().map(|it| it.poll(cx)) else {
                return;
            };
            match next {
                StreamStep::Item(None) => {}
                StreamStep::Item(Some(Assembled::Output(output))) => {
                    self.pending.push(Signal::Output(output))
                }
                StreamStep::Item(Some(Assembled::Delta(delta))) => writer.publish_delta(delta),
                StreamStep::End(error) => self.close_response(writer, error),
            }
        }
        cx.waker().wake_by_ref();
    }

    fn close_response(&mut self, writer: &SessionWriter, error: Option<ProviderError>) {
        if let Some(response) = self.response.take() {
            self.pending.extend(response.close(&writer.shared, error).map(Signal::Output));
        }
    }

    /// The wait is measured from when it begins, so a clock that is set back does not stretch it.
    fn gather_wait(&mut self, writer: &SessionWriter, cx: &mut Context<'_>) {
        let wake_at = writer.machine.wake_at();
        if self.wait.as_ref().map(|(at, _)| *at) != wake_at {
            let shared = &writer.shared;
            // A longer wait means that the clock was set back since the decision.
            let length = |at: Timestamp| at.since(shared.clock.now()).min(LONGEST_HELD_WAIT);
            self.wait = wake_at.map(|at| (at, shared.sleep(length(at))));
        }
        if let Some((at, _)) = self.wait.take_if(|(_, sleep)| sleep.poll_unpin(cx).is_ready()) {
            self.pending.push(Signal::WaitOver(at));
        }
    }

    fn poll_commit_delay(&mut self, writer: &SessionWriter, cx: &mut Context<'_>) -> bool {
        if !self.pending.is_empty() && self.commit_delay.is_none() {
            let Options { commit_delay, commit_delay_in_response, .. } = writer.shared.options;
            let delay =
                if self.response.is_some() { commit_delay_in_response } else { commit_delay };
            self.commit_delay = Some(writer.shared.sleep(delay));
        }
        self.commit_delay.take_if(|sleep| sleep.poll_unpin(cx).is_ready()).is_some()
    }

    fn finish_preparing(&mut self, result: Result<Prepared, Error>) -> Signal {
        self.preparing = None;
        match result {
            Ok(prepared) => Signal::Prepared(self.prepared.insert(prepared).environment.clone()),
            Err(error) => {
                self.failure = Some(error);
                Signal::Drain
            }
        }
    }

    /// Only for an effect whose decision has committed.
    pub(super) fn perform(
        &mut self,
        writer: &SessionWriter,
        token: Token,
        effect: Effect,
    ) -> Result<(), Error> {
        let blobs = || {
            Arc::new(SessionBlobs {
                shared: writer.shared.clone(),
                session: writer.session().clone(),
                token,
            })
        };
        match effect {
            Effect::Request(request, assembler) => {
                let provider = self.agent()?.provider_for(&request)?;
                self.response =
                    Some(Response::open(&writer.shared, provider, request, *assembler, blobs()));
            }
            Effect::Prepare => {
                let last = self.prepared.as_ref();
                self.preparing = Some(prepare(&writer.shared, writer.state(), last));
            }
            Effect::StartTool(call) => self.start_tool(writer, call, blobs())?,
            Effect::AskGuards(call) => self.ask_guards(writer, call)?,
            Effect::Cancel(reason) => {
                std::mem::take(&mut self.cancel).cancel(reason);
                self.close_response(
                    writer,
                    Some(ProviderError::new(FailureKind::Interrupted, "Cancelled")),
                );
            }
            Effect::Wake => {}
        }
        Ok(())
    }

    fn agent(&self) -> Result<&BoundAgent, Error> {
        let prepared = self.prepared.as_ref();
        Ok(&prepared.ok_or_else(|| Error::unrunnable("the run has no agent"))?.agent)
    }

    fn start_tool(
        &mut self,
        writer: &SessionWriter,
        call: Invocation,
        blobs: Arc<SessionBlobs>,
    ) -> Result<(), Error> {
        let tool = self.agent()?.tools.iter().find(|tool| tool.spec().name == call.name);
        let tool = tool.cloned().ok_or_else(|| Error::unrunnable("a tool has changed its name"))?;
        let profile = writer.state().profile().clone();
        let rules = CallRules::new(self.agent()?.spec.clone(), profile.clone(), &call);
        let running = RunningCall::new(&call, rules, blobs, self.cancel.for_call(), self.reports());
        let agent = self.agent()?;
        let guards = agent.spec.guarded.has_after(&call.name).then(|| agent.guards.clone());
        let run = running
            .run(tool, guards, profile, call)
            .map(|(part, end)| Signal::ToolEnded(part, end));
        self.tools.spawn(writer.shared.tasks.track_future(run));
        Ok(())
    }

    fn ask_guards(&mut self, writer: &SessionWriter, call: Invocation) -> Result<(), Error> {
        let Invocation { part, name, input, key, .. } = call;
        let call = GuardedCall::new(writer.state().profile().clone(), name, input, key);
        let guards = self.agent()?.guards.clone();
        let shared = writer.shared.clone();
        let cancel = self.cancel.for_call();
        self.tools.spawn(writer.shared.tasks.track_future(async move {
            let verdict = tokio::select! {
                biased;
                () = cancel.cancelled() => GuardVerdict::deny("its guards were cancelled."),
                verdict = guards.verdict(&shared, &call) => verdict,
            };
            Signal::Guarded(part, verdict)
        }));
        Ok(())
    }

    /// Drops the stream, and tells the calls to stop.
    pub(super) fn cancel_all(&mut self) {
        self.response = None;
        self.cancel.cancel(CancelReason::Shutdown);
    }

    /// Ready when no call is running. Their results are dropped.
    pub(super) fn poll_calls_returned(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while ready!(self.tools.poll_join_next(cx)).is_some() {}
        Poll::Ready(())
    }
}
