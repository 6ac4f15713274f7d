//! One request's view of the server: its tenant's sessions, and what it may do with each.
//!
//! The store is shared with people and programs that may have more rights than the token gives.
//! Whoever can put text into a session can use all of that session's rights.

use std::{sync::Arc, time::Duration};

use abide_runner::{Error, Profile, Rejection, Runtime, Session, SessionId, Tenant};
use axum::{extract::FromRequestParts, http::request::Parts};

use super::scoped::{TokenClaims, TokenScope};
use crate::{
    problem::{Code, Problem},
    state::{Access, ServerState},
    streams::StreamPermit,
};

/// Who has sent a request.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) server: Arc<ServerState>,
    /// It reaches only the caller's tenant.
    pub(crate) runtime: Runtime,
    /// Absent for the server's own token.
    claims: Option<Arc<TokenClaims>>,
}

impl Caller {
    pub(crate) fn new(
        server: Arc<ServerState>,
        runtime: Runtime,
        claims: Option<TokenClaims>,
    ) -> Self {
        Self { server, runtime, claims: claims.map(Arc::new) }
    }

    pub(crate) fn claims(&self) -> Option<&TokenClaims> {
        self.claims.as_deref()
    }

    /// How long its token is still valid. The server's own token does not expire.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        Some(self.claims()?.expires_at.since(self.runtime.clock().now()))
    }

    /// Shortens a wait so that it ends when the token expires.
    pub(crate) fn limit_wait(&self, wait: Duration) -> Duration {
        self.time_left().map_or(wait, |left| left.min(wait))
    }

    /// The one session that its token is limited to, with that one's descendants.
    pub(crate) fn only_session(&self) -> Option<&SessionId> {
        self.claims()?.session.as_ref()
    }

    /// The name to record on an answer. A scoped token cannot choose another than its own.
    pub(crate) fn name(&self, given: Option<String>) -> String {
        let name = self.claims().map_or(given, |claims| claims.subject.clone());
        name.unwrap_or_else(|| "http".into())
    }

    pub(crate) fn require_scope(&self, any_of: &[TokenScope]) -> Result<(), Problem> {
        if self.claims().is_none_or(|claims| any_of.iter().any(|it| claims.scopes.contains(it))) {
            return Ok(());
        }
        let names = Vec::from_iter(any_of.iter().map(|scope| scope.name())).join("` or `");
        Err(Problem::new(Code::Forbidden, format!("this needs a token with the scope `{names}`")))
    }

    /// Fails if the token is limited to a session other than `wanted`. `None` means a new session, or
    /// all of them.
    pub(crate) fn require_reach(&self, wanted: Option<&SessionId>) -> Result<(), Problem> {
        match self.only_session() {
            Some(only) if wanted != Some(only) => Err(Problem::new(
                Code::Forbidden,
                format!("the token is only for the session {only}"),
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn reaches(&self, session: &Profile) -> bool {
        self.only_session().is_none_or(|only| only == session.root() || *only == session.id)
    }

    /// What the session runs with, if it exists.
    pub(crate) async fn profile(&self, id: &SessionId) -> Result<Option<Arc<Profile>>, Error> {
        match async { self.runtime.find(id).await?.info().await }.await {
            Err(Error::NoSession(_)) => Ok(None),
            info => Ok(Some(info?.profile)),
        }
    }

    pub(crate) fn access(&self, session: &Profile) -> Access {
        if self.reaches(session) { self.server.access(session) } else { Access::None }
    }

    pub(crate) fn require(&self, needed: Access, session: &Profile) -> Result<(), Problem> {
        let id = &session.id;
        let (code, why) = match self.access(session) {
            access if access >= needed => return Ok(()),
            // Word for word what it would hear if there were no such session.
            _ if !self.reaches(session) => return Err(Error::NoSession(session.key()).into()),
            Access::None => {
                (Code::OtherDirectory, "is outside this server's directory; use another id")
            }
            _ if session.caller.is_some() => {
                (Code::ReadOnly, "is a sub-agent; send this to the session that began it")
            }
            _ => (
                Code::ReadOnly,
                "was set up with rights that this server does not give, such as another \
                 configuration file or pool; continue it where it was started, or create a new one",
            ),
        };
        Err(Problem::new(code, format!("the session {id} {why}")))
    }

    /// Checks access on the root of the session's tree. A token for another tree gets `missing`, so
    /// it cannot tell that the session exists.
    pub(crate) async fn require_of_root(
        &self,
        needed: Access,
        session: &Session,
        missing: Rejection,
    ) -> Result<(), Problem> {
        let root = session.root_profile().await?;
        if !self.reaches(&root) {
            return Err(Error::from(missing).into());
        }
        self.require(needed, &root)
    }

    /// The right to keep a response open.
    pub(crate) fn stream_permit(&self) -> Result<StreamPermit, Problem> {
        let holder: Option<Option<Tenant>> = self.claims().map(|claims| claims.tenant.clone());
        self.server.streams.permit(holder)
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().ok_or_else(super::unauthorized)
    }
}
