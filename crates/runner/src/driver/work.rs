//! What a run has in flight: its stream, its calls and its timers. Effects go in, signals come out.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use abide_domain::{
    Assembled, Effect, Environment, Invocation, Signal, State, ToolEnd, ports::StoreError,
};
use abide_schema::{FailureKind, PartIndex, ProviderError, Timestamp};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    blobs::SessionBlobs,
    desk::Desk,
    prepare::{Prepared, Preparing, prepare},
    response::{Response, Yield},
    tool::Host,
};
use crate::{Error, agent::Binding, shared::Shared};

const MAX_NOTES: usize = 16;
/// How much of a stream is taken before anything else gets a turn.
const MAX_BURST: usize = 128;

/// What the run's own tasks tell it.
pub(super) enum Note {
    Progress(PartIndex, String),
    LeaseLapsed,
    ClaimLost,
}

pub(super) struct Work {
    /// What has happened and is not yet decided on.
    pub(super) pending: Vec<Signal>,
    /// Why the run is handing over.
    pub(super) failure: Option<Error>,
    prepared: Option<Prepared>,
    preparing: Option<Preparing>,
    /// Rings when `pending` has waited long enough, or the domain's timer is due.
    alarm: Option<(Timestamp, BoxFuture<'static, ()>)>,
    response: Option<Response>,
    tools: JoinSet<(PartIndex, ToolEnd)>,
    cancel: CancellationToken,
    blobs: Arc<SessionBlobs>,
    notes: mpsc::Sender<Note>,
    noted: mpsc::Receiver<Note>,
}

impl Work {
    pub(super) fn new(desk: &Desk, prepared: Option<Prepared>) -> Self {
        let shared = desk.shared.clone();
        let session = desk.channel.session.clone();
        let (notes, noted) = mpsc::channel(MAX_NOTES);
        Self {
            pending: Vec::new(),
            failure: None,
            prepared,
            preparing: None,
            alarm: None,
            response: None,
            tools: JoinSet::new(),
            cancel: CancellationToken::new(),
            blobs: Arc::new(SessionBlobs { shared, session }),
            notes,
            noted,
        }
    }

    pub(super) fn notes(&self) -> mpsc::Sender<Note> {
        self.notes.clone()
    }

    pub(super) fn environment(&self) -> Option<&Environment> {
        self.prepared.as_ref().map(|prepared| &prepared.environment)
    }

    pub(super) fn take_pending(&mut self) -> Vec<Signal> {
        self.alarm = None;
        std::mem::take(&mut self.pending)
    }

    /// Collects all that is ready. Completes once there is something to commit.
    pub(super) fn gather(
        &mut self,
        desk: &mut Desk,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Error>> {
        while let Poll::Ready(Some(note)) = self.noted.poll_recv(cx) {
            self.pending.push(match note {
                Note::Progress(part, text) => Signal::Progress(part, text),
                Note::LeaseLapsed => Signal::Drain,
                Note::ClaimLost => return Poll::Ready(Err(StoreError::Fenced.into())),
            });
        }
        self.gather_response(desk, cx);
        while let Poll::Ready(Some(ended)) = self.tools.poll_join_next(cx) {
            // A call's panic is caught inside its task, so this is the async runtime going down.
            let (part, end) = ended.map_err(|_| Error::ShutDown)?;
            self.pending.push(Signal::ToolEnded(part, end));
        }
        if let Some(Poll::Ready(result)) = self.preparing.as_mut().map(|it| it.poll_unpin(cx)) {
            let signal = self.finish_preparing(result);
            self.pending.push(signal);
        }
        let barrier = self.pending.iter().any(Signal::is_barrier) || !desk.held.is_empty();
        if barrier || self.pending.len() >= MAX_BURST || self.poll_alarm(desk, cx) {
            return Poll::Ready(Ok(()));
        }
        Poll::Pending
    }

    fn gather_response(&mut self, desk: &mut Desk, cx: &mut Context<'_>) {
        for _ in 0..MAX_BURST {
            let Some(Poll::Ready(next)) = self.response.as_mut().map(|it| it.poll(cx)) else {
                return;
            };
            match next {
                Yield::Item(None) => {}
                Yield::Item(Some(Assembled::Output(output))) => {
                    self.pending.push(Signal::Output(output))
                }
                Yield::Item(Some(Assembled::Delta(delta))) => desk.show(delta),
                Yield::End(error) => self.close_response(error),
            }
        }
        cx.waker().wake_by_ref();
    }

    fn close_response(&mut self, error: Option<ProviderError>) {
        if let Some(response) = self.response.take() {
            self.pending.extend(response.close(error).map(Signal::Output));
        }
    }

    fn poll_alarm(&mut self, desk: &Desk, cx: &mut Context<'_>) -> bool {
        let Shared { clock, options, .. } = &*desk.shared;
        let overdue = (!self.pending.is_empty()).then(|| clock.now() + options.commit_delay);
        if let Some(at) = overdue.into_iter().chain(desk.machine.wake_at()).min()
            && self.alarm.as_ref().is_none_or(|(set, _)| at < *set)
        {
            self.alarm = Some((at, clock.sleep_until(at)));
        }
        self.alarm.take_if(|(_, sleep)| sleep.poll_unpin(cx).is_ready()).is_some()
    }

    /// Begins to prepare, unless that has begun. Returns the result if it is ready at once.
    pub(super) fn prepare(&mut self, shared: &Arc<Shared>, state: &State) -> Option<Signal> {
        if self.preparing.is_some() {
            return None;
        }
        let preparing = prepare(shared, state, self.prepared.as_ref());
        let result = self.preparing.insert(preparing).now_or_never()?;
        Some(self.finish_preparing(result))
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
    pub(super) fn act(&mut self, desk: &Desk, effect: Effect) -> Result<(), Error> {
        match effect {
            Effect::Request(request, assembler) => {
                let provider = self.binding()?.provider.clone();
                let blobs = self.blobs.clone();
                self.response = Some(Response::open(provider, request, assembler, blobs));
            }
            Effect::StartTool(call) => self.start_tool(desk, call)?,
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

    fn binding(&self) -> Result<&Binding, Error> {
        let prepared = self.prepared.as_ref();
        Ok(&prepared.ok_or_else(|| Error::unrunnable("the run has no agent"))?.binding)
    }

    fn start_tool(&mut self, desk: &Desk, call: Invocation) -> Result<(), Error> {
        let tool = self.binding()?.tools.iter().find(|tool| tool.spec().name == call.name);
        let tool = tool.cloned().ok_or_else(|| Error::unrunnable("a tool has changed its name"))?;
        let host =
            Host::new(call.part, self.blobs.clone(), self.cancel.child_token(), self.notes());
        let run = host.run(tool, desk.state().profile().clone(), call);
        self.tools.spawn(desk.shared.tasks.track_future(run));
        Ok(())
    }

    /// Drops the stream, cancels the calls, and waits for their clean-up.
    pub(super) async fn cancel_all(&mut self) {
        self.response = None;
        self.cancel.cancel();
        while self.tools.join_next().await.is_some() {}
    }
}
