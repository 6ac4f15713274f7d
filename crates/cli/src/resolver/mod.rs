//! Turns a session's profile, with the configuration that it names, into an agent.

mod models;

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use abide_provider::OpenAiChat;
use abide_runner::{
    Agent, BoxError, Clock, FileContent, FileRestore, Files, Profile, SystemClock, Usage,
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

    /// Builds providers without keys.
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

    /// Uses an empty configuration in place of the user's default file.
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

    fn toolboxes(&self) -> MutexGuard<'_, Toolboxes> {
        self.toolboxes.lock().unwrap_or_else(PoisonError::into_inner)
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
            toolbox.tools(&builtins, &models::agents_for_tasks(config, &profile, &settings)).await;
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
