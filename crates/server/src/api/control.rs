//! Stopping, resuming and rewriting a session. None of these waits for the model.

use abide_runner::{Seq, SessionId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Reply, sessions::SessionView};
use crate::auth::caller::Caller;
use crate::extract::{Body, Readable, Writable};

/// A body with no fields.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Empty {}

/// Stopping a session uses none of its rights, so reading it is enough.
pub(crate) async fn interrupt(
    caller: Caller,
    Readable(session, _): Readable,
    _: Body<Empty>,
) -> Reply<SessionView> {
    session.interrupt().await?;
    SessionView::reply(&caller, &session).await
}

pub(crate) async fn resume(
    caller: Caller,
    Writable(session): Writable,
    _: Body<Empty>,
) -> Reply<SessionView> {
    session.wake().await?;
    SessionView::reply(&caller, &session).await
}

pub(crate) async fn compact(
    caller: Caller,
    Writable(session): Writable,
    _: Body<Empty>,
) -> Reply<SessionView> {
    session.request_compaction().await?;
    SessionView::reply(&caller, &session).await
}

/// A fork to make.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fork {
    /// The fork's id. Default: a new one.
    id: Option<SessionId>,
    /// The `seq` of the last message to copy. Default: all of them.
    at: Option<Seq>,
}

/// A fork has its parent's set-up, so making one needs the right to use that.
pub(crate) async fn fork(
    caller: Caller,
    Writable(session): Writable,
    Body(Fork { id, at }): Body<Fork>,
) -> Reply<SessionView> {
    caller.require_reach(None)?;
    let fork = session.fork().at(at);
    let fork = match id {
        Some(id) => fork.id(id).await?,
        None => fork.await?,
    };
    SessionView::reply(&caller, &fork).await
}

/// Where to go back to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Revert {
    /// The `seq` of the last message to keep, or 0 to keep none.
    to: Seq,
    /// Only propose it. The session admits no prompt until the revert is done or dropped.
    #[serde(default)]
    stage: bool,
}

pub(crate) async fn revert(
    caller: Caller,
    Writable(session): Writable,
    Body(Revert { to, stage }): Body<Revert>,
) -> Reply<SessionView> {
    session.stage_revert(to).await?;
    if !stage {
        session.commit_revert().await?;
    }
    SessionView::reply(&caller, &session).await
}

pub(crate) async fn clear_revert(
    caller: Caller,
    Writable(session): Writable,
) -> Reply<SessionView> {
    session.clear_revert().await?;
    SessionView::reply(&caller, &session).await
}
