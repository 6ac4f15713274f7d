//! What requests may choose, and which of the command line's sessions they may write to.

use std::collections::BTreeSet;

use abide_runner::Profile;
use abide_server::Server;

use crate::{config::Config, error::Result, settings::Settings};

/// Holds `server` to what `template`, a new session, is given.
pub(super) fn limit(mut server: Server, template: &Profile, config: &Config) -> Result<Server> {
    let ours = Settings::of(template)?;
    let configured = config.model(template).ok();
    let mut models = BTreeSet::from_iter(configured.clone());
    // A base URL applies to any model of its session, so with one the model is fixed: another
    // provider's key would go there.
    let default_model = match ours.base_url {
        Some(_) => configured,
        None => {
            models.extend(config.models.keys().cloned());
            template.model.clone()
        }
    };
    let only_model = default_model.clone().filter(|_| models.len() == 1);

    server = match &template.agent {
        Some(agent) => server.default_agent(agent),
        None => server.agents(config.agent_names()),
    };
    server = default_model.into_iter().fold(server.models(models), Server::default_model);
    Ok(server.setup(template.setup.clone()).writable_if(move |session| {
        let model_is_fixed = only_model.is_some() && session.model == only_model;
        Settings::of(session).is_ok_and(|its| covers(&ours, its, model_is_fixed))
    }))
}

/// The program that has started a private server has all of its rights. Its sessions remember only
/// their directory and budget, and otherwise run with the options that the program gives today.
pub(super) fn private(server: Server, template: &Profile, config: &Config) -> Server {
    let mut setup = template.setup.clone();
    setup.settings.clear();
    server.unrestricted().setup(setup).agents(config.agent_names()).models(config.models.keys())
}

/// Whether `its` settings allow nothing that `ours` do not. Only differences that are known to be
/// harmless are overlooked, so a setting that is added later counts.
fn covers(ours: &Settings, mut its: Settings, model_is_fixed: bool) -> bool {
    let allowed = |tool: &String| ours.allow.iter().any(|ours| ours == tool || ours == "*");
    // Without a sandbox and without `--allow`, a person approves each command.
    if its.sandbox.is_none() && its.allow.is_empty() && ours.sandbox == Some(true) {
        its.sandbox = ours.sandbox;
    }
    if its.allow.iter().all(allowed) {
        its.allow.clone_from(&ours.allow);
    }
    if its.tools.iter().all(|tool| ours.tools.contains(tool)) {
        its.tools.clone_from(&ours.tools);
    }
    if its.web_search == Some(false) || ours.web_search == Some(true) {
        its.web_search = ours.web_search;
    }
    if its.base_url.is_none() || model_is_fixed {
        its.base_url.clone_from(&ours.base_url);
    }
    let is_ours = |(variable, url)| ours.env_base_urls.get(variable) == Some(url);
    if its.env_base_urls.iter().all(is_ours) || model_is_fixed {
        its.env_base_urls.clone_from(&ours.env_base_urls);
    }
    its.max_steps = ours.max_steps;
    its.context_window = ours.context_window;
    its.lease = ours.lease;
    its == *ours
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn covered(its: Value, model_is_fixed: bool) -> bool {
        let ours = json!({
            "allow": ["edit", "write"],
            "baseUrl": "http://ours/v1",
            "envBaseUrls": { "OPENAI_BASE_URL": "http://ours/v1" },
        });
        let settings = |json| serde_json::from_value::<Settings>(json).unwrap();
        covers(&settings(ours), settings(its), model_is_fixed)
    }

    #[test]
    fn only_settings_that_allow_no_more_are_covered() {
        for its in [json!({}), json!({ "allow": ["edit"], "lease": "3s", "webSearch": false })] {
            assert!(covered(its.clone(), false), "{its}");
        }
        for its in [
            json!({ "allow": ["edit", "bash"] }),
            json!({ "allow": ["*"] }),
            json!({ "config": "/other.toml" }),
            json!({ "webSearch": true }),
            json!({ "sandbox": true }),
            json!({ "tools": ["task"] }),
            json!({ "ofNewerVersion": true }),
        ] {
            assert!(!covered(its.clone(), true), "{its}");
        }
    }

    #[test]
    fn another_base_url_is_covered_only_if_no_request_can_change_the_model() {
        for its in [
            json!({ "baseUrl": "http://theirs/v1" }),
            json!({ "envBaseUrls": { "OPENAI_BASE_URL": "http://theirs/v1" } }),
        ] {
            assert!(covered(its.clone(), true) && !covered(its, false));
        }
    }
}
