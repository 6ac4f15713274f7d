//! Tool calls that other processes run or finish: workers' claims, and callbacks.

use std::time::Duration;

use abide_runner::{CallClaim, ClaimCalls, ClaimedCall, Permission, Rejection, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{
    auth::caller::Caller,
    extract::{Body, Ids},
    json::Json,
    problem::Problem,
    state::Access,
};

const MAX_WAIT_MS: u64 = 300_000;

/// A worker's request for calls.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ClaimRequest {
    /// New for each request, and unique among all workers. The same one again gives the calls that it
    /// still holds.
    id: String,
    /// Default: `default`.
    queue: Option<String>,
    /// The tools that the worker has. Default: any.
    tools: Option<Vec<String>>,
    /// The most to claim, up to 1,000. With 0 it gives only what this `id` holds. Default: 1.
    limit: Option<usize>,
    /// How long each claim lasts without a heartbeat. Default: 30,000.
    lease_ms: Option<u64>,
    /// How long to wait if nothing is on offer. Default: 0.
    #[schemars(range(max = MAX_WAIT_MS))]
    wait_ms: Option<u64>,
    /// The worker's name, for the log.
    worker: Option<String>,
    /// With the server's own token and no `tenant`: take every tenant's calls. Report on each with
    /// its own `tenant`.
    #[serde(default)]
    all_tenants: bool,
}

/// The calls that a request has claimed.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ClaimedCalls {
    /// Empty if nothing was on offer in time.
    items: Vec<ClaimedCall>,
}

pub(crate) async fn claim(
    caller: Caller,
    Body(request): Body<ClaimRequest>,
) -> Reply<ClaimedCalls> {
    let wait_ms = request.wait_ms.unwrap_or(0);
    if wait_ms > MAX_WAIT_MS {
        let detail = format!("`waitMs` is at most {MAX_WAIT_MS}; ask again to wait longer");
        return Err(Problem::invalid(detail));
    }
    let _permit = (wait_ms > 0).then(|| caller.stream_permit()).transpose()?;
    let wait = caller.limit_wait(Duration::from_millis(wait_ms));
    let mut claim = caller.runtime.claim_calls(request.id).wait(wait);
    claim = request.queue.into_iter().fold(claim, ClaimCalls::queue);
    claim = request.tools.into_iter().fold(claim, ClaimCalls::tools);
    claim = request.limit.into_iter().fold(claim, ClaimCalls::limit);
    claim = request.lease_ms.map(Duration::from_millis).into_iter().fold(claim, ClaimCalls::lease);
    claim = request.worker.into_iter().fold(claim, ClaimCalls::worker);
    if request.all_tenants {
        claim = claim.all_tenants();
    }
    // A result puts text before the model, so a worker needs the right to write.
    let items = claim.only_if(move |root| caller.access(root) == Access::Write).await?;
    Ok(Json(ClaimedCalls { items }))
}

/// Proof that a report on a call is on disk. A repeated request gets the same one.
#[derive(Serialize, JsonSchema)]
pub(crate) struct CallReceipt {
    /// The call's idempotency key.
    id: String,
    /// The session that made the call.
    session: SessionId,
}

/// The claim that a request names, and the receipt to give if its report is taken.
async fn find_claim(
    caller: &Caller,
    ids: &Ids,
    token: &str,
) -> Result<(CallClaim, Json<CallReceipt>), Problem> {
    let id: String = ids.get("id")?;
    let claim = caller.runtime.find_claim(&id, token).await?;
    caller.require_of_root(Access::Write, claim.session(), Rejection::NoCall(id.clone())).await?;
    let receipt = CallReceipt { id, session: claim.session().id().clone() };
    Ok((claim, Json(receipt)))
}

/// A guard's verdict on a call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallVerdict {
    /// The claim's token.
    token: String,
    /// Rules still apply to a call that is allowed.
    verdict: Permission,
    /// The model reads the reason for a denial, and a person the reason for asking.
    reason: Option<String>,
}

pub(crate) async fn verdict(
    caller: Caller,
    ids: Ids,
    Body(CallVerdict { token, verdict, reason }): Body<CallVerdict>,
) -> Reply<CallReceipt> {
    let (claim, receipt) = find_claim(&caller, &ids, &token).await?;
    claim.verdict(abide_runner::GuardVerdict::new(verdict, reason)).await?;
    Ok(receipt)
}

/// Renews a claim's lease.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Heartbeat {
    /// The claim's token.
    token: String,
    /// What the tool is doing, in one line for people. At most one a second is recorded.
    progress: Option<String>,
}

/// Whether a worker should go on with a call.
#[derive(Serialize, JsonSchema)]
pub(crate) struct HeartbeatReply {
    /// If true, the claim is over: the tool should stop, and its result would be refused.
    cancelled: bool,
}

pub(crate) async fn heartbeat(
    caller: Caller,
    ids: Ids,
    Body(Heartbeat { token, progress }): Body<Heartbeat>,
) -> Reply<HeartbeatReply> {
    let (claim, _) = find_claim(&caller, &ids, &token).await?;
    Ok(Json(HeartbeatReply { cancelled: !claim.heartbeat(progress.as_deref()).await? }))
}

/// Leaves a call's result to a callback.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Deferral {
    /// The claim's token.
    token: String,
    /// How long the callback has. Default: what the tool's definition says.
    timeout_ms: Option<u64>,
}

pub(crate) async fn defer(
    caller: Caller,
    ids: Ids,
    Body(Deferral { token, timeout_ms }): Body<Deferral>,
) -> Reply<CallReceipt> {
    let (claim, receipt) = find_claim(&caller, &ids, &token).await?;
    claim.defer(timeout_ms.map(Duration::from_millis)).await?;
    Ok(receipt)
}

/// Gives back a call that the worker has not started.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Release {
    /// The claim's token.
    token: String,
}

pub(crate) async fn release(
    caller: Caller,
    ids: Ids,
    Body(Release { token }): Body<Release>,
) -> Reply<CallReceipt> {
    let (claim, receipt) = find_claim(&caller, &ids, &token).await?;
    claim.release().await?;
    Ok(receipt)
}

/// The result of a call: one of `output` and `error`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CallResult {
    /// The token of the worker's claim. A callback has none.
    token: Option<String>,
    /// What the model reads if the call has succeeded.
    output: Option<String>,
    /// What the model reads if the call has failed.
    error: Option<String>,
}

pub(crate) async fn result(
    caller: Caller,
    ids: Ids,
    Body(CallResult { token, output, error }): Body<CallResult>,
) -> Reply<CallReceipt> {
    let result = match (&output, &error) {
        (Some(output), None) => Ok(output.as_str()),
        (None, Some(error)) => Err(error.as_str()),
        _ => return Err(Problem::invalid("give either `output` or `error`, as text")),
    };
    if let Some(token) = token {
        let (claim, receipt) = find_claim(&caller, &ids, &token).await?;
        claim.finish(result).await?;
        return Ok(receipt);
    }
    let id: String = ids.get("id")?;
    let session = caller.runtime.find_by_call(&id).await?;
    caller.require_of_root(Access::Write, &session, Rejection::NoCall(id.clone())).await?;
    caller.runtime.resolve(&id, result).await?;
    Ok(Json(CallReceipt { id, session: session.id().clone() }))
}
