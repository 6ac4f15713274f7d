//! Results of tool calls that come from other processes.

use abide_runner::SessionId;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{
    extract::{Body, Ids, SharedState},
    json::Json,
    problem::Problem,
    state::Access,
};

/// The result of a call: one of `output` and `error`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallResult {
    /// What the model reads if the call has succeeded.
    output: Option<String>,
    /// What the model reads if the call has failed.
    error: Option<String>,
}

/// Proof that a call's result is on disk. A repeated request gets the same one.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ResultReceipt {
    /// The call's idempotency key.
    id: String,
    /// The session that made the call.
    session: SessionId,
}

pub(crate) async fn result(
    State(state): SharedState,
    ids: Ids,
    Body(CallResult { output, error }): Body<CallResult>,
) -> Reply<ResultReceipt> {
    let result = match (&output, &error) {
        (Some(output), None) => Ok(output.as_str()),
        (None, Some(error)) => Err(error.as_str()),
        _ => return Err(Problem::invalid("give either `output` or `error`, as text")),
    };
    let id: String = ids.get("id")?;
    let session = state.runtime.find_by_call(&id).await?;
    state.require_of_root(Access::Write, &session).await?;
    state.runtime.resolve(&id, result).await?;
    Ok(Json(ResultReceipt { id, session: session.id().clone() }))
}
