//! Chooses a session's agent and reads its context sources.

use std::{sync::Arc, time::Duration};

use abide_domain::{Environment, Reading, Rejection, State};
use abide_schema::{Definition, Phase, Profile};
use futures_util::future::{BoxFuture, join_all};

use super::panic::contained;
use crate::{
    Agent, Error,
    api::{agent::BoundAgent, definition::check_store},
    shared::Shared,
    storage::tree,
};

const RESOLVER_TIMEOUT: Duration = Duration::from_secs(120);
const SOURCE_TIMEOUT: Duration = Duration::from_secs(10);

/// An environment, and the adapters behind it.
pub(crate) struct Prepared {
    pub(crate) agent: Arc<BoundAgent>,
    pub(crate) environment: Environment,
}

pub(crate) type Preparing = BoxFuture<'static, Result<Prepared, Error>>;

/// The agent of `last` is kept unless the profile or its tools have changed since.
pub(crate) fn prepare(shared: &Arc<Shared>, state: &State, last: Option<&Prepared>) -> Preparing {
    let shared = shared.clone();
    let profile = state.profile().clone();
    let definition = state.definition().cloned();
    let revision = state.revision();
    let kept = last.filter(|last| last.environment.revision == revision);
    let kept = kept.filter(|last| !last.agent.tools.iter().any(|tool| tool.is_outdated()));
    let kept = kept.map(|last| last.agent.clone());
    Box::pin(async move {
        let agent = match kept {
            Some(agent) => agent,
            None => Arc::new(resolve(&shared, &profile, definition.as_deref()).await?),
        };
        let readings = agent.sources.iter().map(|source| async {
            let value = contained(&shared, SOURCE_TIMEOUT, source.read(&profile)).await;
            Reading { key: source.key().to_owned(), value }
        });
        let readings = join_all(readings).await.into();
        let environment = Environment { revision, agent: agent.spec.clone(), readings };
        Ok(Prepared { agent, environment })
    })
}

/// A child's agent depends on those of all its ancestors, so they are resolved from the root down.
///
/// A child has a copy of its root's `definition`, which stands for that of each ancestor.
pub(crate) async fn resolve(
    shared: &Shared,
    profile: &Arc<Profile>,
    definition: Option<&Definition>,
) -> Result<BoundAgent, Error> {
    definition.iter().try_for_each(|it| check_store(&*shared.store.inner, it))?;
    let mut parent = None;
    for ancestor in waiting_ancestors(shared, profile).await?.into_iter().rev() {
        parent = Some(
            resolve_one(shared, ancestor, definition, parent).await.map_err(Error::unrunnable)?,
        );
    }
    let own = resolve_one(shared, profile.clone(), definition, parent)
        .await
        .map_err(Error::unrunnable)?;
    shared.rule_warnings.check_resolved(&own.bound.spec);
    Ok(own.bound)
}

/// The profiles of the sessions above this one, its parent first. Each must wait for the one below:
/// a process that was paused for long can create a child again that has finished and been deleted.
/// None may be stopping, since its interrupt takes a while to be passed down.
async fn waiting_ancestors(
    shared: &Shared,
    profile: &Arc<Profile>,
) -> Result<Vec<Arc<Profile>>, Error> {
    let rows = tree::ancestors(&shared.store, profile).await?;
    let mut below = profile;
    for row in &rows {
        if !row.waits_for(&below.id) || row.progress.phase == Phase::Stopping {
            return Err(Rejection::Orphaned.into());
        }
        below = &row.details.profile;
    }
    if below.caller.is_some() {
        return Err(Rejection::Orphaned.into());
    }
    Ok(rows.into_iter().map(|row| row.details.profile).collect())
}

struct Resolved {
    profile: Arc<Profile>,
    agent: Agent,
    bound: BoundAgent,
    /// Whether only its parent's agent knows its name.
    is_subagent: bool,
}

async fn resolve_one(
    shared: &Shared,
    profile: Arc<Profile>,
    definition: Option<&Definition>,
    parent: Option<Resolved>,
) -> Result<Resolved, String> {
    let subagent = parent.as_ref().and_then(|parent| {
        let named = parent.agent.find_subagent(profile.agent.as_deref()?);
        let is_same = parent.is_subagent && parent.profile.agent == profile.agent;
        named.or_else(|| is_same.then(|| parent.agent.clone()))
    });
    let is_subagent = subagent.is_some();
    let agent = match subagent {
        Some(agent) => agent,
        None => match resolve_named(shared, profile.clone(), definition).await {
            Ok(agent) => agent,
            Err(error) => {
                resolve_forked_subagent(shared, &profile, definition).await.ok_or(error)?
            }
        },
    };
    agent.check(&*shared.store.inner)?;
    let bound = agent.bind(parent.as_ref().map(|parent| &parent.bound), &shared.tool_lists)?;
    Ok(Resolved { profile, agent, bound, is_subagent })
}

async fn resolve_named(
    shared: &Shared,
    profile: Arc<Profile>,
    definition: Option<&Definition>,
) -> Result<Agent, String> {
    let names_agent = profile.agent.is_some();
    let resolving = shared.resolver.resolve(profile);
    let agent = contained(shared, RESOLVER_TIMEOUT, resolving).await?.or(&shared.defaults);
    Ok(match definition {
        Some(definition) => agent.with_definition(definition, names_agent),
        None => agent,
    })
}

/// The fork of a definition's sub-agent has no parent to give it its agent, but has the definition.
/// The guards and rules that its parent would have brought come from the default agent.
async fn resolve_forked_subagent(
    shared: &Shared,
    profile: &Profile,
    definition: Option<&Definition>,
) -> Option<Agent> {
    let name = profile.agent.as_deref().filter(|_| profile.parent.is_some())?;
    definition?.subagents.iter().find(|subagent| subagent.name == name)?;
    let mut unnamed = profile.clone();
    unnamed.agent = None;
    let root = resolve_named(shared, Arc::new(unnamed), definition).await.ok()?;
    Some(root.find_subagent(name)?.bound_by(&root))
}
