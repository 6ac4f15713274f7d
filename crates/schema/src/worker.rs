//! Calls as a worker sees them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{SessionId, Tenant};

/// What a worker is to do with a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallStage {
    /// Say whether it may run, and have no other effect.
    Guard,
    /// Run it.
    Run,
}

/// A call that a worker has claimed. The claim is on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ClaimedCall {
    /// Its idempotency key, which is the same each time that it is offered.
    pub id: String,
    /// What the worker is to do.
    pub stage: CallStage,
    /// The session that made it.
    pub session: SessionId,
    /// That session's tenant, if it has one.
    pub tenant: Option<Tenant>,
    /// The tool.
    pub tool: String,
    /// Its arguments, which match the tool's schema.
    pub input: Map<String, Value>,
    /// The application's labels on the session.
    pub attributes: BTreeMap<String, String>,
    /// Names this claim. Everything that the worker reports about the call must carry it.
    pub token: String,
}

impl ClaimedCall {
    /// A call without arguments, of a session without attributes.
    #[doc(hidden)]
    pub fn new(
        id: String,
        stage: CallStage,
        session: SessionId,
        tool: String,
        token: String,
    ) -> Self {
        Self {
            id,
            stage,
            session,
            tenant: None,
            tool,
            input: Map::new(),
            attributes: BTreeMap::new(),
            token,
        }
    }
}
