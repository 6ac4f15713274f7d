//! Finding and answering what sessions ask of people.

use std::path::PathBuf;

use abide_domain::{
    Action, Rejection,
    ports::{Capability, LocationFilter, Tenants},
};
use abide_schema::{Answer, Request, RequestId};

use crate::{Error, Runtime, Session};

/// Which pending approvals and questions to list. The default is the first 100.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestQuery {
    /// Only those that come after this one in the list. If it does not exist, there are none.
    pub after: Option<RequestId>,
    /// The most to return.
    pub limit: usize,
    /// Lets the store skip the sessions that have a directory outside this one. That only saves
    /// time: some of theirs may still be listed.
    #[doc(hidden)]
    pub directory: Option<PathBuf>,
}

impl Default for RequestQuery {
    fn default() -> Self {
        Self { after: None, limit: 100, directory: None }
    }
}

impl RequestQuery {
    /// Sets [`after`](field@Self::after).
    #[must_use]
    pub fn after(self, after: impl Into<Option<RequestId>>) -> Self {
        Self { after: after.into(), ..self }
    }

    /// Sets [`limit`](field@Self::limit).
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Sets [`directory`](field@Self::directory).
    #[must_use]
    #[doc(hidden)]
    pub fn directory(self, directory: impl Into<Option<PathBuf>>) -> Self {
        Self { directory: directory.into(), ..self }
    }
}

impl Runtime {
    /// A page of the pending approvals and questions of all sessions of its tenant.
    pub async fn requests(&self, query: &RequestQuery) -> Result<Vec<Request>, Error> {
        let (store, tenant) = (&self.shared.store, self.tenant_name());
        let after = query.after.as_ref().map(|id| id.within(tenant));
        Ok(if store.inner.supports(Capability::Tenants) {
            let directory = LocationFilter::new(Tenants::All, query.directory.as_deref()).directory;
            store.tenant_requests(tenant, directory.as_deref(), after.as_ref(), query.limit).await?
        } else {
            store.pending_requests(None, after.as_ref(), query.limit).await?
        })
    }

    /// One approval or question, pending or not.
    pub async fn request(&self, id: impl AsRef<str>) -> Result<Request, Error> {
        let id: RequestId = id.as_ref().parse()?;
        let request = self.shared.store.request(&id.within(self.tenant_name())).await?;
        Ok(request.ok_or(Rejection::NoRequest(id))?)
    }

    /// Records an answer and who gave it, and returns the request as it then stands.
    ///
    /// The first answer wins. The same one again is harmless, and a contradicting one is
    /// [`Rejection::AnswerConflict`].
    pub async fn answer(
        &self,
        id: impl AsRef<str>,
        answer: Answer,
        by: impl Into<String>,
    ) -> Result<Request, Error> {
        let Request { id, session, .. } = self.request(id).await?;
        let action = Action::Answer { id: id.clone(), answer, by: by.into() };
        Session::new(self.clone(), session).act(action).await?;
        self.request(id).await
    }
}
