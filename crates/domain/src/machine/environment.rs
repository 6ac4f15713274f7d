//! What a runtime brings to a session, as plain data.

use std::{sync::Arc, time::Duration};

use abide_schema::{Rule, Seq, ToolSpec};

/// How a runtime retries, recovers and limits its sessions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// The runtime runs only sessions of this pool. Its builder sets it.
    #[doc(hidden)]
    pub pool: String,
    /// A session is parked after this many recoveries without progress. With 0, every crash is
    /// left to a person. Default: 5.
    pub max_recoveries: u32,
    /// The user text with which recovery asks the model to go on. Default: `continue`.
    pub continuation: Option<String>,
    /// How many prompts an inbox holds. Default: 1,000.
    pub max_pending: usize,
    /// How many calls one session runs at once. Default: 16.
    pub max_parallel_tools: usize,
    /// A prompt fails after this many steps in a row in which every call failed. The model is warned
    /// after a quarter of them. Default: 20.
    pub max_failing_steps: Option<u32>,
    /// Approvals and questions expire after this long, unless their tool says otherwise. Default: never.
    pub approval_timeout: Option<Duration>,
    /// How many ancestors a child session may have. Default: 5.
    pub max_depth: u32,
    /// How many children a session may wait for at once. Default: 64.
    pub max_children: usize,
    /// How many descendants a root session may begin for one prompt. Default: 1,000.
    pub max_descendants: u32,
    /// How often a request is sent again after transient errors in a row. Default: 5.
    pub max_retries: u32,
    /// Transient errors are retried past `max_retries` until they have lasted this long, so that a
    /// provider's outage fails no prompt. Default: not at all.
    pub retry_for: Option<Duration>,
    /// The first wait before a retry. It doubles each time, and jitter takes off up to half.
    /// Default: 500 ms.
    pub retry_base: Duration,
    /// The longest such wait. A provider's `Retry-After` can be longer. Default: 30 s.
    pub retry_cap: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            pool: "default".into(),
            max_recoveries: 5,
            continuation: Some(crate::rules::recovery::CONTINUE.into()),
            max_pending: 1000,
            max_parallel_tools: 16,
            max_failing_steps: Some(20),
            approval_timeout: None,
            max_depth: 5,
            max_children: 64,
            max_descendants: 1000,
            max_retries: 5,
            retry_for: None,
            retry_base: Duration::from_millis(500),
            retry_cap: Duration::from_secs(30),
        }
    }
}

/// The agent that takes a session's steps.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AgentSpec {
    /// Its system text.
    pub system: Option<Arc<str>>,
    /// Its provider's origin.
    pub origin: Arc<str>,
    /// Its model's context window in tokens, if that is known.
    pub context_window: Option<u64>,
    /// Its tools, in a stable order.
    pub tools: Arc<[ToolSpec]>,
    /// Who may run them.
    pub rules: Vec<Rule>,
    /// How many steps it may take after a prompt.
    pub max_steps: Option<u32>,
    /// The agent of the session's parent, whose rules bind this one too.
    pub parent: Option<Arc<AgentSpec>>,
}

impl AgentSpec {
    /// The agent of a child session. It keeps the tools that `parent` has too, and those that only
    /// name one of its own `subagents`.
    #[must_use]
    pub fn within(mut self, parent: Arc<Self>, subagents: &[&str]) -> Self {
        let stays = |tool: &&ToolSpec| {
            parent.tool(&tool.name).is_some() || subagents.contains(&tool.name.as_str())
        };
        self.tools = self.tools.iter().filter(stays).cloned().collect();
        self.parent = Some(parent);
        self
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

/// What a run needs before a step.
#[derive(Debug, Clone, PartialEq)]
pub struct Environment {
    /// The [`State::revision`](crate::State::revision) for which the agent was chosen.
    pub revision: Seq,
    /// The agent.
    pub agent: Arc<AgentSpec>,
    /// What its context sources say now.
    pub readings: Arc<[Reading]>,
}

/// One context source, read once.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reading {
    /// The source.
    pub key: String,
    /// Its text, if it has any, or why it could not be read.
    pub value: Result<Option<String>, String>,
}
