//! Turns a session's profile, with the configuration that it names, into an agent.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use abide_provider::{OpenAiChat, Protocol, redact_url};
use abide_runner::{
    Agent, BoxError, Clock, FileContent, FileRestore, Files, Profile, Provider, SystemClock, Usage,
    async_trait,
};
use abide_tools::{AgentsMd, Date, Environment, McpServer};

use crate::{
    config::{Config, OPT_IN_TOOLS, is_from},
    error::{Error, Result},
    settings::Settings,
    toolbox::Toolbox,
    workspace,
};

const SYSTEM: &str = "You are a careful assistant that works in the user's directory with the \
    tools that you are given. Look before you change anything, check your work, and answer briefly.";
const SYSTEM_WITHOUT_FILES: &str = "You are a careful assistant. Answer briefly.";

type Model = Arc<dyn Provider>;
type Toolboxes = BTreeMap<Option<PathBuf>, Arc<Toolbox>>;

/// Reads each configuration once, and starts its MCP servers once. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Resolver {
    toolboxes: Arc<Mutex<Toolboxes>>,
    /// As this process was given it, with any key.
    base_url: Option<String>,
    /// Its settings, and its model unless a session names one, replace what sessions remember.
    template: Option<Arc<Profile>>,
    /// Whether its providers go without keys, because they will send nothing.
    is_keyless: bool,
    /// The SQLite file that the sessions are in, for a sandbox to hide.
    database: Option<PathBuf>,
    /// Those that an editor adds to every configuration's.
    mcp_servers: BTreeMap<String, McpServer>,
}

impl Resolver {
    pub(crate) fn new(base_url: Option<String>) -> Self {
        Self { base_url, ..Self::default() }
    }

    /// Has its providers need no key.
    pub(crate) fn keyless(self) -> Self {
        Self { is_keyless: true, ..self }
    }

    pub(crate) fn with_database(self, database: Option<PathBuf>) -> Self {
        Self { database, ..self }
    }

    /// Adds MCP servers to each configuration that it has yet to read, and that lacks their names.
    pub(crate) fn with_mcp_servers(self, mcp_servers: BTreeMap<String, McpServer>) -> Self {
        Self { mcp_servers, ..self }
    }

    /// Has a session that names no configuration use an empty one.
    pub(crate) fn ignore_users_configuration(&self) -> Result<()> {
        self.toolboxes().insert(None, Arc::new(Toolbox::new(Config::default())?));
        Ok(())
    }

    /// Runs every session with the settings of `template`, and by default with its model.
    pub(crate) fn override_sessions_with(&mut self, template: &Profile) {
        self.template = Some(Arc::new(template.clone()));
    }

    /// Finds, without starting or sending anything, what would keep `profile` from running.
    pub(crate) fn check(&self, profile: &Profile) -> Result<()> {
        self.check_names(profile)?;
        let settings = Settings::of(profile)?;
        let (first, _) = self.providers(&*self.config(&settings)?, profile, &settings)?;
        let has_price = || first.cost_micros(&Usage::new(1, 1), SystemClock.now()).is_some();
        if profile.setup.cost_budget_micros.is_some() && !has_price() {
            return Err(Error::usage(format!(
                "a budget of money needs the price of {}, which is unknown: give the model a `price` in the configuration",
                first.origin()
            )));
        }
        Ok(())
    }

    /// As [`check`](Self::check), but it demands neither a model nor its key.
    pub(crate) fn check_names(&self, profile: &Profile) -> Result<()> {
        let settings = Settings::of(profile)?;
        let config = self.config(&settings)?;
        config.agent(profile)?;
        profile
            .model
            .iter()
            .chain(&settings.fallback)
            .try_for_each(|model| config.route(model).map(drop))?;
        // A URL is stored, so one with a password in it must be refused first.
        settings
            .base_url
            .iter()
            .try_for_each(|url| OpenAiChat::at(url).map(drop).map_err(Error::usage))?;
        let mut allowed = settings.allow.iter().filter(|tool| !tool.contains('*'));
        allowed.try_for_each(|tool| config.check_tool(tool))
    }

    pub(crate) fn config(&self, settings: &Settings) -> Result<Arc<Config>> {
        Ok(self.toolbox(settings)?.config.clone())
    }

    pub(crate) fn toolbox(&self, settings: &Settings) -> Result<Arc<Toolbox>> {
        let mut toolboxes = self.toolboxes();
        if let Some(toolbox) = toolboxes.get(&settings.config) {
            return Ok(toolbox.clone());
        }
        let mut config = Config::load(settings.config.as_deref())?;
        config.mcp = self.mcp_servers.clone().into_iter().chain(config.mcp).collect();
        let toolbox = Arc::new(Toolbox::new(config)?);
        toolboxes.insert(settings.config.clone(), toolbox.clone());
        Ok(toolbox)
    }

    /// The context window of the session's model, if it is known.
    pub(crate) fn context_window(&self, profile: &Profile) -> Result<Option<u64>> {
        let settings = Settings::of(profile)?;
        Ok(self.providers(&*self.config(&settings)?, profile, &settings)?.0.context_window())
    }

    /// Ends the MCP servers that it has started.
    pub(crate) async fn close(&self) {
        let toolboxes = std::mem::take(&mut *self.toolboxes());
        for toolbox in toolboxes.values() {
            toolbox.close().await;
        }
    }

    /// The session's model, and those that stand in for it.
    fn providers(
        &self,
        config: &Config,
        profile: &Profile,
        settings: &Settings,
    ) -> Result<(Model, Vec<Model>)> {
        let model = config.model(profile)?;
        // A child's agent may have another model than its parent, and that one's key must not go
        // to the parent's server.
        let has_own_server =
            profile.caller.is_some() && profile.model.is_none() && config.has_own_server(profile);
        let base_url = settings.base_url.as_deref().filter(|_| !has_own_server);
        let first = self.provider(config, &model, base_url, settings, settings.context_window)?;

        let configured = config.models.get(&model).map(|table| &table.fallback);
        let names =
            configured.filter(|_| settings.fallback.is_empty()).unwrap_or(&settings.fallback);
        let fallbacks = names.iter().filter(|name| **name != model).map(|name| {
            // Nor must another provider's key go to the first one's server.
            let is_same_provider = name.split('/').next() == model.split('/').next();
            self.provider(config, name, base_url.filter(|_| is_same_provider), settings, None)
        });
        Ok((first, fallbacks.collect::<Result<_>>()?))
    }

    fn provider(
        &self,
        config: &Config,
        model: &str,
        base_url: Option<&str>,
        settings: &Settings,
        context_window: Option<NonZeroU64>,
    ) -> Result<Model> {
        let mut route = config.route(model)?;
        let from_env = route.base_url_variable.and_then(|name| settings.env_base_urls.get(name));
        if let Some(stored) = base_url {
            route.endpoint = route.endpoint.base_url(self.whole_url(stored)?);
        } else if let Some(stored) = from_env {
            route.endpoint = route.endpoint.base_url(whole_env_url(route.protocol, stored)?);
        }
        if self.is_keyless {
            route.endpoint = route.endpoint.without_key();
        }
        let mut options = config.models.get(model).cloned().unwrap_or_default().options;
        options.dialect = options.dialect.or(route.dialect);
        options.web_search = settings.web_search.unwrap_or(options.web_search);
        options.context_window = context_window.map(NonZeroU64::get).or(options.context_window);
        let provider = route.protocol.provider(route.name, &route.endpoint, options);
        provider.map_err(|error| Error::usage(format!("cannot use {model}: {error}")))
    }

    fn whole_url<'a>(&'a self, stored: &'a str) -> Result<&'a str> {
        match &self.base_url {
            Some(given) if redact_url(given) == stored => Ok(given),
            _ if stored.contains("[key]") => Err(Error::usage(format!(
                "the base URL {stored} is stored without what may be its key: give --base-url \
                 again, or make it the `base_url` of a provider in the configuration"
            ))),
            _ => Ok(stored),
        }
    }

    fn toolboxes(&self) -> MutexGuard<'_, Toolboxes> {
        self.toolboxes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The agents that `task` offers. A child inherits `--base-url`, so an agent is left out if that would
/// send another provider's key there.
fn agents_for_tasks<'a>(
    config: &'a Config,
    profile: &Profile,
    settings: &Settings,
) -> Vec<&'a str> {
    let provider =
        |profile: &Profile| Some(config.model(profile).ok()?.split_once('/')?.0.to_owned());
    let own = provider(profile);
    let mut names = config.agent_names();
    names.retain(|name| {
        let mut child = profile.clone();
        child.agent = Some((*name).into());
        settings.base_url.is_none() || config.has_own_server(&child) || provider(&child) == own
    });
    names
}

/// The variable supplies only the key that the stored URL lacks, never another server.
fn whole_env_url(protocol: Protocol, stored: &str) -> Result<String> {
    match protocol.base_url_from_env() {
        Some(given) if redact_url(&given) == stored => Ok(given),
        _ if stored.contains("[key]") => Err(Error::usage(format!(
            "the base URL {stored} is stored without what may be its key: set {} as it was when \
             the session was made, or give --base-url",
            protocol.base_url_variable()
        ))),
        _ => Ok(stored.to_owned()),
    }
}

#[async_trait]
impl abide_runner::Resolver for Resolver {
    async fn resolve(&self, mut profile: Arc<Profile>) -> Result<Agent, BoxError> {
        if let Some(template) = &self.template {
            let profile = Arc::make_mut(&mut profile);
            profile.setup.settings.clone_from(&template.setup.settings);
            profile.model = profile.model.take().or_else(|| template.model.clone());
        }
        let settings = Settings::of(&profile)?;
        let toolbox = self.toolbox(&settings)?;
        let config = &toolbox.config;
        let table = config.agent(&profile)?;
        let (provider, fallbacks) = self.providers(config, &profile, &settings)?;

        let rules = workspace::rules(config, &profile, &settings)?;
        let steps = settings.max_steps.or(table.max_steps).or(config.limits.max_steps);
        let agent = rules.into_iter().fold(Agent::new().provider(provider), Agent::rule);
        let agent = fallbacks.into_iter().fold(agent, Agent::fallback);
        let agent = toolbox.guards.iter().cloned().fold(agent, Agent::guard);
        let agent = steps.map(NonZeroU32::get).into_iter().fold(agent, Agent::max_steps);
        // Such a session gets none of the rest, so no MCP server is started for it.
        if profile.queue.is_some() && profile.agent.is_none() {
            return Ok(agent);
        }
        let builtins =
            workspace::builtins(&toolbox, &profile, &settings, self.database.as_deref())?;
        let mut tools =
            toolbox.tools(&builtins, &agents_for_tasks(config, &profile, &settings)).await;
        tools.retain(|tool| {
            let name = &tool.spec().name;
            let is_listed = match &table.tools {
                Some(listed) => listed.iter().any(|entry| entry == name || is_from(entry, name)),
                None => !OPT_IN_TOOLS.contains(&name.as_str()),
            };
            let is_allowed = profile.tenant.is_none() || config.tenants.may_have(name);
            is_allowed && (is_listed || settings.tools.contains(name))
        });
        let system = table.system.as_deref();
        if profile.tenant.is_some() && !config.tenants.may_see_files() {
            let agent = agent.system(system.unwrap_or(SYSTEM_WITHOUT_FILES)).tools(tools);
            return Ok(agent.context(Date::local(Arc::new(SystemClock))));
        }
        Ok(agent
            .system(system.unwrap_or(SYSTEM))
            .tools(tools)
            .context(Environment::new())
            .context(Date::local(Arc::new(SystemClock)))
            .context(AgentsMd::new())
            .context(toolbox.skills.clone())
            .context(toolbox.references.clone()))
    }
}

impl Resolver {
    fn files(&self, profile: &Profile) -> Result<impl Files + use<>> {
        let settings = Settings::of(profile)?;
        Ok(workspace::builtins(&*self.toolbox(&settings)?, profile, &settings, None)?.files())
    }
}

#[async_trait]
impl Files for Resolver {
    async fn read(
        &self,
        session: &Profile,
        tools: &[String],
        path: &str,
    ) -> Result<FileContent, BoxError> {
        self.files(session)?.read(session, tools, path).await
    }

    async fn restore(
        &self,
        session: &Profile,
        file: &FileRestore,
        content: FileContent,
    ) -> Result<(), BoxError> {
        self.files(session)?.restore(session, file, content).await
    }
}
