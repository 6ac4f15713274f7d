//! Agents: what they are made of, and what they inherit.

use std::{collections::BTreeSet, fmt, iter, sync::Arc};

use abide_domain::{
    AgentSpec, ModelSpec, Pricing, ProviderRequest,
    ports::{Capability, ContextSource, EventStore, Guard, Provider, Tool},
};
use abide_schema::{Rule, ToolSpec};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::tool_lists::ToolLists;
use crate::{Error, api::subagent::Subagent, driver::guards::Guards};

/// What takes a session's steps: a model, its instructions and its tools.
///
/// Whatever an agent leaves unset comes from the runtime's default agent. Its rules and guards
/// are added after the default agent's.
#[derive(Clone, Default)]
#[must_use]
pub struct Agent {
    system: Option<Arc<str>>,
    pub(super) provider: Option<Arc<dyn Provider>>,
    fallbacks: Vec<Arc<dyn Provider>>,
    pub(super) tools: Option<Vec<Arc<dyn Tool>>>,
    /// Those of the session's definition.
    remote_tools: Vec<ToolSpec>,
    sources: Option<Vec<Arc<dyn ContextSource>>>,
    subagents: Vec<Subagent>,
    pub(super) rules: Vec<Rule>,
    pub(super) guards: Vec<Guard>,
    max_steps: Option<u32>,
    context_window: Option<u64>,
}

impl Agent {
    /// An agent with nothing set.
    pub fn new() -> Self {
        Self::default()
    }

    /// The system text. It comes before the context sources' baseline.
    pub fn system(mut self, text: impl Into<Arc<str>>) -> Self {
        self.system = Some(text.into());
        self
    }

    /// The model.
    pub fn provider(mut self, provider: impl Provider) -> Self {
        self.provider = Some(Arc::new(provider));
        self
    }

    /// Adds a model that answers while those before it are overloaded, out of quota or unreachable.
    /// An agent with a model of its own inherits no fallback.
    pub fn fallback(mut self, provider: impl Provider) -> Self {
        self.fallbacks.push(Arc::new(provider));
        self
    }

    /// Adds a tool. The model sees tools in the order in which they were added.
    pub fn tool(self, tool: impl Tool) -> Self {
        self.tools([Arc::new(tool) as Arc<dyn Tool>])
    }

    /// Adds tools. Even with none, the agent no longer has the default agent's.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        self.tools.get_or_insert_default().extend(tools);
        self
    }

    /// Adds a tool that runs `agent` in a child session. Its prompt is the call's `Input`, a struct,
    /// as JSON. Its answer must be an `Output`, and is plain text if that is `String`.
    ///
    /// Whatever `agent` leaves unset comes from this one. It can have no tool that this one lacks,
    /// and this one's rules bind it too.
    pub fn subagent<Input, Output>(
        mut self,
        name: impl Into<String>,
        description: impl Into<String>,
        agent: Self,
    ) -> Self
    where
        Input: DeserializeOwned + JsonSchema,
        Output: JsonSchema,
    {
        self.subagents.push(Subagent::new::<Input, Output>(name.into(), description.into(), agent));
        self
    }

    /// Adds a context source.
    pub fn context(mut self, source: impl ContextSource) -> Self {
        self.sources.get_or_insert_default().push(Arc::new(source));
        self
    }

    /// Adds a rule on who may run what.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Adds a guard. Guards run in the order in which they were added, and bind its children too.
    pub fn guard(mut self, guard: Guard) -> Self {
        self.guards.push(guard);
        self
    }

    /// How many steps it may take after a prompt. In the last it may call no tool.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.max_steps = Some(steps);
        self
    }

    /// The model's window in tokens, in place of what its provider says. With no window known,
    /// history is compacted only once the provider reports an overflow.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.context_window = Some(tokens);
        self
    }

    /// Replaces each of its own tools with what `wrap` makes of it, such as one that logs its calls.
    /// That includes the tools of its sub-agents.
    pub fn map_tools(mut self, mut wrap: impl FnMut(Arc<dyn Tool>) -> Arc<dyn Tool>) -> Self {
        self.for_each_agent(&mut |agent| {
            let delegating = agent.subagents.iter_mut().map(|subagent| &mut subagent.tool);
            for tool in agent.tools.iter_mut().flatten().chain(delegating) {
                *tool = wrap(tool.clone());
            }
        });
        self
    }

    /// Has it and all its sub-agents use `provider`.
    #[doc(hidden)]
    pub fn with_only_provider(mut self, provider: impl Provider) -> Self {
        self.for_each_agent(&mut |agent| {
            agent.provider = None;
            agent.fallbacks.clear();
        });
        self.provider(provider)
    }

    pub(super) fn for_each_agent(&mut self, change: &mut dyn FnMut(&mut Self)) {
        change(self);
        self.subagents.iter_mut().for_each(|subagent| subagent.agent.for_each_agent(change));
    }

    pub(crate) fn has_provider(&self) -> bool {
        self.provider.is_some()
    }

    /// Fills its gaps from `defaults`.
    pub(crate) fn or(mut self, defaults: &Self) -> Self {
        if self.tools.is_none() {
            self.tools.clone_from(&defaults.tools);
            self.subagents.splice(..0, defaults.subagents.iter().cloned());
        }
        if self.provider.is_none() && self.fallbacks.is_empty() {
            self.fallbacks.clone_from(&defaults.fallbacks);
        }
        Self {
            system: self.system.or_else(|| defaults.system.clone()),
            provider: self.provider.or_else(|| defaults.provider.clone()),
            sources: self.sources.or_else(|| defaults.sources.clone()),
            rules: defaults.rules.iter().cloned().chain(self.rules).collect(),
            guards: defaults.guards.iter().cloned().chain(self.guards).collect(),
            max_steps: self.max_steps.or(defaults.max_steps),
            context_window: self.context_window.or(defaults.context_window),
            ..self
        }
    }

    pub(super) fn without_tools_or_context(self) -> Self {
        Self { system: None, tools: Some(Vec::new()), sources: None, subagents: Vec::new(), ..self }
    }

    /// Adds a definition's tools and sub-agents, in place of its own that have their names.
    pub(super) fn with_remote_tools(
        mut self,
        tools: Vec<ToolSpec>,
        subagents: Vec<Subagent>,
    ) -> Self {
        let names = tools.iter().map(|tool| tool.name.as_str());
        let taken = BTreeSet::from_iter(names.chain(subagents.iter().map(Subagent::name)));
        self.tools.get_or_insert_default().retain(|tool| !taken.contains(&*tool.spec().name));
        self.subagents.retain(|subagent| !taken.contains(subagent.name()));
        self.subagents.extend(subagents);
        Self { remote_tools: tools, ..self }
    }

    /// Its sub-agent of this name, with the gaps filled.
    pub(crate) fn find_subagent(&self, name: &str) -> Option<Self> {
        let agent = self.subagents.iter().find(|it| it.name() == name)?.agent.clone();
        // Rules and guards bind the child through its parent, and a window belongs to its model.
        let context_window = self.context_window.filter(|_| !agent.has_provider());
        let inherited = Self {
            subagents: Vec::new(),
            rules: Vec::new(),
            guards: Vec::new(),
            context_window,
            ..self.clone()
        };
        Some(agent.or(&inherited))
    }

    /// Takes the rules and guards of `other` in place of its own.
    pub(crate) fn bound_by(self, other: &Self) -> Self {
        Self { rules: other.rules.clone(), guards: other.guards.clone(), ..self }
    }

    pub(super) fn all_tools(&self) -> impl Iterator<Item = &Arc<dyn Tool>> {
        self.tools.iter().flatten().chain(self.subagents.iter().map(|subagent| &subagent.tool))
    }

    /// Checks an agent whose gaps are filled, and its sub-agents.
    pub(crate) fn check(&self, store: &dyn EventStore) -> Result<(), String> {
        let tools = Vec::from_iter(self.all_tools().map(|tool| tool.spec()));
        let sources = self.sources.iter().flatten().map(|source| source.key());
        abide_domain::check_agent(&tools, self.rules.iter(), sources)?;
        if let Some(tool) = tools.iter().find(|tool| tool.defers.is_some())
            && !store.supports(Capability::CallKeys)
        {
            return Err(format!(
                "the tool `{}` defers, and the store lacks the capability `CallKeys`",
                tool.name
            ));
        }
        if let Some(name) = self.subagents.iter().find(|it| !it.takes_object()).map(Subagent::name)
        {
            return Err(format!(
                "the input of the sub-agent `{name}` must be a struct, since a model's arguments are a JSON object"
            ));
        }
        for name in self.subagents.iter().map(Subagent::name) {
            let subagent = self.find_subagent(name).unwrap_or_default();
            let mut own = subagent.tools.iter().flatten().map(|tool| &tool.spec().name);
            if let Some(extra) = own.find(|own| tools.iter().all(|tool| tool.name != **own)) {
                return Err(format!(
                    "the sub-agent `{name}` has the tool `{extra}`, which its parent lacks; give it to both"
                ));
            }
            subagent.check(store)?;
        }
        Ok(())
    }

    /// Binds an agent whose gaps are filled. That of a child session stays within its `parent`.
    pub(crate) fn bind(
        &self,
        parent: Option<&BoundAgent>,
        lists: &ToolLists,
    ) -> Result<BoundAgent, String> {
        let provider = self.provider.clone();
        let provider = provider.ok_or("the session's agent has no model; give it a provider")?;
        let tools = Vec::from_iter(self.all_tools().cloned());
        let guards = Guards::new(parent.map(|parent| &parent.guards), &self.guards);
        let mut model = describe(&provider);
        model.context_window = self.context_window.or(model.context_window);
        let specs =
            Vec::from_iter(self.remote_tools.iter().chain(tools.iter().map(|it| it.spec())));
        let mut spec = AgentSpec {
            system: self.system.clone(),
            model,
            fallbacks: self.fallbacks.iter().map(describe).collect(),
            guarded: guards.tools(),
            tools: lists.share(&specs),
            rules: self.rules.clone(),
            max_steps: self.max_steps,
            parent: None,
        };
        if let Some(parent) = parent {
            let subagents = Vec::from_iter(self.subagents.iter().map(Subagent::name));
            spec = spec.within(parent.spec.clone(), &subagents);
        }
        let sources = self.sources.clone().unwrap_or_default();
        let providers = iter::once(provider).chain(self.fallbacks.iter().cloned()).collect();
        Ok(BoundAgent { spec: Arc::new(spec), providers, tools, sources, guards })
    }
}

fn describe(provider: &Arc<dyn Provider>) -> ModelSpec {
    let priced = provider.clone();
    ModelSpec {
        origin: provider.origin().into(),
        context_window: provider.context_window(),
        takes_pdfs: provider.takes_pdfs(),
        pricing: Some(Pricing(Arc::new(move |usage, time| priced.cost_micros(usage, time)))),
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self.all_tools().map(|tool| &tool.spec().name).collect();
        f.debug_struct("Agent")
            .field("provider", &self.provider.as_ref().map(|provider| provider.origin()))
            .field("tools", &tools)
            .finish_non_exhaustive()
    }
}

/// An agent with nothing left open: what the domain knows of it, and the adapters behind that.
pub(crate) struct BoundAgent {
    pub(crate) spec: Arc<AgentSpec>,
    /// Its first model, and then its fallbacks.
    providers: Vec<Arc<dyn Provider>>,
    pub(crate) guards: Guards,
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) sources: Vec<Arc<dyn ContextSource>>,
}

impl BoundAgent {
    /// The model that `request` was made for.
    pub(crate) fn provider_for(
        &self,
        request: &ProviderRequest,
    ) -> Result<Arc<dyn Provider>, Error> {
        let provider = self.providers.get(request.model_position).cloned();
        provider.ok_or_else(|| Error::unrunnable("the agent has lost the request's model"))
    }
}
