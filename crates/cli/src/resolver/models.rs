//! Chooses the server and the key of each of a session's models.

use std::{num::NonZeroU64, sync::Arc};

use abide_provider::{Protocol, redact_url};
use abide_runner::{Profile, Provider};

use super::Resolver;
use crate::{
    config::Config,
    error::{Error, Result},
    settings::Settings,
};

type Model = Arc<dyn Provider>;

impl Resolver {
    /// The session's model, and those that stand in for it.
    pub(super) fn providers(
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
            route.endpoint = route.endpoint.base_url(self.url_with_key(stored)?);
        } else if let Some(stored) = from_env {
            route.endpoint = route.endpoint.base_url(env_url_with_key(route.protocol, stored)?);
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

    fn url_with_key<'a>(&'a self, stored: &'a str) -> Result<&'a str> {
        match &self.base_url {
            Some(given) if redact_url(given) == stored => Ok(given),
            _ if stored.contains("[key]") => Err(Error::usage(format!(
                "the base URL {stored} is stored without what may be its key: give --base-url \
                 again, or make it the `base_url` of a provider in the configuration"
            ))),
            _ => Ok(stored),
        }
    }
}

/// The agents that `task` offers. A child inherits `--base-url`, so an agent is left out if that would
/// send another provider's key there.
pub(super) fn agents_for_tasks<'a>(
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
fn env_url_with_key(protocol: Protocol, stored: &str) -> Result<String> {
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
