//! A session's own definition, and the agent that it makes.

use std::sync::Arc;

use abide_domain::{
    Action, Rejection,
    ports::{Capability, EventStore},
    remote_specs,
};
use abide_schema::{Definition, ToolSpec};

use crate::{Agent, Error, Session, api::subagent::Subagent};

impl Session {
    /// Gives it this definition from the next step on, in place of any earlier one. The same one again
    /// writes nothing. A child that is working keeps the one that it began with.
    pub async fn define(&self, definition: Definition) -> Result<(), Error> {
        check_store(&*self.store().inner, &definition)?;
        self.act(Action::Define(Arc::new(definition))).await
    }

    /// Its own definition, if it has one.
    pub async fn definition(&self) -> Result<Option<Arc<Definition>>, Error> {
        self.row().await?;
        Ok(self.log().state().await?.definition().cloned())
    }
}

pub(crate) fn check_store(
    store: &dyn EventStore,
    definition: &Definition,
) -> Result<(), Rejection> {
    let needed = [Capability::CallKeys, Capability::RemoteCalls];
    match needed.into_iter().find(|it| !store.supports(*it) && !definition.tools.is_empty()) {
        None => Ok(()),
        Some(lacking) => Err(Rejection::Unrunnable(format!(
            "the definition has tools, and the store lacks the capability `{lacking:?}`"
        ))),
    }
}

impl Agent {
    /// The agent of a session that has `definition`. Unless the session `names_agent`, this one gives
    /// only its model, its rules and its limits.
    pub(crate) fn with_definition(self, definition: &Definition, names_agent: bool) -> Self {
        let base = if names_agent { self } else { self.without_tools_or_context() };
        let tools = Vec::from_iter(remote_specs(definition));
        let subagents = definition.subagents.iter().map(|subagent| {
            let is_its = |tool: &&ToolSpec| subagent.tools.contains(&tool.name);
            let its_tools = tools.iter().filter(is_its).cloned().collect();
            let agent = Self::new().tools([]).with_remote_tools(its_tools, Vec::new());
            let agent = subagent.system.as_deref().into_iter().fold(agent, Self::system);
            Subagent::defined(subagent, agent)
        });
        let subagents = subagents.collect();
        let agent = base.with_remote_tools(tools, subagents);
        definition.system.as_deref().into_iter().fold(agent, Self::system)
    }
}
