//! The model and the agent, as choices in the editor. An agent is also what the protocol calls a mode.

use agent_client_protocol::v1::schema as acp;

use crate::{
    config::DEFAULT_AGENT,
    drive::SessionRuntime,
    error::{Error, Result},
    options::SessionOptions,
    settings::Settings,
};

const MODEL: &str = "model";
pub(super) const AGENT: &str = "agent";

/// `given` are the options of the command line, whose model stays on offer.
pub(super) async fn describe(
    local: &SessionRuntime,
    given: &SessionOptions,
) -> Result<(acp::SessionModeState, Vec<acp::SessionConfigOption>)> {
    let profile = local.session.info().await?.profile;
    let config = local.resolver.config(&Settings::of(&profile)?)?;
    let model = config.model(&profile)?;
    let agent = profile.agent.as_deref().unwrap_or(DEFAULT_AGENT).to_owned();

    let mut models = config.model_names();
    models.extend(given.model.as_deref().into_iter().chain([model.as_str()]));
    let choice = |name: &str| acp::SessionConfigSelectOption::new(name.to_owned(), name);
    let description = |name: &str| config.agents.get(name).and_then(|it| it.description.clone());
    let agents = config.agent_names();
    let models = Vec::from_iter(models.into_iter().map(choice));
    let choices =
        Vec::from_iter(agents.iter().map(|name| choice(name).description(description(name))));
    let modes = agents
        .iter()
        .map(|name| acp::SessionMode::new(name.to_string(), *name).description(description(name)));
    let options = vec![
        acp::SessionConfigOption::select(MODEL, "Model", model, models)
            .category(acp::SessionConfigOptionCategory::Model),
        acp::SessionConfigOption::select(AGENT, "Agent", agent.clone(), choices)
            .category(acp::SessionConfigOptionCategory::Mode),
    ];
    Ok((acp::SessionModeState::new(agent, modes.collect()), options))
}

pub(super) async fn change(local: &SessionRuntime, option: &str, value: &str) -> Result<()> {
    let mut options = SessionOptions::default();
    match option {
        MODEL => options.model = Some(value.into()),
        AGENT => options.agent = Some(value.into()),
        _ => {
            return Err(Error::usage(format!(
                "there is no option `{option}`: use {MODEL} or {AGENT}"
            )));
        }
    }
    local.change(&options).await
}
