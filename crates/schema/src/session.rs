//! A session seen from outside.

use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Caller, Dollars, Failure, Seq, SessionId, Tenant, Timestamp, Usage, is_default};

/// Who a session is, and what it runs with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Profile {
    /// Its id.
    pub id: SessionId,
    /// Its tenant. Absent for the default one. It follows from where the log is stored, so no event
    /// and no export has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Tenant>,
    /// Only runtimes of this pool run it.
    pub pool: String,
    /// The application's own labels, such as a customer. They are stored, so they hold no secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes: BTreeMap<String, String>,
    /// The named agent. Absent for the default one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The named model. Absent for the agent's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the host has set up for it.
    #[serde(flatten)]
    pub setup: Setup,
    /// The session that it was forked from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Lineage>,
    /// The call that it works for, if it is a child session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Caller>,
    /// Where its workers find its calls. It has a queue if, and only if, it has a definition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
}

impl Profile {
    /// A session with the default agent and nothing set up. `id` may be a [key](Self::key).
    pub fn new(id: SessionId, pool: impl Into<String>) -> Self {
        Self {
            tenant: id.tenant(),
            id: id.without_tenant(),
            pool: pool.into(),
            attributes: BTreeMap::new(),
            agent: None,
            model: None,
            setup: Setup::default(),
            parent: None,
            caller: None,
            queue: None,
        }
    }

    /// What a store knows the session by: its id, and its tenant if it has one.
    pub fn key(&self) -> SessionId {
        self.key_of(&self.id)
    }

    /// The key of the session with this id in the same tenant.
    pub fn key_of(&self, id: &SessionId) -> SessionId {
        id.within(self.tenant.as_ref())
    }

    /// The session at the top of its tree, which is itself unless it is a child.
    pub fn root(&self) -> &SessionId {
        self.caller.as_ref().map_or(&self.id, |it| it.root.as_ref().unwrap_or(&it.session))
    }
}

/// What the host, and only the host, decides for a session. An import clears all of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Setup {
    /// Where its tools work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<PathBuf>,
    /// Options that the host wants back at each run, such as a base URL. They hold no secret.
    #[serde(skip_serializing_if = "is_default")]
    pub settings: BTreeMap<String, Value>,
    /// The session is parked once it and its children have spent this many tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_budget: Option<u64>,
    /// The session is parked once it and its children have spent this many millionths of a US
    /// dollar, or if its model has no known price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_budget_micros: Option<u64>,
    /// Fields that only a newer release knows. They are kept, so that a change made by this release
    /// does not drop them.
    #[doc(hidden)]
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// Where a fork came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Lineage {
    /// The parent.
    pub session: SessionId,
    /// The last event that was copied.
    pub seq: Seq,
}

impl Lineage {
    /// A copy of `session` up to its event `seq`.
    pub fn new(session: SessionId, seq: Seq) -> Self {
        Self { session, seq }
    }
}

/// What the log says is in flight. Every run enters by it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// Nothing is in flight, and no request is owed.
    #[default]
    Safe,
    /// A provider request is owed.
    Continue,
    /// A step or a compaction is open.
    Unknown,
    /// An interrupt is not yet settled.
    Stopping,
    /// Nothing runs until a person answers, a timer is due or a suspended call has its result.
    Waiting,
}

/// What a session is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// No work is requested.
    #[default]
    Idle,
    /// Requested work has not finished.
    Running,
    /// It waits for a person, a time, a callback, a child or a worker.
    Waiting,
    /// As idle, but its last prompt failed.
    Failed,
    /// It does nothing until it is resumed.
    Parked,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Idle => "idle",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Parked => "parked",
        })
    }
}

/// Why a session is not making progress.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
#[repr(u8)]
pub enum Reason {
    /// A call waits for approval.
    Approval,
    /// A call waits for the answer to its question.
    Question,
    /// A request failed and will be sent again.
    Retry {
        /// When.
        at: Timestamp,
        /// What went wrong.
        error: Failure,
    },
    /// A context source cannot be read, and the first request needs it.
    ContextUnavailable {
        /// When it is read again.
        at: Timestamp,
        /// The source, and what went wrong.
        message: String,
    },
    /// Recovery has given up.
    CrashLoop {
        /// How often it tried.
        attempts: u32,
    },
    /// The token budget is spent.
    TokenBudget {
        /// The budget.
        budget: u64,
    },
    /// The runtime that was asked cannot run it, and leaves it to one that can.
    Unrunnable {
        /// What that runtime lacks.
        message: String,
    },
    /// No runtime has taken it yet: all run slots are in use, or no runtime of its pool is up.
    Queued = 8,
    /// It was running at several crashes in a row, and waits for its turn to take a step alone.
    Isolated,
    /// A call sleeps.
    Sleep {
        /// When it ends.
        until: Timestamp,
    },
    /// A call waits for a callback.
    Callback {
        /// When it fails, if no result has come.
        deadline: Timestamp,
    },
    /// A call waits for a child session.
    Child {
        /// The child, or the descendant that `message` is about.
        session: SessionId,
        /// Why that one is not making progress, if it is not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
    /// A prompt was admitted for later.
    Delayed {
        /// When it runs.
        at: Timestamp,
    },
    /// A call is offered, and no worker has claimed it.
    NoWorker {
        /// Where it is offered.
        queue: String,
        /// Its tool.
        tool: String,
    },
    /// A worker has claimed a call.
    Worker {
        /// Its tool.
        tool: String,
    },
    /// The budget of money is spent.
    CostBudget {
        /// The budget, in millionths of a US dollar.
        micros: u64,
    },
    /// It has a budget of money, and its model has no known price.
    UnpricedModel {
        /// The protocol and model.
        model: String,
    },
    // Serde needs this variant to be last, and it keeps its released number.
    /// A reason that this version does not know.
    #[serde(other)]
    Other = 7,
}

impl Reason {
    /// Its `type` in JSON.
    #[doc(hidden)]
    pub fn name(&self) -> Option<String> {
        Some(serde_json::to_value(self).ok()?.get("type")?.as_str()?.to_owned())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Approval => f.write_str("a tool call needs approval"),
            Self::Question => f.write_str("a question needs an answer"),
            Self::Sleep { .. } => f.write_str("a tool call is sleeping"),
            Self::Callback { .. } => f.write_str("a tool call needs its result from a callback"),
            Self::Child { session, message: None } => {
                write!(f, "the sub-agent {session} is working")
            }
            Self::Child { session, message: Some(message) } => {
                write!(f, "in the sub-agent {session}, {message}")
            }
            Self::Delayed { .. } => f.write_str("a prompt was sent for a later time"),
            Self::NoWorker { queue, tool } => {
                write!(f, "no worker has taken a call of `{tool}` from the queue `{queue}`")
            }
            Self::Worker { tool } => write!(f, "a worker has a call of `{tool}`"),
            Self::Retry { error, .. } => write!(f, "retrying after: {error}"),
            Self::ContextUnavailable { message, .. } | Self::Unrunnable { message } => {
                f.write_str(message)
            }
            Self::CrashLoop { attempts } => {
                write!(f, "its process died, and {attempts} recoveries made no progress")
            }
            Self::TokenBudget { budget } => write!(f, "its budget of {budget} tokens is spent"),
            Self::CostBudget { micros } => write!(f, "its budget of {} is spent", Dollars(*micros)),
            Self::UnpricedModel { model } => {
                write!(f, "it has a budget of money, and the price of {model} is unknown")
            }
            Self::Queued => f.write_str(
                "no runtime has taken it: none is up, or all their run slots are in use",
            ),
            Self::Isolated => f.write_str(
                "it was running at several crashes, and waits for its turn to take a step alone",
            ),
            Self::Other => f.write_str("only a newer version of Abide can say why"),
        }
    }
}

/// A session at a glance.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SessionInfo {
    /// Who it is.
    #[serde(flatten)]
    pub profile: Arc<Profile>,
    /// The start of its first prompt.
    pub title: Option<String>,
    /// What it is doing.
    pub status: Status,
    /// Why it is waiting or parked, or why its work is held back.
    pub reason: Option<Reason>,
    /// Why it failed.
    pub error: Option<Failure>,
    /// What the log says is in flight.
    pub phase: Phase,
    /// The message that a staged revert goes back to.
    pub revert: Option<Seq>,
    /// Its last event.
    pub head: Seq,
    /// All that it has spent itself.
    pub usage: Usage,
    /// All that its finished children, and their descendants, have spent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub child_usage: Usage,
    /// The children that it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<SessionId>,
    /// The earliest time for which it or a descendant waits: a sleep, a deadline, a retry, a prompt
    /// for later or a schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wakes_at: Option<Timestamp>,
    /// When it was created.
    pub time_created: Timestamp,
    /// The time of its last event.
    pub time_updated: Timestamp,
}

impl SessionInfo {
    /// A session that has just been created.
    pub fn new(profile: Arc<Profile>, time_created: Timestamp) -> Self {
        Self {
            profile,
            title: None,
            status: Status::Idle,
            reason: None,
            error: None,
            phase: Phase::Safe,
            revert: None,
            head: 0,
            usage: Usage::default(),
            child_usage: Usage::default(),
            children: Vec::new(),
            wakes_at: None,
            time_created,
            time_updated: time_created,
        }
    }
}
