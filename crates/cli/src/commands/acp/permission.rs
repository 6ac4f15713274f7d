//! Puts an approval to the editor. Until it is answered it stays in the log, to be asked again.

use std::{path::Path, time::Duration};

use abide_runner::{Answer, Rejection, Request, RequestBody};
use agent_client_protocol::v1::schema::{
    self as acp, PermissionOptionKind as Kind, RequestPermissionOutcome as Outcome,
};
use serde_json::Value;

use super::{Connection, updates};
use crate::{
    drive::{SessionRuntime, whoami},
    error::{Error, Result},
    input, view,
};

const ALLOW: &str = "allow";
const ALLOW_SESSION: &str = "allow-session";
const DENY: &str = "deny";
/// How often it looks whether the request has been closed elsewhere.
const POLL: Duration = Duration::from_millis(300);
/// A larger file is not shown beside what would replace it.
const MAX_OLD_BYTES: usize = 1 << 20;

/// Ends once the request is closed, by whomever.
pub(super) async fn ask(
    local: &SessionRuntime,
    connection: &Connection,
    request: &Request,
) -> Result<()> {
    let directory = local.session.info().await?.profile.setup.directory.clone().unwrap_or_default();
    let asked = connection.send_request(describe(local, request, &directory)?).block_task();
    let response = tokio::select! {
        response = asked => response.map_err(|error| {
            let commands = view::request::commands(request);
            Error::failed(format!("the editor could not ask for an approval ({error}): use {commands}"))
        })?,
        closed = closed_elsewhere(local, request) => return closed,
    };
    let answer = match response.outcome {
        Outcome::Selected(choice) if &*choice.option_id.0 == ALLOW => Answer::Allow,
        Outcome::Selected(choice) if &*choice.option_id.0 == ALLOW_SESSION => Answer::AllowSession,
        Outcome::Selected(_) => Answer::Deny { reason: None },
        // The user has cancelled the turn.
        _ => return Ok(local.session.interrupt().await?),
    };
    match local.runtime.answer(&request.id, answer, whoami()).await {
        // Another answer or the expiry came first, and stands.
        Err(abide_runner::Error::Rejected(Rejection::AnswerConflict(_))) => Ok(()),
        answered => Ok(answered.map(drop)?),
    }
}

async fn closed_elsewhere(local: &SessionRuntime, request: &Request) -> Result<()> {
    while local.runtime.request(&request.id).await?.resolution.is_none()
        && !view::request::has_expired(request)
    {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

fn describe(
    local: &SessionRuntime,
    request: &Request,
    directory: &Path,
) -> Result<acp::RequestPermissionRequest> {
    let RequestBody::Approval { tool, input, reason, once, .. } = &request.body else {
        return Err(Error::failed(format!("{} needs a newer version of Abide", request.id)));
    };
    let id = updates::call_id(
        &request.session,
        request.message.unwrap_or_default(),
        request.part.unwrap_or_default(),
    );
    let mut call = updates::tool_call(id, tool, input, directory);
    if let Some(acp::ToolCallContent::Diff(diff)) = call.content.first_mut() {
        diff.old_text = diff.old_text.take().or_else(|| replaced_text(&diff.path, directory));
    } else {
        // A title is cut short, and a person must see all that they approve.
        call.content.push(updates::code(&whole_input(tool, input)));
    }
    call.content.splice(
        ..0,
        reason.iter().map(|reason| updates::code(&format!("It needs approval: {reason}"))),
    );

    let for_session = format!("Allow every {tool} call of this session");
    let options = [
        Some(acp::PermissionOption::new(ALLOW, "Allow", Kind::AllowOnce)),
        (!once).then(|| acp::PermissionOption::new(ALLOW_SESSION, for_session, Kind::AllowAlways)),
        Some(acp::PermissionOption::new(DENY, "Deny", Kind::RejectOnce)),
    ];
    let session = local.session.id().to_string();
    Ok(acp::RequestPermissionRequest::new(
        session,
        call.into(),
        options.into_iter().flatten().collect(),
    ))
}

fn whole_input(tool: &str, input: &Value) -> String {
    input["command"]
        .as_str()
        .filter(|_| tool == "bash")
        .map_or_else(|| format!("{input:#}"), Into::into)
}

/// What a `write` would replace. Absent unless that is a small text file in the directory.
fn replaced_text(path: &Path, directory: &Path) -> Option<String> {
    let path =
        path.canonicalize().ok().filter(|path| path.starts_with(directory) && path.is_file())?;
    String::from_utf8(input::file_bytes("the file", &path, MAX_OLD_BYTES).ok()?).ok()
}
