//! The options that several commands share.

use std::{
    ffi::OsString,
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
    time::Duration,
};

use abide_provider::redact_url;
use abide_runner::{Profile, SessionId};

use crate::{
    config::OPT_IN_TOOLS,
    database::DatabaseOption,
    error::{Error, Result},
    folders, listing,
    money::Budget,
    resolver::Resolver,
    settings::Settings,
};

#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct JsonOption {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

/// What a session runs with. Each one that is given replaces what the session remembered.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Remembered by the session")]
pub(crate) struct SessionOptions {
    /// anthropic/NAME, openai/NAME, openai-chat/NAME, or a configured PROVIDER/NAME
    #[arg(long, value_name = "PROTOCOL/NAME")]
    pub(crate) model: Option<String>,
    /// The model's server, ending in /v1; "" goes back to the provider's own
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// Ask this model while the first is unavailable; repeatable; "" goes back to the configured ones
    #[arg(long, value_name = "PROTOCOL/NAME")]
    pub(crate) fallback: Vec<String>,
    /// An agent of the configuration
    #[arg(long, value_name = "NAME")]
    pub(crate) agent: Option<String>,
    /// Where its tools work [default: the current directory]
    #[arg(long, value_name = "DIR")]
    pub(crate) dir: Option<PathBuf>,
    /// Run this tool without asking; repeatable; "" allows none
    #[arg(long, value_name = "TOOL")]
    pub(crate) allow: Vec<String>,
    /// Confine bash to the directory, with no network, and run it without asking; Linux only
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    pub(crate) sandbox: Option<bool>,
    /// Add the tool sleep or task; repeatable; "" adds none
    #[arg(long, value_name = "NAME")]
    pub(crate) tool: Vec<String>,
    /// How many steps may follow a prompt [default: any number]
    #[arg(long, value_name = "N")]
    pub(crate) max_steps: Option<NonZeroU32>,
    /// The model's context window
    #[arg(long, value_name = "TOKENS")]
    pub(crate) context_window: Option<NonZeroU64>,
    /// Park the session once it has spent this many tokens in all
    #[arg(long, value_name = "TOKENS")]
    pub(crate) token_budget: Option<NonZeroU64>,
    /// Park the session once it has spent this many US dollars in all
    #[arg(long, value_name = "DOLLARS")]
    pub(crate) cost_budget: Option<Budget>,
    /// Let the provider search the web
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    pub(crate) web_search: Option<bool>,
    /// The lifetime of a claim on the session, such as 3s [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(crate) lease: Option<Duration>,
    /// The configuration; "" goes back to the default [default: ~/.config/abide/config.toml]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<OsString>,
}

impl SessionOptions {
    /// A resolver that knows what these options say but no session stores.
    pub(crate) fn resolver(&self) -> Resolver {
        Resolver::new(self.base_url.clone())
    }

    /// `profile` with these options in it. One with no directory yet gets the current one.
    pub(crate) fn apply(&self, mut profile: Profile, resolver: &Resolver) -> Result<Profile> {
        let is_new = profile.setup.directory.is_none();
        let mut settings = Settings::of(&profile)?;
        match (&self.config, &settings.config) {
            (Some(path), _) if path.is_empty() => settings.config = None,
            (Some(path), _) => {
                let unusable = |error| Error::usage(format!("cannot use --config: {error}"));
                settings.config = Some(std::path::absolute(path).map_err(unusable)?);
            }
            (None, Some(path)) if matches!(path.try_exists(), Ok(false)) => {
                return Err(Error::usage(format!(
                    "the session {} remembers the configuration {}, which is gone: restore it, name \
                     another with `--config FILE`, or go back to the default with `--config \"\"`",
                    profile.id,
                    path.display()
                )));
            }
            (None, _) => {}
        }
        let config = resolver.config(&settings)?;

        if let Some(url) = &self.base_url {
            settings.base_url = Some(redact_url(url)).filter(|url| !url.is_empty());
            settings.env_base_urls.clear();
        }
        if !self.allow.is_empty() {
            settings.allow = self.allow.iter().filter(|tool| !tool.is_empty()).cloned().collect();
        }
        if !self.fallback.is_empty() {
            settings.fallback = self.fallback.iter().filter(|it| !it.is_empty()).cloned().collect();
        }
        if !self.tool.is_empty() {
            settings.tools = self.tool.iter().filter(|tool| !tool.is_empty()).cloned().collect();
        }
        if let Some(other) =
            self.tool.iter().find(|it| !it.is_empty() && !OPT_IN_TOOLS.contains(&it.as_str()))
        {
            let choices = OPT_IN_TOOLS.join(" or ");
            return Err(Error::usage(format!(
                "--tool adds {choices}, and not `{other}`: an agent's `tools` chooses among the others"
            )));
        }
        settings.max_steps = self.max_steps.or(settings.max_steps);
        settings.context_window = self.context_window.or(settings.context_window);
        settings.web_search = self.web_search.or(settings.web_search);
        settings.sandbox = self.sandbox.or(settings.sandbox);
        settings.lease = self.lease.or(settings.lease);
        profile.model = self.model.clone().or(profile.model);
        profile.agent = self.agent.clone().or(profile.agent);
        // The key of a provider that has its own server must not go to an earlier model's.
        let switches = self.model.is_some() || self.agent.is_some();
        if switches && self.base_url.is_none() && config.has_own_server(&profile) {
            settings.base_url = None;
        }
        if is_new && self.base_url.is_none() {
            settings.read_base_urls(&config, &profile)?;
        }

        let setup = &mut profile.setup;
        if is_new || self.dir.is_some() {
            setup.directory = Some(folders::working(self.dir.as_deref())?);
        }
        let budget = self.token_budget.or(config.limits.token_budget.filter(|_| is_new));
        setup.token_budget = budget.map(NonZeroU64::get).or(setup.token_budget);
        let budget = self.cost_budget.or(config.limits.cost_budget.filter(|_| is_new));
        setup.cost_budget_micros = budget.map(|it| it.micros).or(setup.cost_budget_micros);
        settings.store(setup)?;
        Ok(profile)
    }
}

/// Which session a command prompts.
#[derive(Debug, clap::Args)]
pub(crate) struct SessionChoice {
    /// Create or adopt this session [default: a new one]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Take the session that was last active in this directory
    #[arg(long = "continue", short = 'c', conflicts_with = "session")]
    latest: bool,
}

impl SessionChoice {
    /// Whether the user knows the session's id.
    pub(crate) fn is_named(&self) -> bool {
        self.session.is_some()
    }

    /// Absent for a new session.
    pub(crate) async fn resolve(
        &self,
        db: &DatabaseOption,
        options: &SessionOptions,
    ) -> Result<Option<SessionId>> {
        if !self.latest {
            return Ok(self.session.clone());
        }
        let here = folders::working(options.dir.as_deref())?;
        let sessions =
            db.inspect(async |runtime| listing::roots(runtime, Some(&here)).await).await?;
        let latest = sessions.first().ok_or_else(|| {
            let here = here.display();
            Error::usage(format!(
                "{here} has no session to continue: leave --continue out to begin one"
            ))
        })?;
        Ok(Some(latest.profile.id.clone()))
    }
}
