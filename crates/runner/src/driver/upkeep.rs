//! A session's work that needs no run: acting on deadlines, restoring files, and delivering what it
//! owes others.
//!
//! It takes no slot and no claim, and ends in an ordinary action. A delivery goes through the other
//! session's driver, which may be delivering to this one, so it is polled and never awaited.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use abide_domain::{Action, Outgoing, OutgoingId, Rejection};
use abide_schema::Timestamp;
use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};

use super::{restore::restore_files, writer::SessionWriter};
use crate::{Error, dispatch::mailbox::Command, shared::Shared};

/// How long upkeep that has failed beside a run is left alone.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Upkeep {
    /// The deliveries or the restore in progress.
    owed: Option<BoxFuture<'static, Result<Action, Error>>>,
    /// Fires at the next deadline.
    timer: Option<(Timestamp, BoxFuture<'static, ()>)>,
    pause: Option<BoxFuture<'static, ()>>,
}

impl Upkeep {
    /// Ready with the next action to commit.
    pub(super) fn poll(
        &mut self,
        writer: &SessionWriter,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Action, Error>> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.poll_unpin(cx));
            self.pause = None;
        }
        if self.owed.is_none() && writer.is_served() {
            self.owed = begin_owed_work(writer);
        }
        if let Some(owed) = &mut self.owed {
            let result = ready!(owed.poll_unpin(cx));
            self.owed = None;
            return Poll::Ready(result);
        }
        self.poll_deadline(writer, cx).map(|()| Ok(Action::FireDeadlines))
    }

    fn poll_deadline(&mut self, writer: &SessionWriter, cx: &mut Context<'_>) -> Poll<()> {
        let Some(at) = writer.state().next_deadline().filter(|_| writer.is_served()) else {
            self.timer = None;
            return Poll::Pending;
        };
        let shared = &writer.shared;
        let left = at.since(shared.clock.now());
        if !left.is_zero() {
            self.timer.take_if(|(set_for, _)| *set_for != at);
            ready!(self.timer.get_or_insert_with(|| (at, shared.sleep(left))).1.poll_unpin(cx));
        }
        self.timer = None;
        Poll::Ready(())
    }

    /// Whether there is nothing to do now.
    pub(super) fn is_done(&self, writer: &SessionWriter) -> bool {
        self.owed.is_none() && !writer.has_upkeep()
    }

    pub(super) fn pause(&mut self, shared: &Shared) {
        self.pause = Some(shared.sleep(PAUSE));
    }
}

fn begin_owed_work(writer: &SessionWriter) -> Option<BoxFuture<'static, Result<Action, Error>>> {
    let state = writer.state();
    if let Some(restore) = state.pending_restore() {
        return Some(
            restore_files(writer.shared.clone(), state.profile().clone(), restore.clone()).boxed(),
        );
    }
    state.has_outgoing().then(|| deliver_all(writer.shared.clone(), state.outgoing()).boxed())
}

/// Gives the action that records the deliveries. It fails only if none of them got through.
async fn deliver_all(shared: Arc<Shared>, outgoing: Vec<Outgoing>) -> Result<Action, Error> {
    let results = join_all(outgoing.into_iter().map(|it| deliver(&shared, it))).await;
    let (delivered, failed): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    // The rest is still owed, so its error comes up again once it is all that is left.
    let results = if delivered.is_empty() { failed } else { delivered };
    results.into_iter().collect::<Result<_, _>>().map(Action::RecordDelivered)
}

/// The inner error is a refusal that no later attempt would change.
async fn deliver(
    shared: &Arc<Shared>,
    Outgoing { id, to, action, blob }: Outgoing,
) -> Result<(OutgoingId, Result<(), String>), Error> {
    let command = Command { action, blobs: Vec::from_iter(blob), hook: None };
    match shared.hub.channel(&to).send(shared, command).await {
        Ok(_) => Ok((id, Ok(()))),
        Err(refusal @ (Error::NoSession(_) | Error::Rejected(Rejection::Conflict(_)))) => {
            Ok((id, Err(refusal.to_string())))
        }
        Err(error) => Err(error),
    }
}
