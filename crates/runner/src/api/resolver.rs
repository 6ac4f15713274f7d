//! How a session comes by its agent.

use std::{collections::BTreeMap, sync::Arc};

use abide_domain::ports::{BoxError, Provider};
use abide_schema::Profile;
use async_trait::async_trait;

use crate::Agent;

/// Chooses a session's agent: its tools, provider and credentials.
///
/// It is asked at each run, and again when the session's profile changes. An async closure that
/// takes an `Arc<Profile>` is one.
#[async_trait]
pub trait Resolver: Send + Sync + 'static {
    /// On an error the session is left as it is, with that error as its reason.
    async fn resolve(&self, session: Arc<Profile>) -> Result<Agent, BoxError>;
}

#[async_trait]
impl<F, Fut> Resolver for F
where
    F: Fn(Arc<Profile>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Agent, BoxError>> + Send,
{
    async fn resolve(&self, session: Arc<Profile>) -> Result<Agent, BoxError> {
        self(session).await
    }
}

/// The resolver of a runtime that was given none: it looks names up.
#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) agents: BTreeMap<String, Agent>,
    pub(crate) models: BTreeMap<String, Arc<dyn Provider>>,
}

#[async_trait]
impl Resolver for Registry {
    async fn resolve(&self, session: Arc<Profile>) -> Result<Agent, BoxError> {
        let lacks = |what, name| format!("this runtime has no {what} named `{name}`");
        let mut agent = match &session.agent {
            Some(name) => self.agents.get(name).ok_or_else(|| lacks("agent", name))?.clone(),
            None => Agent::new(),
        };
        if let Some(name) = &session.model {
            agent.provider =
                Some(self.models.get(name).ok_or_else(|| lacks("model", name))?.clone());
        }
        Ok(agent)
    }
}
