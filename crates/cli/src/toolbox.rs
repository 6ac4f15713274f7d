//! The tools of one configuration: built-in ones, MCP servers and reference repositories.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use abide_runner::{Context, Guard, Tool, ToolError, ToolOutput, ToolSpec, async_trait};
use abide_tools::{Builtins, Delegate, Mcp, References, Skills, Sleep};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    config::Config,
    error::{Error, Result},
    folders,
    terminal::{self, Safe, style},
};

/// How long the first step waits for a repository that has no checkout yet.
const FIRST_CLONE_WAIT: Duration = Duration::from_secs(30);

/// How many differently configured sets of built-in tools are kept.
const MAX_TOOL_SETS: usize = 16;

#[derive(Debug)]
pub(crate) struct Toolbox {
    pub(crate) config: Arc<Config>,
    pub(crate) builtins: Builtins,
    pub(crate) references: References,
    pub(crate) skills: Skills,
    pub(crate) guards: Vec<Guard>,
    /// Connected when a session first needs an agent.
    mcp: OnceCell<Mcp>,
    /// Sessions share them, because their schemas are slow to make and large. The newest is first.
    tool_sets: Mutex<VecDeque<ToolSet>>,
}

/// The built-in tools, and what they were made of.
struct ToolSet {
    builtins: Builtins,
    agents: Vec<String>,
    tools: Vec<Arc<dyn Tool>>,
}

impl std::fmt::Debug for ToolSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ToolSet").field("builtins", &self.builtins).finish_non_exhaustive()
    }
}

impl Toolbox {
    /// Starts and fetches nothing.
    pub(crate) fn new(config: Config) -> Result<Self> {
        let cache = folders::cache()?.join("references");
        let references = References::new(cache, config.references.clone()).map_err(Error::usage)?;
        let builtins = config.secrets().fold(Builtins::new(), Builtins::secret);
        let builtins = references.roots().fold(builtins, Builtins::read_only);
        let guards =
            config.guards.iter().map(|it| it.guard(&config.folder, builtins.secrets())).collect();
        let skills = folders::skills()?.into_iter().fold(Skills::new(), Skills::folder);
        Ok(Self {
            config: Arc::new(config),
            builtins,
            references,
            skills,
            tool_sets: Mutex::default(),
            guards,
            mcp: OnceCell::new(),
        })
    }

    /// Every tool, for an agent with these `builtins` that may delegate to `agents`. A server or a repository
    /// that fails is left out, with a warning. A server's tools are added once it is up.
    pub(crate) async fn tools(&self, builtins: &Builtins, agents: &[&str]) -> Vec<Arc<dyn Tool>> {
        let start = async || tokio::join!(self.connect(), self.refresh()).0;
        let mcp = self.mcp.get_or_init(start).await.tools();
        let mcp = mcp.into_iter().map(|tool| self.with_approval_limits(tool));
        self.built_in_tools(builtins, agents).into_iter().chain(mcp).collect()
    }

    fn built_in_tools(&self, builtins: &Builtins, agents: &[&str]) -> Vec<Arc<dyn Tool>> {
        let mut sets = self.tool_sets.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(set) = sets.iter().find(|set| set.builtins == *builtins && set.agents == agents)
        {
            return set.tools.clone();
        }
        let tools = builtins.tools().into_iter().chain(self.opt_in_tools(agents));
        let tools = Vec::from_iter(tools.map(|tool| self.with_approval_limits(tool)));
        let agents = agents.iter().map(ToString::to_string).collect();
        sets.push_front(ToolSet { builtins: builtins.clone(), agents, tools: tools.clone() });
        sets.truncate(MAX_TOOL_SETS);
        tools
    }

    fn opt_in_tools(&self, agents: &[&str]) -> Vec<Arc<dyn Tool>> {
        let config = &self.config;
        let task = agents.iter().copied().fold(Delegate::new(), |task, name| {
            task.agent(name, config.agents.get(name).and_then(|it| it.description.as_deref()))
        });
        vec![Arc::new(Sleep::new()), Arc::new(task)]
    }

    fn with_approval_limits(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let limits = &self.config.limits;
        let timeout = limits.approval_timeout_by_tool.get(&tool.spec().name);
        let each_call = limits.approve_each_call.contains(&tool.spec().name);
        if timeout.is_none() && !each_call {
            return tool;
        }
        let mut spec = tool.spec().clone();
        spec.approval_timeout = timeout.map(|timeout| **timeout).or(spec.approval_timeout);
        spec.approve_each_call |= each_call;
        Arc::new(ConfiguredTool { spec, tool })
    }

    pub(crate) async fn close(&self) {
        if let Some(mcp) = self.mcp.get() {
            mcp.close().await;
        }
    }

    async fn connect(&self) -> Mcp {
        let mcp = Mcp::connect(self.config.mcp.clone(), self.builtins.secrets()).await;
        mcp.failures().iter().for_each(warn);
        mcp.reconnect_in_background()
    }

    async fn refresh(&self) {
        let references = self.references.clone();
        let secrets = self.builtins.secrets().clone();
        let is_cloned = references.roots().all(|root| root.is_dir());
        let refresh =
            tokio::spawn(async move { references.refresh(&secrets).await.iter().for_each(warn) });
        if !is_cloned && tokio::time::timeout(FIRST_CLONE_WAIT, refresh).await.is_err() {
            warn("the reference repositories are still being cloned, and will be listed later");
        }
    }
}

/// A tool whose spec the configuration has changed.
struct ConfiguredTool {
    spec: ToolSpec,
    tool: Arc<dyn Tool>,
}

#[async_trait]
impl Tool for ConfiguredTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn is_outdated(&self) -> bool {
        self.tool.is_outdated()
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        self.tool.call(context, input).await
    }
}

pub(crate) fn warn(problem: impl std::fmt::Display) {
    terminal::note(Safe::styled(style::NOTICE, "warning: ").plain(problem));
}
