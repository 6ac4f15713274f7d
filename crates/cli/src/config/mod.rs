//! The TOML configuration. It comes from `--config` or the user's folder, and from nowhere else.

mod guards;
mod models;
mod sandbox;
mod service;

use std::{
    collections::{BTreeMap, BTreeSet},
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
    time::Duration,
};

use abide_provider::{Dialect, Endpoint, Protocol};
use abide_runner::{Policy, Profile, Rule, RuntimeBuilder};
use abide_tools::{McpServer, Reference, Sandbox};
use serde::Deserialize;

use self::{
    guards::GuardTable,
    models::ModelTable,
    sandbox::SandboxTable,
    service::{FeedTable, TenantsTable, WebhookTable},
};
use crate::{
    error::{Error, Result},
    folders, input,
    money::Budget,
    recorder, telemetry,
};

const MAX_BYTES: usize = 1 << 20;
/// How long a server waits for a provider, unless the configuration limits the retries.
const SERVER_OUTAGE: Duration = Duration::from_hours(12);
/// The agent of a session that names none.
pub(crate) const DEFAULT_AGENT: &str = "default";
/// The built-in tools that a session has only if its agent or `--tool` names them.
pub(crate) const OPT_IN_TOOLS: [&str; 2] = ["sleep", "task"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    model: Option<String>,
    pub(crate) rules: Vec<Rule>,
    secrets: Vec<String>,
    providers: BTreeMap<String, ProviderTable>,
    pub(crate) models: BTreeMap<String, ModelTable>,
    pub(crate) guards: Vec<GuardTable>,
    pub(crate) agents: BTreeMap<String, AgentTable>,
    pub(crate) limits: Limits,
    retry: Retry,
    pub(crate) mcp: BTreeMap<String, McpServer>,
    pub(crate) references: BTreeMap<String, Reference>,
    pub(crate) sandbox: SandboxTable,
    pub(crate) feed: FeedTable,
    pub(crate) webhooks: BTreeMap<String, WebhookTable>,
    pub(crate) tenants: TenantsTable,
    /// The folder that the file is in.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProviderTable {
    /// Needless if the provider has a protocol's name.
    protocol: Option<Protocol>,
    base_url: Option<String>,
    api_key_env: Option<String>,
    headers: BTreeMap<String, String>,
    headers_env: BTreeMap<String, String>,
    dialect: Dialect,
}

impl ProviderTable {
    fn protocol(&self, name: &str) -> Result<Protocol> {
        self.protocol.or_else(|| name.parse().ok()).ok_or_else(|| {
            Error::usage(format!(
                "[providers.{name}] needs a `protocol`: anthropic, openai or openai-chat"
            ))
        })
    }

    fn endpoint(&self) -> Endpoint {
        let mut endpoint = Endpoint::default();
        if let Some(url) = &self.base_url {
            // A vendor's key is not for another's server.
            endpoint = endpoint.base_url(url).without_key();
        }
        if let Some(variable) = &self.api_key_env {
            endpoint = endpoint.api_key_env(variable);
        }
        for (name, value) in &self.headers {
            endpoint = endpoint.header(name, value);
        }
        for (name, variable) in &self.headers_env {
            endpoint = endpoint.header_env(name, variable);
        }
        endpoint
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentTable {
    /// What `task` tells the model of it.
    pub(crate) description: Option<String>,
    pub(crate) system: Option<String>,
    model: Option<String>,
    /// Without a list, every tool but the opt-in ones.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) max_steps: Option<NonZeroU32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) max_steps: Option<NonZeroU32>,
    pub(crate) token_budget: Option<NonZeroU64>,
    pub(crate) cost_budget: Option<Budget>,
    #[serde(with = "humantime_serde")]
    lease: Option<Duration>,
    max_parallel_tools: Option<NonZeroUsize>,
    max_pending: Option<NonZeroUsize>,
    max_recoveries: Option<u32>,
    /// 0 is no limit.
    max_failing_steps: Option<u32>,
    #[serde(with = "humantime_serde")]
    approval_timeout: Option<Duration>,
    /// By tool, in place of `approval_timeout`.
    pub(crate) approval_timeout_by_tool: BTreeMap<String, humantime_serde::Serde<Duration>>,
    /// The tools that nobody can allow for a whole session.
    pub(crate) approve_each_call: Vec<String>,
    max_depth: Option<u32>,
    max_children: Option<usize>,
    max_descendants: Option<u32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Retry {
    max_retries: Option<u32>,
    #[serde(with = "humantime_serde")]
    max_outage: Option<Duration>,
    #[serde(with = "humantime_serde")]
    base: Option<Duration>,
    #[serde(with = "humantime_serde")]
    cap: Option<Duration>,
    #[serde(with = "humantime_serde")]
    fallback_for: Option<Duration>,
}

/// Where a model is to be asked.
pub(crate) struct Route<'a> {
    pub(crate) protocol: Protocol,
    pub(crate) endpoint: Endpoint,
    pub(crate) dialect: Dialect,
    /// The variable that can name its server. It goes with the protocol's usual key, so a provider
    /// with its own server or key has none.
    pub(crate) base_url_variable: Option<&'static str>,
    /// The server's name for the model.
    pub(crate) name: &'a str,
}

impl Config {
    /// Reads the file `named`, or else the user's own, which need not exist.
    pub(crate) fn load(named: Option<&Path>) -> Result<Self> {
        let path = match named {
            Some(path) => path.to_owned(),
            None => folders::config()?.join("config.toml"),
        };
        if named.is_none() && matches!(path.try_exists(), Ok(false)) {
            return Ok(Self::default());
        }
        let text = input::file_text("the configuration", &path, MAX_BYTES)?;
        let at = |place: String, problem: &str| {
            Error::usage(format!("in the configuration {}{place}: {problem}", path.display()))
        };
        // The parser's own rendering quotes the line, which may hold a key pasted in by mistake.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|before| format!(", line {}", before.split('\n').count()));
            at(line.unwrap_or_default(), error.message())
        })?;
        config.check().map_err(|error| at(String::new(), &error.to_string()))?;
        config.folder = path.parent().map(Into::into).unwrap_or_default();
        Ok(config)
    }

    /// A misspelt name would otherwise be a rule or an option that silently does nothing.
    fn check(&self) -> Result<()> {
        self.providers.iter().try_for_each(|(name, table)| table.protocol(name).map(drop))?;
        let agents = || self.agents.values();
        let models = agents().flat_map(|agent| &agent.model).chain(&self.model);
        let fallbacks = self.models.values().flat_map(|table| &table.fallback);
        models
            .chain(self.models.keys())
            .chain(fallbacks)
            .try_for_each(|model| self.route(model).map(drop))?;
        let rules = agents().flat_map(|agent| &agent.rules).chain(&self.rules);
        let guarded = self.guards.iter().map(|guard| &guard.tool);
        let mut ruled =
            rules.map(|rule| &rule.tool).chain(guarded).filter(|tool| !tool.contains('*'));
        ruled.try_for_each(|tool| self.check_tool(tool))?;
        self.limits.approval_timeout_by_tool.keys().try_for_each(|tool| self.check_tool(tool))?;
        self.limits.approve_each_call.iter().try_for_each(|tool| self.check_tool(tool))?;
        let mut listed =
            agents().flat_map(|agent| agent.tools.iter().flatten()).chain(&self.tenants.tools);
        listed.try_for_each(|tool| {
            if self.mcp.contains_key(tool) { Ok(()) } else { self.check_tool(tool) }
        })
    }

    /// Refuses a name that is neither a built-in tool's nor under a configured MCP server.
    pub(crate) fn check_tool(&self, name: &str) -> Result<()> {
        let builtins = abide_tools::Builtins::new().tools();
        let builtins: Vec<_> =
            builtins.iter().map(|tool| tool.spec().name.as_str()).chain(OPT_IN_TOOLS).collect();
        if builtins.contains(&name) || self.mcp.keys().any(|server| is_from(server, name)) {
            return Ok(());
        }
        let builtins = builtins.join(", ");
        Err(Error::usage(format!(
            "there is no tool `{name}`: use {builtins}, or SERVER__TOOL for a configured MCP server. \
             A worker's tool sets its own approval and timeouts, and a rule or guard names it `{name}*`"
        )))
    }

    pub(crate) fn agent(&self, profile: &Profile) -> Result<AgentTable> {
        let name = profile.agent.as_deref().unwrap_or(DEFAULT_AGENT);
        match self.agents.get(name) {
            Some(agent) => Ok(agent.clone()),
            None if name == DEFAULT_AGENT => Ok(AgentTable::default()),
            None => Err(Error::usage(format!(
                "there is no agent `{name}`: use {}, or add [agents.{name}] to the configuration",
                self.agent_names().join(", ")
            ))),
        }
    }

    pub(crate) fn agent_names(&self) -> Vec<&str> {
        let others = self.agents.keys().map(String::as_str).filter(|name| *name != DEFAULT_AGENT);
        [DEFAULT_AGENT].into_iter().chain(others).collect()
    }

    /// The session's own model, or else its agent's, or else the default one.
    pub(crate) fn model(&self, profile: &Profile) -> Result<String> {
        let agent = self.agent(profile)?;
        profile.model.clone().or(agent.model).or_else(|| self.model.clone()).ok_or_else(|| {
            Error::usage(
                "no model is chosen: give --model anthropic/NAME, openai/NAME or openai-chat/NAME, \
                 or set `model` in the configuration. `abide demo` needs none",
            )
        })
    }

    pub(crate) fn route<'a>(&self, model: &'a str) -> Result<Route<'a>> {
        let unknown = || {
            let protocols = Protocol::ALL.iter().map(|protocol| protocol.name());
            let configured = self.providers.keys().map(String::as_str);
            let known: Vec<_> = protocols.chain(configured).map(|p| format!("{p}/NAME")).collect();
            Error::usage(format!("the model `{model}` must be one of {}", known.join(", ")))
        };
        let (provider, name) = model.split_once('/').ok_or_else(unknown)?;
        let plain = ProviderTable::default();
        let table = self.providers.get(provider).unwrap_or(&plain);
        let protocol = table.protocol(provider).map_err(|_| unknown())?;
        let is_usual = table.base_url.is_none() && table.api_key_env.is_none();
        Ok(Route {
            protocol,
            endpoint: table.endpoint(),
            dialect: table.dialect,
            base_url_variable: is_usual.then(|| protocol.base_url_variable()),
            name,
        })
    }

    /// Whether the session's model is that of a provider with a `base_url`.
    pub(crate) fn has_own_server(&self, profile: &Profile) -> bool {
        let model = self.model(profile).unwrap_or_default();
        let table = model.split_once('/').and_then(|(provider, _)| self.providers.get(provider));
        table.is_some_and(|table| table.base_url.is_some())
    }

    /// The environment variables that no tool may see, besides the usual ones.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let keys = self.providers.values().flat_map(|provider| &provider.api_key_env);
        let headers = self.providers.values().flat_map(|provider| provider.headers_env.values());
        let webhooks = self.webhooks.values().map(|webhook| &webhook.secret_env);
        let named = keys.chain(headers).chain(webhooks).chain(&self.secrets).map(String::as_str);
        named.chain(self.mcp.values().flat_map(McpServer::secrets)).chain(telemetry::SECRETS)
    }

    /// Every model that it names, in order and once.
    pub(crate) fn model_names(&self) -> BTreeSet<&str> {
        let of_agents = self.agents.values().flat_map(|agent| &agent.model);
        of_agents.chain(&self.model).chain(self.models.keys()).map(String::as_str).collect()
    }

    /// The configured sandbox. It also hides the recorded requests, which hold whole conversations.
    pub(crate) fn sandbox(&self) -> Sandbox {
        let sandbox = self.sandbox.sandbox(&self.folder);
        recorder::folder().into_iter().fold(sandbox, Sandbox::hidden)
    }

    /// Sets the default for a process that no person waits at. [`tune`](Self::tune) comes after it.
    pub(crate) fn with_server_retry_default(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        if self.retry.max_retries.is_some() { builder } else { builder.max_outage(SERVER_OUTAGE) }
    }

    /// Sets the limits, the retry policy and the recording of requests. A `lease` that is given replaces the configured one.
    pub(crate) fn tune(&self, builder: RuntimeBuilder, lease: Option<Duration>) -> RuntimeBuilder {
        let Self { limits, retry, .. } = self;
        let builder = builder.policy(|policy: &mut Policy| {
            set(&mut policy.max_parallel_tools, limits.max_parallel_tools);
            set(&mut policy.max_pending, limits.max_pending);
            set(&mut policy.max_recoveries, limits.max_recoveries);
            if let Some(steps) = limits.max_failing_steps {
                policy.max_failing_steps = (steps > 0).then_some(steps);
            }
            set(&mut policy.approval_timeout, limits.approval_timeout);
            set(&mut policy.max_depth, limits.max_depth);
            set(&mut policy.max_children, limits.max_children);
            set(&mut policy.max_descendants, limits.max_descendants);
            set(&mut policy.max_retries, retry.max_retries);
            set(&mut policy.max_outage, retry.max_outage);
            set(&mut policy.retry_base, retry.base);
            set(&mut policy.retry_cap, retry.cap);
            set(&mut policy.fallback_for, retry.fallback_for);
        });
        let builder = self.tenants.limit(recorder::attach(builder));
        lease.or(limits.lease).into_iter().fold(builder, RuntimeBuilder::lease)
    }
}

/// Whether `tool` is named as one of the MCP server `server`.
pub(crate) fn is_from(server: &str, tool: &str) -> bool {
    tool.strip_prefix(server).is_some_and(|rest| rest.starts_with("__"))
}

fn set<T>(field: &mut T, value: Option<impl Into<T>>) {
    if let Some(value) = value {
        *field = value.into();
    }
}
