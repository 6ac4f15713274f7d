//! What a session remembers of the command line, beyond its model, agent and directory.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
    time::Duration,
};

use abide_provider::{OpenAiChat, Protocol, redact_url};
use abide_runner::{Profile, Setup};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    config::Config,
    error::{Error, Result},
};

/// The typed form of [`Setup::settings`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Settings {
    /// With `[key]` in place of what may be one.
    pub(crate) base_url: Option<String>,
    /// What each `*_BASE_URL` variable held when the session was made, redacted as `base_url` is.
    /// The variables are not read again, so they cannot send a stored conversation elsewhere.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) env_base_urls: BTreeMap<String, String>,
    /// An absolute path.
    pub(crate) config: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) allow: Vec<String>,
    /// The opt-in tools that it has, whatever its agent lists.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tools: Vec<String>,
    /// In place of the configured fallbacks of its model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) fallback: Vec<String>,
    pub(crate) max_steps: Option<NonZeroU32>,
    pub(crate) context_window: Option<NonZeroU64>,
    pub(crate) web_search: Option<bool>,
    /// In place of `enabled` in the configuration's `[sandbox]`.
    pub(crate) sandbox: Option<bool>,
    #[serde(with = "humantime_serde")]
    pub(crate) lease: Option<Duration>,
    /// What a newer version has stored.
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Settings {
    pub(crate) fn of(profile: &Profile) -> Result<Self> {
        serde_json::from_value(profile.setup.settings.clone().into_iter().collect()).map_err(|e| {
            Error::failed(format!("the settings of session {} cannot be read: {e}", profile.id))
        })
    }

    /// Takes the `*_BASE_URL` variables, for a new session. One that is not valid is an error only
    /// if the session's model would use it.
    pub(crate) fn read_base_urls(&mut self, config: &Config, profile: &Profile) -> Result<()> {
        let model = config.model(profile).unwrap_or_default();
        let needed = config.route(&model).ok().and_then(|route| route.base_url_variable);
        for protocol in Protocol::ALL {
            let Some(url) = protocol.base_url_from_env() else { continue };
            let variable = protocol.base_url_variable();
            match OpenAiChat::at(&url) {
                Ok(_) => drop(self.env_base_urls.insert(variable.to_owned(), redact_url(&url))),
                Err(error) if needed == Some(variable) => {
                    return Err(Error::usage(format!("cannot use {variable}: {error}")));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    pub(crate) fn store(&self, setup: &mut Setup) -> Result<()> {
        setup.settings = serde_json::to_value(self)
            .and_then(serde_json::from_value)
            .map_err(|error| Error::usage(format!("the options cannot be stored: {error}")))?;
        setup.settings.retain(|_, value| !value.is_null());
        Ok(())
    }
}
