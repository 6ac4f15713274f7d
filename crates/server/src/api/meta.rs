//! About the server itself.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use abide_runner::{SessionId, Tenant, Timestamp};
use axum::extract::State;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::Reply;
use crate::{
    TokenClaims,
    auth::caller::Caller,
    json::Json,
    problem::{Code, Problem},
    state::ServerState,
};

/// The check has passed.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    /// Always `ok`.
    status: &'static str,
}

pub(crate) async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// The last check of the store. Anyone can ask for one, so those who ask together share it.
#[derive(Default)]
pub(crate) struct LastCheck {
    ended: AtomicU64,
    was_ready: Mutex<bool>,
}

pub(crate) async fn readiness(State(state): State<Arc<ServerState>>) -> Reply<Health> {
    let LastCheck { ended, was_ready } = &state.last_check;
    let ended_before = ended.load(Ordering::Acquire);
    let mut is_ready = was_ready.lock().await;
    if ended.load(Ordering::Acquire) == ended_before {
        let checked = state.check_ready().await;
        *is_ready = checked.inspect_err(|cause| tracing::warn!(%cause, "not ready")).is_ok();
        ended.fetch_add(1, Ordering::Release);
    }
    if !*is_ready {
        let detail = "it cannot accept work now; the server's log has the cause";
        return Err(Problem::new(Code::Unavailable, detail));
    }
    Ok(health().await)
}

pub(crate) async fn spec() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(crate::openapi::document);
    Json(&DOCUMENT)
}

/// What a request can choose from.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Offer")] // The released name, which generated clients use.
pub(crate) struct ServerInfo {
    /// The version of Abide.
    version: &'static str,
    /// The named agents.
    agents: BTreeSet<String>,
    /// The named models.
    models: BTreeSet<String>,
    /// The agent of a session for which none is named.
    default_agent: Option<String>,
    /// The model of a session for which none is named.
    default_model: Option<String>,
    /// What the request's scoped token allows. Absent for the server's own, which has every right.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<TokenRights>,
}

/// What a scoped token allows.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TokenRights {
    /// Its scopes, such as `read`.
    scopes: Vec<&'static str>,
    /// The tenant that it reaches, or null for the default one.
    tenant: Option<Tenant>,
    /// The only session that it reaches, if it is limited to one.
    session: Option<SessionId>,
    /// Who has it.
    subject: Option<String>,
    /// When it stops working.
    expires_at: Timestamp,
}

impl TokenRights {
    fn of(claims: &TokenClaims) -> Self {
        Self {
            scopes: claims.scopes.iter().map(|scope| scope.name()).collect(),
            tenant: claims.tenant.clone(),
            session: claims.session.clone(),
            subject: claims.subject.clone(),
            expires_at: claims.expires_at,
        }
    }
}

pub(crate) async fn info(caller: Caller) -> Json<ServerInfo> {
    Json(ServerInfo {
        version: env!("CARGO_PKG_VERSION"),
        agents: caller.server.agents.clone(),
        models: caller.server.models.clone(),
        default_agent: caller.server.default_agent.clone(),
        default_model: caller.server.default_model.clone(),
        token: caller.claims().map(TokenRights::of),
    })
}
