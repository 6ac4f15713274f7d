//! What a run has in flight: its stream, its calls and its timers. Effects go in, signals come out.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use abide_domain::{
    Assembled, Effect, Environment, Invocation, Signal, ToolEnd, ports::StoreError,
};
use abide_schema::{FailureKind, PartIndex, ProviderError, Timestamp};
use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    blobs::SessionBlobs,
    prepare::{Prepared, Preparing, prepare},
    response::{Response, StreamStep},
    tool::RunningCall,
    writer::SessionWriter,
};
use crate::{Error, api::agent::BoundAgent, shared::Shared};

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
    /// Fires when `pending` has waited long enough, or the domain's timer is due.
    timer: Option<(Timestamp, BoxFuture<'static, ()>)>,
    /// Yields a signal at each stage of a shutdown.
    shutdown: BoxStream<'static, Signal>,
    response: Option<Response>,
    tools: JoinSet<(PartIndex, ToolEnd)>,
    cancel: CancellationToken,
    blobs: Arc<SessionBlobs>,
    reports: mpsc::Sender<TaskReport>,
    received: mpsc::Receiver<TaskReport>,
}

impl Work {
    pub(super) fn new(writer: &SessionWriter, prepared: Option<Prepared>) -> Self {
        let shared = writer.shared.clone();
        let session = writer.channel.session.clone();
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
            timer: None,
            response: None,
            tools: JoinSet::new(),
            cancel: CancellationToken::new(),
            blobs: Arc::new(SessionBlobs { shared, session }),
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
        self.timer = None;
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
            let (part, end) = ended.map_err(|_| Error::ShutDown)?;
            self.pending.push(Signal::ToolEnded(part, end));
        }
        if let Some(Poll::Ready(result)) = self.preparing.as_mut().map(|it| it.poll_unpin(cx)) {
            let signal = self.finish_preparing(result);
            self.pending.push(signal);
        }
        let barrier = self.pending.iter().any(Signal::is_barrier) || !writer.held_deltas.is_empty();
        if barrier || self.pending.len() >= MAX_BURST || self.poll_timer(writer, cx) {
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
                StreamStep::End(error) => self.close_response(error),
            }
        }
        cx.waker().wake_by_ref();
    }

    fn close_response(&mut self, error: Option<ProviderError>) {
        if let Some(response) = self.response.take() {
            self.pending.extend(response.close(error).map(Signal::Output));
        }
    }

    fn poll_timer(&mut self, writer: &SessionWriter, cx: &mut Context<'_>) -> bool {
        let Shared { clock, options, .. } = &*writer.shared;
        let overdue = (!self.pending.is_empty()).then(|| clock.now() + options.commit_delay);
        if let Some(at) = overdue.into_iter().chain(writer.machine.wake_at()).min()
            && self.timer.as_ref().is_none_or(|(set, _)| at < *set)
        {
            self.timer = Some((at, clock.sleep_until(at)));
        }
        self.timer.take_if(|(_, sleep)| sleep.poll_unpin(cx).is_ready()).is_some()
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
    pub(super) fn perform(&mut self, writer: &SessionWriter, effect: Effect) -> Result<(), Error> {
        match effect {
            Effect::Request(request, assembler) => {
                let provider = self.agent()?.provider.clone();
                let blobs = self.blobs.clone();
                self.response = Some(Response::open(provider, request, assembler, blobs));
            }
            Effect::Prepare => {
                let last = self.prepared.as_ref();
                self.preparing = Some(prepare(&writer.shared, writer.state(), last));
            }
            Effect::StartTool(call) => self.start_tool(writer, call)?,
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

    fn agent(&self) -> Result<&BoundAgent, Error> {
        let prepared = self.prepared.as_ref();
        Ok(&prepared.ok_or_else(|| Error::unrunnable("the run has no agent"))?.agent)
    }

    fn start_tool(&mut self, writer: &SessionWriter, call: Invocation) -> Result<(), Error> {
        let tool = self.agent()?.tools.iter().find(|tool| tool.spec().name == call.name);
        let tool = tool.cloned().ok_or_else(|| Error::unrunnable("a tool has changed its name"))?;
        let host = RunningCall::new(
            call.part,
            self.blobs.clone(),
            self.cancel.child_token(),
            self.reports(),
        );
        let run = host.run(tool, writer.state().profile().clone(), call);
        self.tools.spawn(writer.shared.tasks.track_future(run));
        Ok(())
    }

    /// Drops the stream, and tells the calls to stop.
    pub(super) fn cancel_all(&mut self) {
        self.response = None;
        self.cancel.cancel();
    }

    /// Ready when no call is running. Their results are dropped.
    pub(super) fn poll_calls_returned(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while ready!(self.tools.poll_join_next(cx)).is_some() {}
        Poll::Ready(())
    }
}
