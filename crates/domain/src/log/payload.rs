//! The values that only events hold.

use std::sync::Arc;

use abide_schema::{Prompt, Seq, SessionId, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one context source says.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SourceValue {
    /// The source.
    pub key: String,
    /// Absent if it no longer says anything.
    pub text: Option<String>,
}

/// The input with which a recovery asks the model to go on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Continuation {
    /// The session that it is for.
    pub session: SessionId,
    /// The assistant message that it follows. A newer one supersedes it.
    pub after: Option<Seq>,
    /// The user text. Absent if the policy omits it.
    pub text: Option<String>,
}

/// What a child session is to do, and what its parent reserves for it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChildRequest {
    /// The child's id.
    pub session: SessionId,
    /// Its agent. Absent for the default one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// What it is asked.
    pub prompt: Arc<Prompt>,
    /// When it is interrupted, if it has not finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// Its share of the parent's token budget, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_budget: Option<u64>,
    /// Its share of the parent's budget of money, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_budget_micros: Option<u64>,
    /// Its share of the number of sessions that the tree may have.
    pub max_descendants: u32,
}

/// A worker's right to a call. Its lease is renewed outside the log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerClaim {
    /// The id of the worker's request, which may have claimed other calls too.
    pub request: String,
    /// The worker's name, if it gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worker: Option<String>,
    /// Tells this claim from any other on the call.
    pub token: String,
    /// How long it lasts without a heartbeat.
    pub lease_ms: u64,
}

impl WorkerClaim {
    /// The claim of a worker that gave no name.
    #[doc(hidden)]
    pub fn new(request: String, token: String, lease_ms: u64) -> Self {
        Self { request, worker: None, token, lease_ms }
    }
}
