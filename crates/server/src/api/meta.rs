//! About the server itself.

use std::{collections::BTreeSet, sync::LazyLock};

use axum::{Json, extract::State};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::extract::SharedState;

/// The process answers. This says nothing of its store.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    /// Always `ok`.
    status: &'static str,
}

pub(crate) async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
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
}

pub(crate) async fn info(State(state): SharedState) -> Json<ServerInfo> {
    Json(ServerInfo {
        version: env!("CARGO_PKG_VERSION"),
        agents: state.agents.clone(),
        models: state.models.clone(),
        default_agent: state.default_agent.clone(),
        default_model: state.default_model.clone(),
    })
}
