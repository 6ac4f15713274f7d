//! The agents and models that requests can choose, and which of the store's sessions they may use.
//!
//! The store is shared with people and programs that may have more rights than the token gives.
//! Whoever can put text into a session can use all of that session's rights.

use std::{collections::BTreeSet, path::Component, sync::Arc};

use abide_runner::{Error, OpenSession, Profile, Runtime, Session, SessionId, Setup};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    api::meta::LastCheck,
    problem::{Code, Problem},
};

const MAX_STREAMS: usize = 10_000;

type Covers = Box<dyn Fn(&Profile) -> bool + Send + Sync>;

pub(crate) struct ServerState {
    pub(crate) runtime: Runtime,
    pub(crate) setup: Setup,
    pub(crate) agents: BTreeSet<String>,
    pub(crate) models: BTreeSet<String>,
    pub(crate) default_agent: Option<String>,
    pub(crate) default_model: Option<String>,
    pub(crate) covers: Option<Covers>,
    pub(crate) is_private: bool,
    pub(crate) streams: Arc<Semaphore>,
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
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            runtime,
            setup: Setup::default(),
            agents: BTreeSet::new(),
            models: BTreeSet::new(),
            default_agent: None,
            default_model: None,
            covers: None,
            is_private: false,
            streams: Arc::new(Semaphore::new(MAX_STREAMS)),
            last_check: LastCheck::default(),
        }
    }

    /// What the session runs with, if it exists.
    pub(crate) async fn profile(&self, id: &SessionId) -> Result<Option<Arc<Profile>>, Error> {
        match async { self.runtime.find(id).await?.info().await }.await {
            Err(Error::NoSession(_)) => Ok(None),
            info => Ok(Some(info?.profile)),
        }
    }

    pub(crate) fn access(&self, session: &Profile) -> Access {
        // What a child is told reaches its parent, whose rights may be wider.
        let is_our_root = session.caller.is_none() && session.pool == self.runtime.pool();
        if self.is_private && session.pool == self.runtime.pool() {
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

    pub(crate) fn require(&self, needed: Access, session: &Profile) -> Result<(), Problem> {
        let id = &session.id;
        match self.access(session) {
            access if access >= needed => Ok(()),
            Access::None => Err(Problem::new(
                Code::OtherDirectory,
                format!("the session {id} is outside this server's directory; use another id"),
            )),
            _ if session.caller.is_some() => Err(Problem::new(
                Code::ReadOnly,
                format!("the session {id} is a sub-agent; send this to the session that began it"),
            )),
            _ => Err(Problem::new(
                Code::ReadOnly,
                format!(
                    "the session {id} was set up with rights that this server does not give; \
                     continue it where it was started, or create a new one"
                ),
            )),
        }
    }

    /// What a session waits for can be given by whoever may use the root of its tree.
    pub(crate) async fn require_of_root(
        &self,
        needed: Access,
        session: &Session,
    ) -> Result<(), Problem> {
        self.require(needed, &*session.root_profile().await?)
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

    /// The right to keep a response open.
    pub(crate) fn stream_permit(&self) -> Result<OwnedSemaphorePermit, Problem> {
        self.streams.clone().try_acquire_owned().map_err(|_| {
            Problem::new(Code::TooManyStreams, "too many streams are open; close some")
        })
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
