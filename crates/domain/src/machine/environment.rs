//! What a runtime brings to a session, as plain data.

use std::{fmt, iter, sync::Arc, time::Duration};

use abide_schema::{Rule, Seq, Timestamp, ToolSpec, Usage};

use crate::GuardedTools;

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
    pub max_outage: Option<Duration>,
    /// The first wait before a retry. It doubles each time, and jitter takes off up to half.
    /// Default: 500 ms.
    pub retry_base: Duration,
    /// The longest such wait. A provider's `Retry-After` can be longer. Default: 30 s.
    pub retry_cap: Duration,
    /// How long a session keeps to a fallback model before it tries its first model again. A
    /// provider's `Retry-After` can be longer. Default: 5 min.
    pub fallback_for: Duration,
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
            max_outage: None,
            retry_base: Duration::from_millis(500),
            retry_cap: Duration::from_secs(30),
            fallback_for: Duration::from_mins(5),
        }
    }
}

/// The agent that takes a session's steps.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AgentSpec {
    /// Its system text.
    pub system: Option<Arc<str>>,
    /// Its first model.
    pub model: ModelSpec,
    /// The models that stand in for it, in order.
    pub fallbacks: Vec<ModelSpec>,
    /// Its tools, in a stable order.
    pub tools: Arc<[ToolSpec]>,
    /// Who may run them.
    pub rules: Vec<Rule>,
    /// Which of them its guards, and those of its ancestors, are for.
    pub guarded: GuardedTools,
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

    /// Its first model, and then its fallbacks.
    pub(crate) fn models(&self) -> impl Iterator<Item = &ModelSpec> {
        iter::once(&self.model).chain(&self.fallbacks)
    }

    /// Whether it, or an ancestor, has a tool of this name that cannot be allowed for a session.
    pub(crate) fn approves_each_call(&self, name: &str) -> bool {
        self.tool(name).is_some_and(|tool| tool.approve_each_call)
            || self.parent.as_ref().is_some_and(|parent| parent.approves_each_call(name))
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&ToolSpec> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

/// One model of an agent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ModelSpec {
    /// Its provider's origin.
    pub origin: Arc<str>,
    /// Its context window in tokens, if that is known.
    pub context_window: Option<u64>,
    /// Whether it is sent PDFs.
    pub takes_pdfs: bool,
    /// What its responses cost, unless nothing is known of that.
    pub pricing: Option<Pricing>,
}

impl ModelSpec {
    /// A model that takes PDFs, and of which nothing else is known.
    pub fn new(origin: impl Into<Arc<str>>) -> Self {
        Self { origin: origin.into(), takes_pdfs: true, ..Self::default() }
    }

    pub(crate) fn cost_micros(&self, usage: &Usage, time: Timestamp) -> Option<u64> {
        (self.pricing.as_ref()?.0)(usage, time)
    }

    pub(crate) fn has_price(&self, time: Timestamp) -> bool {
        self.cost_micros(&Usage::new(1, 1), time).is_some()
    }
}

/// A pure function from a response's usage and time to its cost. It is no table, because vendors'
/// rates depend on the size of the request and on the hour.
#[derive(Clone)]
pub struct Pricing(pub Arc<CostFn>);

type CostFn = dyn Fn(&Usage, Timestamp) -> Option<u64> + Send + Sync;

impl PartialEq for Pricing {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Pricing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pricing")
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
