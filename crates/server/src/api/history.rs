//! What a session has said and stored.

use abide_runner::{Blob, Message, MessageKind, MessageQuery, Seq, Todo};
use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Reply;
use crate::{
    extract::{Body, Ids, Params, Readable, Writable},
    json::Json,
    openapi::{Describe, Operation},
    page::{self, Limit, Page},
    problem::{Code, Problem},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    /// Only messages of this type.
    #[serde(rename = "type")]
    kind: Option<MessageKind>,
    /// Default: `asc`.
    order: Option<Order>,
    /// The `next` of the page before, or the `seq` of the message to read on from.
    cursor: Option<Seq>,
    #[serde(default)]
    limit: Limit,
}

/// Oldest first, or newest first.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

pub(crate) async fn messages(
    Readable(session, _): Readable,
    Params(filter): Params<Filter>,
) -> Reply<Page<Message>> {
    let limit = filter.limit.get()?;
    let query = MessageQuery::default()
        .kind(filter.kind)
        .after(filter.cursor)
        .newest_first(filter.order == Some(Order::Desc))
        .limit(limit + 1);
    let (messages, stopped_early) = session.messages_within(&query, page::MAX_BYTES).await?;
    Ok(Json(Page::read(messages, limit, stopped_early, |message| message.seq)))
}

pub(crate) async fn todos(Readable(session, _): Readable) -> Reply<Page<Todo>> {
    Ok(Json(Page::whole(session.todos().await?)))
}

/// Always `application/octet-stream`: a tool chose these bytes, and no browser may render them.
pub(crate) struct Download(Blob);

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        self.0.bytes().to_vec().into_response()
    }
}

impl Describe for Download {
    fn describe(operation: &mut Operation) {
        operation.respond(200, "Its bytes.", json!({ "application/octet-stream": {} }));
    }
}

pub(crate) async fn blob(Readable(session, _): Readable, ids: Ids) -> Result<Download, Problem> {
    let blob = session.blob(&ids.get("blob")?).await?;
    blob.map(Download).ok_or_else(|| Problem::new(Code::NotFound, "the session has no such blob"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NextPrompt {
    /// A prompt to take as sent. It is not stored.
    text: Option<String>,
}

/// A provider's request, byte for byte.
pub(crate) struct RequestBody(Vec<u8>);

impl IntoResponse for RequestBody {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}

impl Describe for RequestBody {
    fn describe(operation: &mut Operation) {
        let content = json!({ "application/json": { "schema": { "type": "object", "additionalProperties": true } } });
        operation.respond(200, "The body, in the model's own protocol.", content);
    }
}

/// It reads the session's context sources, and so takes the right to prompt it.
pub(crate) async fn next_request(
    Writable(session): Writable,
    Body(NextPrompt { text }): Body<NextPrompt>,
) -> Result<RequestBody, Problem> {
    Ok(RequestBody(session.next_request(text.as_deref()).await?.body))
}
