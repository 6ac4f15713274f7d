//! A session's log and live output, as server-sent events.

use std::{sync::Arc, time::Duration};

use abide_runner::{Delta, Seq, Session, Subscription, Update};
use axum::{
    extract::{FromRequestParts, State},
    http::request::Parts,
    response::{
        IntoResponse, Response,
        sse::{self, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::log::{EventView, setup_field};
use crate::{
    extract::{Params, Readable, SharedState},
    openapi::{Describe, Operation},
    problem::{Code, Problem},
    state::{Access, ServerState},
};

const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The `data` of one server-sent event. Only a durable event has an `id`, which is its `seq`.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Frame {
    Event(EventView),
    Delta(Arc<Delta>),
    Notice(Notice),
}

/// News of the stream itself.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum Notice {
    /// All that was in the log when the stream began has been sent.
    CaughtUp,
    /// The stream ends because of this.
    Error { error: Problem },
}

impl Frame {
    fn encode(&self) -> Result<sse::Event, axum::Error> {
        match self {
            Self::Event(event) => sse::Event::default().id(event.0.seq.to_string()),
            _ => sse::Event::default(),
        }
        .json_data(self)
    }
}

struct Follower {
    state: Arc<ServerState>,
    session: Session,
    updates: Subscription,
    _permit: OwnedSemaphorePermit,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Frame>, Problem> {
        while let Some(update) = self.updates.next().await {
            return Ok(Some(match update? {
                Update::Event(record) => {
                    // The host may have moved the session to another directory.
                    if setup_field(&record).is_some() {
                        self.state.require(Access::Read, &self.session.info().await?.profile)?;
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

pub(crate) struct LastEventId(Option<Seq>);

impl<S: Sync> FromRequestParts<S> for LastEventId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Some(id) = parts.headers.get("last-event-id").filter(|id| !id.is_empty()) else {
            return Ok(Self(None));
        };
        let seq = id.to_str().ok().and_then(|id| id.parse().ok());
        let invalid = || Problem::invalid("`Last-Event-ID` must be the `id` of an event");
        seq.map(|seq| Self(Some(seq))).ok_or_else(invalid)
    }
}

impl Describe for LastEventId {
    fn describe(operation: &mut Operation) {
        operation.parameter(json!({
            "name": "Last-Event-ID",
            "in": "header",
            "description": "The last `id` that the client saw. The stream begins after it.",
            "schema": { "type": "string", "pattern": "^[0-9]*$" },
        }));
    }
}

pub(crate) struct EventStream(Response);

impl IntoResponse for EventStream {
    fn into_response(self) -> Response {
        // Asks a reverse proxy to pass each frame on at once.
        ([("x-accel-buffering", "no")], self.0).into_response()
    }
}

impl Describe for EventStream {
    fn describe(operation: &mut Operation) {
        let content = operation.content::<Frame>("text/event-stream");
        operation.respond(200, "Server-sent events. The schema is that of each `data`.", content);
    }
}

pub(crate) async fn stream(
    State(state): SharedState,
    Readable(session, info): Readable,
    LastEventId(last): LastEventId,
    Params(Start { after }): Params<Start>,
) -> Result<EventStream, Problem> {
    let from = match last.or(after) {
        None => 0,
        Some(seq) if seq <= info.head => seq + 1,
        // The client saw another log, and would silently miss the start of this one.
        Some(seq) => {
            let detail = format!("the session has no event {seq}; read it from the start");
            return Err(Problem::new(Code::Conflict, detail));
        }
    };
    let _permit = state.stream_permit()?;
    let updates = session.subscribe(from);
    let follower = Follower { state, session, updates, _permit };
    let frames = follower.into_frames().map(|frame| frame.encode());
    let sse = Sse::new(frames).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    Ok(EventStream(sse.into_response()))
}
