//! Responses of server-sent events.

use std::{marker::PhantomData, str::FromStr, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::{
    openapi::{Describe, Operation},
    problem::Problem,
    streams::StreamPermit,
};

const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The `data` of one event.
pub(crate) trait SseFrame: Serialize + JsonSchema {
    /// What a client sends back to go on after this frame.
    fn id(&self) -> Option<String> {
        None
    }
}

pub(crate) struct EventStream<Frame>(Response, PhantomData<fn() -> Frame>);

impl<Frame: SseFrame> EventStream<Frame> {
    /// Holds `permit` for as long as the response is open.
    pub(crate) fn new(
        frames: impl Stream<Item = Frame> + Send + 'static,
        permit: StreamPermit,
    ) -> Self {
        let events = frames.map(move |frame| {
            let _held = &permit;
            frame.id().into_iter().fold(Event::default(), Event::id).json_data(frame)
        });
        let sse = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
        Self(sse.into_response(), PhantomData)
    }
}

impl<Frame> IntoResponse for EventStream<Frame> {
    fn into_response(self) -> Response {
        // Asks a reverse proxy to pass each frame on at once.
        ([("x-accel-buffering", "no")], self.0).into_response()
    }
}

impl<Frame: SseFrame> Describe for EventStream<Frame> {
    fn describe(operation: &mut Operation) {
        let content = operation.content::<Frame>("text/event-stream");
        operation.respond(200, "Server-sent events. The schema is that of each `data`.", content);
    }
}

pub(crate) struct LastEventId<Id>(pub(crate) Option<Id>);

impl<Id: FromStr, S: Sync> FromRequestParts<S> for LastEventId<Id> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let Some(id) = parts.headers.get("last-event-id").filter(|id| !id.is_empty()) else {
            return Ok(Self(None));
        };
        let id = id.to_str().ok().and_then(|id| id.parse().ok());
        let invalid = || Problem::invalid("`Last-Event-ID` must be the `id` of an event");
        id.map(|id| Self(Some(id))).ok_or_else(invalid)
    }
}

impl<Id> Describe for LastEventId<Id> {
    fn describe(operation: &mut Operation) {
        operation.parameter(json!({
            "name": "Last-Event-ID",
            "in": "header",
            "description": "The last `id` that the client saw. The stream begins after it.",
            "schema": { "type": "string", "pattern": "^[0-9]*$" },
        }));
    }
}
