//! What the host has set up: the tokens, the agents and models that requests can choose, and which of
//! the store's sessions they may use.

use std::{
    collections::BTreeSet,
    path::{Component, PathBuf},
    sync::Arc,
};

use abide_runner::{Error, OpenSession, Profile, Runtime, Setup, Tenant};

use crate::{
    SigningKey, Token, TokenClaims,
    api::meta::LastCheck,
    auth::{self, caller::Caller},
    problem::{Code, Problem},
    streams::Streams,
};

const MAX_STREAMS: usize = 10_000;

type Covers = Box<dyn Fn(&Profile) -> bool + Send + Sync>;

pub(crate) struct ServerState {
    /// It reaches every tenant, so handlers get theirs from a [`Caller`].
    runtime: Runtime,
    token: Token,
    pub(crate) signing_key: Option<SigningKey>,
    pub(crate) setup: Setup,
    pub(crate) agents: BTreeSet<String>,
    pub(crate) models: BTreeSet<String>,
    pub(crate) default_agent: Option<String>,
    pub(crate) default_model: Option<String>,
    pub(crate) covers: Option<Covers>,
    pub(crate) is_unrestricted: bool,
    pub(crate) streams: Streams,
    pub(crate) last_check: LastCheck,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    /// It belongs to another directory, whose files its transcript may hold.
    None,
    /// It can be read and interrupted.
    Read,
    Write,
}

impl ServerState {
    pub(crate) fn new(runtime: Runtime, token: Token) -> Self {
        Self {
            runtime,
            token,
            signing_key: None,
            setup: Setup::default(),
            agents: BTreeSet::new(),
            models: BTreeSet::new(),
            default_agent: None,
            default_model: None,
            covers: None,
            is_unrestricted: false,
            streams: Streams::new(MAX_STREAMS),
            last_check: LastCheck::default(),
        }
    }

    /// The claims of a scoped token, or `None` for the server's own.
    pub(crate) fn verify(&self, token: &str) -> Result<Option<TokenClaims>, Problem> {
        match &self.signing_key {
            _ if self.token.is(token) => Ok(None),
            Some(key) => key.verify(token, self.runtime.clock().now()).map(Some),
            None => Err(auth::unauthorized()),
        }
    }

    /// The caller with these `claims`, whose request may have `named` a tenant.
    pub(crate) fn caller(
        state: &Arc<Self>,
        claims: Option<TokenClaims>,
        named: Option<Option<Tenant>>,
    ) -> Result<Caller, Problem> {
        let own = claims.as_ref().map(|claims| claims.tenant.clone());
        if own.is_some() && named.is_some() && own != named {
            return Err(Problem::new(
                Code::Forbidden,
                "the token is for another tenant; leave `tenant` out",
            ));
        }
        let runtime = match own.or(named) {
            Some(Some(tenant)) => state.runtime.tenant(tenant)?,
            Some(None) => state.runtime.default_tenant()?,
            None => state.runtime.clone(),
        };
        Ok(Caller::new(state.clone(), runtime, claims))
    }

    pub(crate) async fn check_ready(&self) -> Result<(), Error> {
        self.runtime.check_ready().await
    }

    /// The directory outside of which requests see no notices and no usage.
    pub(crate) fn directory_limit(&self) -> Option<PathBuf> {
        self.setup.directory.clone().filter(|_| !self.is_unrestricted)
    }

    pub(crate) fn access(&self, session: &Profile) -> Access {
        // What a child is told reaches its parent, whose rights may be wider.
        let is_our_root = session.caller.is_none() && session.pool == self.runtime.pool();
        if self.is_unrestricted && session.pool == self.runtime.pool() {
            return if is_our_root { Access::Write } else { Access::Read };
        }
        match (&self.setup.directory, &session.setup.directory) {
            (Some(ours), Some(its)) => {
                if !its.starts_with(ours) || its.components().any(|c| c == Component::ParentDir) {
                    return Access::None;
                }
            }
            (None, None) => {}
            _ => return Access::Read,
        }
        let covered = match &self.covers {
            Some(covers) => covers(session),
            None => session.setup.settings == self.setup.settings,
        };
        let agent_is_listed = match &session.agent {
            Some(agent) => self.agents.contains(agent),
            None => self.default_agent.is_none() || session.queue.is_some(),
        };
        if covered && agent_is_listed && is_our_root { Access::Write } else { Access::Read }
    }

    /// A session with its own definition has no agent unless it names one, since that brings tools.
    pub(crate) fn agent(
        &self,
        name: Option<String>,
        has_definition: bool,
    ) -> Result<Option<String>, Problem> {
        let default = self.default_agent.clone().filter(|_| !has_definition);
        Ok(choose("agent", name, &self.agents)?.or(default))
    }

    pub(crate) fn model(&self, name: Option<String>) -> Result<Option<String>, Problem> {
        Ok(choose("model", name, &self.models)?.or_else(|| self.default_model.clone()))
    }

    /// Gives a session that is about to be opened the host's set-up, this agent, and the model
    /// that a request has named.
    pub(crate) fn with_setup(
        &self,
        open: OpenSession,
        agent: Option<String>,
        model: Option<String>,
    ) -> Result<OpenSession, Problem> {
        let open = agent.into_iter().fold(open, OpenSession::agent);
        let open = self.model(model)?.into_iter().fold(open, OpenSession::model);
        Ok(open.setup(|setup| setup.clone_from(&self.setup)))
    }
}

fn choose(
    what: &str,
    name: Option<String>,
    listed: &BTreeSet<String>,
) -> Result<Option<String>, Problem> {
    if name.as_ref().is_none_or(|name| listed.contains(name)) {
        return Ok(name);
    }
    let detail =
        format!("this server offers no such {what}; leave it out or choose from {listed:?}");
    Err(Problem::new(Code::NotOffered, detail))
}
