//! Admitting prompts, and following them to their outcome.

use std::time::Duration;

use abide_runner::{
    Delivery, Input, Outcome, PromptBuilder, PromptId, Retry, Seq, Session, SessionId, Timestamp,
};
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Reply;
use crate::{
    auth::caller::Caller,
    extract::{Body, Ids, Params, Readable, Traceparent, Writable},
    json::Json,
    openapi::{Describe, Operation},
    page::{Page, Paging},
    problem::{Code, Problem},
};

const MAX_WAIT_SECONDS: u64 = 300;

/// A prompt to admit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct NewPrompt {
    /// Its idempotency key. With one, the request is safe to repeat.
    id: Option<PromptId>,
    /// What is asked.
    #[schemars(length(min = 1))]
    text: String,
    /// When it enters the conversation. Default: `steer`.
    delivery: Option<Delivery>,
    /// With false it is only recorded, and runs once the session is resumed. Default: true.
    resume: Option<bool>,
    /// It does not run before this time. If its id is sent again with another time, the first stands.
    at: Option<Timestamp>,
    /// Images that go with it.
    #[serde(default)]
    images: Vec<NewImage>,
    /// PDFs that go with it.
    #[serde(default)]
    pdfs: Vec<NewPdf>,
    /// A JSON Schema that the answer must match.
    output_schema: Option<Map<String, Value>>,
}

/// An image for the model to see.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewImage {
    /// Such as `image/png`.
    media_type: String,
    /// Its bytes, in base64.
    data: String,
}

/// A PDF for the model to read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewPdf {
    /// The file's name.
    name: String,
    /// Its bytes, in base64.
    data: String,
}

/// Proof that a prompt is on disk. A repeated request gets the same one.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Receipt {
    /// The prompt.
    id: PromptId,
    /// Its session.
    session: SessionId,
    /// When it enters the conversation.
    delivery: Delivery,
    /// The event that holds it.
    admitted_seq: Seq,
    /// When it was admitted.
    time_created: Timestamp,
    #[serde(skip)]
    new: bool,
}

impl Receipt {
    fn of(session: &Session, receipt: &abide_runner::Receipt) -> Self {
        let input = receipt.input();
        Self {
            id: input.id.clone(),
            session: session.id().clone(),
            delivery: input.delivery,
            admitted_seq: input.admitted_seq,
            time_created: input.time_created,
            new: receipt.is_new(),
        }
    }
}

impl IntoResponse for Receipt {
    fn into_response(self) -> Response {
        (if self.new { StatusCode::ACCEPTED } else { StatusCode::OK }, Json(self)).into_response()
    }
}

impl Describe for Receipt {
    fn describe(operation: &mut Operation) {
        let content = operation.content::<Self>("application/json");
        operation.respond(200, "An earlier request admitted it.", content.clone());
        operation.respond(202, "It is admitted.", content);
    }
}

pub(crate) async fn send(
    caller: Caller,
    Writable(session): Writable,
    Traceparent(traceparent): Traceparent,
    Body(new): Body<NewPrompt>,
) -> Result<Receipt, Problem> {
    let resume = new.resume.unwrap_or(true);
    if resume && new.at.is_none_or(|at| at <= caller.runtime.clock().now()) {
        session.check_room(new.id.as_ref()).await?;
    }
    let mut prompt = session.prompt(new.text).delivery(new.delivery.unwrap_or_default());
    prompt = traceparent.into_iter().fold(prompt, PromptBuilder::traceparent);
    if let Some(id) = new.id {
        prompt = prompt.id(id);
    }
    if let Some(time) = new.at {
        prompt = prompt.at(time);
    }
    if let Some(schema) = new.output_schema {
        prompt = prompt.output_schema(schema.into());
    }
    for NewImage { media_type, data } in new.images {
        let invalid = |cause| Problem::invalid(format!("an image's data is not base64: {cause}"));
        prompt = prompt.image(media_type, BASE64_STANDARD.decode(data).map_err(invalid)?);
    }
    for NewPdf { name, data } in new.pdfs {
        let invalid = |cause| Problem::invalid(format!("a PDF's data is not base64: {cause}"));
        prompt = prompt.pdf(name, BASE64_STANDARD.decode(data).map_err(invalid)?);
    }
    Ok(Receipt::of(&session, &prompt.resume(resume).await?))
}

/// A retry to ask for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewRetry {
    /// Its idempotency key, which no prompt of the session may have. With one, the request is safe
    /// to repeat.
    id: Option<PromptId>,
}

pub(crate) async fn retry(
    Writable(session): Writable,
    Body(NewRetry { id }): Body<NewRetry>,
) -> Result<Receipt, Problem> {
    session.check_room(id.as_ref()).await?;
    let retry = id.into_iter().fold(session.retry(), Retry::id);
    Ok(Receipt::of(&session, &retry.await?))
}

pub(crate) async fn inbox(
    Readable(session, _): Readable,
    Params(Paging { cursor, limit }): Params<Paging>,
) -> Reply<Page<Input>> {
    let mut inbox = session.inbox().await?;
    inbox.retain(|input| Some(input.admitted_seq) > cursor);
    Ok(Json(Page::cut(inbox, limit.get()?, |input| input.admitted_seq)))
}

/// An admitted prompt, and how it ended.
#[derive(Serialize, JsonSchema)]
pub(crate) struct PromptState {
    #[serde(flatten)]
    input: Input,
    /// Null until it has one. Once set, this never changes.
    outcome: Option<Outcome>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wait {
    /// How many seconds to wait for the outcome.
    #[serde(default)]
    #[schemars(range(max = MAX_WAIT_SECONDS))]
    wait: u64,
}

pub(crate) async fn get(
    caller: Caller,
    Readable(session, _): Readable,
    ids: Ids,
    Params(Wait { wait }): Params<Wait>,
) -> Reply<PromptState> {
    let id: PromptId = ids.get("prompt")?;
    if wait > MAX_WAIT_SECONDS {
        let detail = format!("`wait` is at most {MAX_WAIT_SECONDS}; ask again to wait longer");
        return Err(Problem::invalid(detail));
    }
    if wait > 0 {
        let _permit = caller.stream_permit()?;
        let wait = caller.limit_wait(Duration::from_secs(wait));
        let ended = tokio::time::timeout(wait, session.outcome(&id)).await;
        ended.ok().transpose()?;
    }
    let receipt = session.receipt(&id).await?;
    let input = receipt.input().clone();
    // The input may have ended since it was read, and the two must agree.
    let outcome = if input.verdict.is_some() { receipt.try_outcome().await? } else { None };
    Ok(Json(PromptState { input, outcome }))
}

pub(crate) async fn cancel(Writable(session): Writable, ids: Ids) -> Reply<Input> {
    let input = session.cancel(ids.get::<PromptId>("prompt")?).await?;
    if input.cancelled_seq.is_none() {
        let detail = "the prompt has already entered the conversation; interrupt the session";
        return Err(Problem::new(Code::Conflict, detail));
    }
    Ok(Json(input))
}
