//! What a session remembers of the command line, beyond its model, agent and directory.

use std::{
    num::{NonZeroU32, NonZeroU64},
    path::PathBuf,
    time::Duration,
};

use abide_runner::{Profile, Setup};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// The typed form of [`Setup::settings`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Settings {
    /// With `[key]` in place of what may be one.
    pub(crate) base_url: Option<String>,
    /// An absolute path.
    pub(crate) config: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) allow: Vec<String>,
    pub(crate) max_steps: Option<NonZeroU32>,
    pub(crate) context_window: Option<NonZeroU64>,
    pub(crate) web_search: Option<bool>,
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

    pub(crate) fn store(&self, setup: &mut Setup) -> Result<()> {
        setup.settings = serde_json::to_value(self)
            .and_then(serde_json::from_value)
            .map_err(|error| Error::usage(format!("the options cannot be stored: {error}")))?;
        setup.settings.retain(|_, value| !value.is_null());
        Ok(())
    }
}
