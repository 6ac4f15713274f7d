//! A session's log and live output, as server-sent events.

use std::sync::Arc;

use abide_runner::{Delta, Seq, Session, Subscription, Update};
use futures_util::{Stream, StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::log::{EventView, setup_field};
use crate::{
    auth::caller::Caller,
    extract::{Params, Readable},
    problem::{Code, Problem},
    sse::{EventStream, LastEventId, SseFrame},
    state::Access,
};

/// The `data` of one server-sent event. Only a durable event has an `id`, which is its `seq`.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Frame {
    Event(EventView),
    Delta(Arc<Delta>),
    Notice(Notice),
}

/// News of the stream itself.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Notice {
    /// All that was in the log when the stream began has been sent.
    CaughtUp,
    /// The stream ends because of this.
    Error { error: Problem },
}

impl SseFrame for Frame {
    fn id(&self) -> Option<String> {
        match self {
            Self::Event(event) => Some(event.0.seq.to_string()),
            _ => None,
        }
    }
}

struct Follower {
    caller: Caller,
    session: Session,
    updates: Subscription,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Frame>, Problem> {
        while let Some(update) = self.updates.next().await {
            return Ok(Some(match update? {
                Update::Event(record) => {
                    // The host may have moved the session to another directory.
                    if setup_field(&record).is_some() {
                        self.caller.require(Access::Read, &self.session.info().await?.profile)?;
                    }
                    Frame::Event(EventView(record))
                }
                Update::Delta(delta) => Frame::Delta(delta),
                Update::CaughtUp => Frame::Notice(Notice::CaughtUp),
                _ => continue,
            }));
        }
        Ok(None)
    }

    fn into_frames(self) -> impl Stream<Item = Frame> {
        let frames = stream::try_unfold(self, async |mut follower| {
            Ok(follower.next().await?.map(|frame| (frame, follower)))
        });
        frames.map(|frame| frame.unwrap_or_else(|error| Frame::Notice(Notice::Error { error })))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Start {
    /// Begin after this event. `Last-Event-ID` overrides it.
    after: Option<Seq>,
}

pub(crate) async fn stream(
    caller: Caller,
    Readable(session, info): Readable,
    LastEventId(last): LastEventId<Seq>,
    Params(Start { after }): Params<Start>,
) -> Result<EventStream<Frame>, Problem> {
    let from = match last.or(after) {
        None => 0,
        Some(seq) if seq <= info.head => seq + 1,
        // The client saw another log, and would silently miss the start of this one.
        Some(seq) => {
            let detail = format!("the session has no event {seq}; read it from the start");
            return Err(Problem::new(Code::Conflict, detail));
        }
    };
    let permit = caller.stream_permit()?;
    let updates = session.subscribe(from);
    Ok(EventStream::new(Follower { caller, session, updates }.into_frames(), permit))
}
