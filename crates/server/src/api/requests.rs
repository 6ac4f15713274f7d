//! Approvals and questions.

use std::collections::BTreeMap;

use abide_runner::{
    Answer, Error, Rejection, Request, RequestId, RequestQuery, SessionId, StoreError,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Reply;
use crate::{
    auth::caller::Caller,
    extract::{Body, Ids, Params, Readable},
    json::Json,
    page::{Limit, Page, PageBuilder, cursor_error},
    problem::Problem,
    state::Access,
};

/// Few, because each holds the whole input of its call.
const SCAN_ROWS: usize = 32;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Filter {
    /// Only those of this session and its descendants.
    session: Option<SessionId>,
    /// The `next` of the page before.
    cursor: Option<RequestId>,
    #[serde(default)]
    limit: Limit,
}

pub(crate) async fn list(
    caller: Caller,
    Params(Filter { session, cursor, limit }): Params<Filter>,
) -> Reply<Page<Request>> {
    let limit = limit.get()?;
    let after = match cursor {
        Some(id) => Some(caller.runtime.request(id).await.map_err(cursor_error)?),
        None => None,
    };
    let session = match (session, caller.only_session()) {
        (None, Some(only)) if caller.profile(only).await?.is_none() => {
            return Ok(Json(Page::whole(Vec::new())));
        }
        (named, only) => named.or_else(|| only.cloned()),
    };
    Ok(Json(match session {
        Some(id) => Page::cut(of_session(&caller, &id, after.as_ref()).await?, limit, cursor_of),
        None => of_all(&caller, after.map(|it| it.id), limit).await?,
    }))
}

fn cursor_of(request: &Request) -> RequestId {
    request.id.clone()
}

async fn of_session(
    caller: &Caller,
    id: &SessionId,
    after: Option<&Request>,
) -> Result<Vec<Request>, Problem> {
    let Readable(session, _) = Readable::find(caller, id.as_str(), Access::Read).await?;
    let mut pending = session.requests().await?;
    // An order in which the cursor keeps its place after it has been answered.
    let place = |request: &Request| (request.session != *id, request.session.clone(), request.seq);
    pending.sort_by_cached_key(place);
    pending.retain(|request| Some(place(request)) > after.map(place));
    Ok(pending)
}

/// A page of those that a request may see.
async fn of_all(
    caller: &Caller,
    mut after: Option<RequestId>,
    limit: usize,
) -> Result<Page<Request>, Error> {
    let mut page = PageBuilder::new(limit);
    let mut readable = BTreeMap::new();
    loop {
        let query = RequestQuery::default().after(after).limit(SCAN_ROWS);
        let rows =
            caller.runtime.requests(&query.directory(caller.server.directory_limit())).await?;
        after = rows.last().map(|last| last.id.clone());
        for request in rows {
            if !readable.contains_key(&request.session) {
                readable
                    .insert(request.session.clone(), is_readable(caller, &request.session).await?);
            }
            if readable[&request.session] && !page.push(request) {
                return Ok(page.finish(true, cursor_of));
            }
        }
        if after.is_none() {
            return Ok(page.finish(false, cursor_of));
        }
    }
}

async fn is_readable(caller: &Caller, id: &SessionId) -> Result<bool, Error> {
    match caller.profile(id).await {
        Err(error @ Error::Store(StoreError::Damaged(_))) => {
            tracing::warn!(session = %id, %error, "a damaged session's requests are left out");
            Ok(false)
        }
        profile => Ok(profile?.is_some_and(|session| caller.access(&session) >= Access::Read)),
    }
}

async fn find(caller: &Caller, ids: &Ids, needed: Access) -> Result<Request, Problem> {
    let request = caller.runtime.request(ids.get::<RequestId>("id")?).await?;
    let session = caller.runtime.find(&request.session).await?;
    caller.require_of_root(needed, &session, Rejection::NoRequest(request.id.clone())).await?;
    Ok(request)
}

pub(crate) async fn get(caller: Caller, ids: Ids) -> Reply<Request> {
    find(&caller, &ids, Access::Read).await.map(Json)
}

/// An answer. `by` names who gives it, for the log. With a scoped token, its `sub` is recorded instead.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum NewAnswer {
    /// Run this call.
    Allow { by: Option<String> },
    /// Run this call, and later calls of its tool in this session that no rule denies.
    AllowSession { by: Option<String> },
    /// Do not run this call, or decline the question. The model is told the reason.
    Deny { reason: Option<String>, by: Option<String> },
    /// The answer to a question.
    Text { text: String, by: Option<String> },
}

/// Even a denial puts text before the model and lets it go on, so every answer is a write.
pub(crate) async fn answer(
    caller: Caller,
    ids: Ids,
    Body(answer): Body<NewAnswer>,
) -> Reply<Request> {
    let request = find(&caller, &ids, Access::Write).await?;
    let (answer, by) = match answer {
        NewAnswer::Allow { by } => (Answer::Allow, by),
        NewAnswer::AllowSession { by } => (Answer::AllowSession, by),
        NewAnswer::Deny { reason, by } => (Answer::Deny { reason }, by),
        NewAnswer::Text { text, by } => (Answer::Text { text }, by),
    };
    Ok(Json(caller.runtime.answer(request.id, answer, caller.name(by)).await?))
}
