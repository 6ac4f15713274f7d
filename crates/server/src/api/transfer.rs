//! Moving a session between stores, as a file of JSON Lines.

use abide_runner::SessionId;
use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::{Reply, sessions::SessionView};
use crate::{
    auth::caller::Caller,
    extract::{Ids, RawBody, Readable},
    openapi::{Describe, Operation},
    problem::Problem,
    state::Access,
};

const JSON_LINES: &str = "application/jsonl";

pub(crate) struct Export(Body);

impl IntoResponse for Export {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, JSON_LINES)], self.0).into_response()
    }
}

impl Describe for Export {
    fn describe(operation: &mut Operation) {
        operation.respond(200, "What `abide export` prints.", json!({ JSON_LINES: {} }));
    }
}

pub(crate) async fn export(Readable(session, _): Readable) -> Result<Export, Problem> {
    Ok(Export(Body::from_stream(session.export().await?)))
}

impl Describe for RawBody {
    fn describe(operation: &mut Operation) {
        let file = json!({ "type": "string", "format": "binary" });
        operation.body("application/octet-stream", true, file);
    }
}

/// The file is data: the session runs with the server's set-up, whatever the file says.
pub(crate) async fn import(caller: Caller, ids: Ids, RawBody(file): RawBody) -> Reply<SessionView> {
    let id: SessionId = ids.get("id")?;
    caller.require_reach(Some(&id))?;
    if let Some(stored) = caller.profile(&id).await? {
        caller.require(Access::Write, &stored)?;
    }
    let copied = caller
        .server
        .with_setup(caller.runtime.session(id), caller.server.default_agent.clone(), None)?
        .import_file(&file[..])
        .await?;
    SessionView::reply(&caller, &copied.session).await
}
