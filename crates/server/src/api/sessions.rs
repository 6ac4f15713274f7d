//! Creating, reading and deleting sessions, and choosing what they run with.

use std::{collections::BTreeMap, num::NonZeroU64, sync::Arc};

use abide_runner::{
    Definition, OpenSession, PastMessage, RemoteTool, Session, SessionId, SessionInfo, Setup,
    SubagentDefinition,
};
use axum::response::NoContent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reply;
use crate::{
    TokenScope,
    auth::caller::Caller,
    extract::{Body, Readable, Writable},
    json::Json,
    problem::{Code, Problem},
    state::Access,
};

/// A session at a glance.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Session")]
pub(crate) struct SessionView {
    #[serde(flatten)]
    pub(super) info: SessionInfo,
    /// If false, this server lets requests only read and interrupt it.
    writable: bool,
}

impl SessionView {
    pub(super) fn new(caller: &Caller, mut info: SessionInfo) -> Self {
        let writable = caller.access(&info.profile) == Access::Write;
        // They are the host's own, and a URL among them may hold a credential.
        Arc::make_mut(&mut info.profile).setup.settings.clear();
        Self { info, writable }
    }

    pub(super) async fn reply(caller: &Caller, session: &Session) -> Reply<Self> {
        let info = session.info().await?;
        caller.require(Access::Read, &info.profile)?;
        Ok(Json(Self::new(caller, info)))
    }
}

/// A session to create. With `system`, `tools`, `subagents` or `queue` it has its own definition, and
/// gets the server's tools only if it names an `agent`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewSession {
    /// Default: a new one.
    id: Option<SessionId>,
    /// One of the server's named agents.
    agent: Option<String>,
    /// One of the server's named models.
    model: Option<String>,
    /// Your own labels, such as a customer. They are stored, so they must hold no secret.
    attributes: Option<BTreeMap<String, String>>,
    /// Its own system text.
    system: Option<String>,
    /// The tools that workers run for it.
    tools: Option<Vec<RemoteTool>>,
    /// Tools that each run a child session.
    subagents: Option<Vec<SubagentDefinition>>,
    /// Where its calls are offered. Default: `default`.
    queue: Option<String>,
    /// A conversation for it to begin with. That starts no work.
    #[serde(default)]
    messages: Vec<PastMessage>,
    /// Its budgets, in place of the server's defaults.
    budget: Option<Budget>,
}

/// What a session and its children may spend in all. A budget that is left out stays as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Budget {
    /// Input and output together.
    tokens: Option<NonZeroU64>,
    /// In millionths of a US dollar. The model must have a known price.
    cost_micros: Option<NonZeroU64>,
}

impl Budget {
    fn apply(&self, setup: &mut Setup) {
        setup.token_budget = self.tokens.map(NonZeroU64::get).or(setup.token_budget);
        setup.cost_budget_micros =
            self.cost_micros.map(NonZeroU64::get).or(setup.cost_budget_micros);
    }
}

impl NewSession {
    fn take_definition(&mut self) -> Option<Definition> {
        let Self { system, tools, subagents, queue, .. } = self;
        let is_given =
            system.is_some() || tools.is_some() || subagents.is_some() || queue.is_some();
        let mut definition = Definition::new(tools.take().unwrap_or_default());
        definition.system = system.take();
        definition.subagents = subagents.take().unwrap_or_default();
        definition.queue = queue.take();
        is_given.then_some(definition)
    }
}

pub(crate) async fn create(caller: Caller, Body(mut new): Body<NewSession>) -> Reply<SessionView> {
    let runtime = &caller.runtime;
    let definition = new.take_definition();
    caller.require_reach(new.id.as_ref())?;
    // Tools authorize on attributes, and the rest would let a caller give the session rights or a past.
    let has_attributes = new.attributes.as_ref().is_some_and(|it| !it.is_empty());
    let is_plain = definition.is_none()
        && !has_attributes
        && new.agent.is_none()
        && new.messages.is_empty()
        && new.budget.is_none();
    if !is_plain {
        caller.require_scope(&[TokenScope::Manage])?;
    }
    let agent = caller.server.agent(new.agent, definition.is_some())?;
    let mut open = new.id.map_or_else(|| runtime.new_session(), |id| runtime.session(id));
    for (key, value) in new.attributes.unwrap_or_default() {
        open = open.attribute(key, value);
    }
    open = definition.into_iter().fold(open, OpenSession::definition);
    let open = caller.server.with_setup(open, agent, new.model)?.history(new.messages);
    let session = open.setup(|setup| new.budget.iter().for_each(|it| it.apply(setup))).await?;
    SessionView::reply(&caller, &session).await
}

pub(crate) async fn get(caller: Caller, Readable(_, info): Readable) -> Reply<SessionView> {
    Ok(Json(SessionView::new(&caller, info)))
}

pub(crate) async fn delete(Writable(session): Writable) -> Result<NoContent, Problem> {
    session.delete().await?;
    Ok(NoContent)
}

/// The agent to use.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentChoice {
    /// One of the server's named agents, or null for the default one.
    agent: Option<String>,
}

pub(crate) async fn switch_agent(
    caller: Caller,
    Writable(session): Writable,
    Body(choice): Body<AgentChoice>,
) -> Reply<SessionView> {
    let has_definition = session.info().await?.profile.queue.is_some();
    session.switch_agent(caller.server.agent(choice.agent, has_definition)?.as_deref()).await?;
    SessionView::reply(&caller, &session).await
}

/// The model to use.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelChoice {
    /// One of the server's named models, or null for the default one.
    model: Option<String>,
}

pub(crate) async fn switch_model(
    caller: Caller,
    Writable(session): Writable,
    Body(choice): Body<ModelChoice>,
) -> Reply<SessionView> {
    session.switch_model(caller.server.model(choice.model)?.as_deref()).await?;
    SessionView::reply(&caller, &session).await
}

pub(crate) async fn set_budget(
    caller: Caller,
    Writable(session): Writable,
    Body(budget): Body<Budget>,
) -> Reply<SessionView> {
    session.configure(|setup| budget.apply(setup)).await?;
    SessionView::reply(&caller, &session).await
}

pub(crate) async fn define(
    caller: Caller,
    Writable(session): Writable,
    Body(definition): Body<Definition>,
) -> Reply<SessionView> {
    session.define(definition).await?;
    SessionView::reply(&caller, &session).await
}

pub(crate) async fn definition(Readable(session, _): Readable) -> Reply<Arc<Definition>> {
    let none = || Problem::new(Code::NotFound, "the session has no definition of its own");
    session.definition().await?.map(Json).ok_or_else(none)
}
