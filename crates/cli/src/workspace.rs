//! What a session's built-in tools may touch: its rules, its skills and its sandbox.

use std::path::Path;

use abide_runner::{Profile, Rule};
use abide_tools::{Builtins, Sandbox};

use crate::{config::Config, error::Result, folders, settings::Settings, toolbox::Toolbox};

/// The configuration's rules, then its agent's, and then what `--allow` has added.
pub(crate) fn rules(config: &Config, profile: &Profile, settings: &Settings) -> Result<Vec<Rule>> {
    let allowed = settings.allow.iter().map(Rule::allow);
    Ok(config.rules.iter().cloned().chain(config.agent(profile)?.rules).chain(allowed).collect())
}

/// `database` is the SQLite file that the session is in, if it is in one.
pub(crate) fn builtins(
    toolbox: &Toolbox,
    profile: &Profile,
    settings: &Settings,
    database: Option<&Path>,
) -> Result<Builtins> {
    // A directory that cannot be read has no skills, and the context source says why.
    let directory = profile.setup.directory.as_deref();
    let skills = directory.and_then(|it| toolbox.skills.roots(it).ok()).unwrap_or_default();
    let builtins = toolbox.builtins.clone().rules(rules(&toolbox.config, profile, settings)?);
    let builtins = skills.iter().fold(builtins, Builtins::read_only);
    Ok(match sandbox(&toolbox.config, settings, database)? {
        Some(sandbox) => builtins.sandbox(skills.iter().fold(sandbox, Sandbox::readable)),
        None => builtins,
    })
}

/// The session's sandbox, if it has one. It hides all that is Abide's own.
pub(crate) fn sandbox(
    config: &Config,
    settings: &Settings,
    database: Option<&Path>,
) -> Result<Option<Sandbox>> {
    if !settings.sandbox.unwrap_or(config.sandbox.enabled) {
        return Ok(None);
    }
    let own = [folders::config()?, folders::data()?].into_iter().chain(settings.config.clone());
    let sandbox = own.fold(config.sandbox(), Sandbox::hidden);
    Ok(Some(database.into_iter().fold(sandbox, Sandbox::hidden_database)))
}
