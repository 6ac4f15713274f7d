//! What a worker reports about a call that it has claimed.

use std::time::Duration;

use abide_domain::{
    Action, GuardVerdict, Rejection, Report, check_name,
    ports::{RemoteCallFilter, RemoteCallQuery, Tenants},
};
use abide_schema::{Blob, Seq};

use crate::{
    Error, Runtime, Session,
    dispatch::{mailbox::Command, worker_leases},
    storage::retrying::ALL,
};

/// A worker's claim on a call. It works on any runtime of the session's pool.
///
/// One report ends the claim, and repeating that report is harmless. Any other report on a claim
/// that is over is [`Rejection::ResultConflict`].
#[derive(Debug, Clone)]
pub struct CallClaim {
    session: Session,
    /// The event that accepted the call.
    accepted: Seq,
    key: String,
    token: String,
}

impl Runtime {
    /// The claim with `token` on the call with this idempotency key. It may be over.
    pub async fn find_claim(&self, key: &str, token: &str) -> Result<CallClaim, Error> {
        check_name("claim's token", Some(token))?;
        let (session, accepted) = self.locate_call(key).await?;
        Ok(CallClaim { session, accepted, key: key.into(), token: token.into() })
    }

    /// Ends the claims of the [worker](crate::ClaimCalls::worker) of this name now, and not when
    /// their leases end. Call it only if that worker is known to be dead.
    pub async fn end_claims_of(&self, worker: &str) -> Result<(), Error> {
        check_name("worker's name", Some(worker))?;
        worker_leases::end_claims(
            &self.shared,
            self.tenants.clone(),
            RemoteCallFilter::Worker(worker.into()),
            |_| true,
        )
        .await
    }
}

impl CallClaim {
    /// The session that made the call.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Has the lease begin again, and returns whether the claim still stands. If it does not, the
    /// tool should stop. Of `progress`, at most one line a second is recorded.
    pub async fn heartbeat(&self, progress: Option<&str>) -> Result<bool, Error> {
        let (store, id) = (self.session.store(), self.session.key());
        let pool = self.session.runtime.pool().into();
        let filter = RemoteCallFilter::Session(id.clone());
        let query =
            RemoteCallQuery { pool, tenants: Tenants::All, filter, after: None, limit: ALL };
        let calls = store.remote_calls(&query).await?.into_iter().filter(|it| it.key == self.key);
        if !calls.filter_map(|call| call.lease).any(|held| held.claim.token == self.token) {
            return Ok(false);
        }
        store.renew_remote_call(id, &self.token).await?;
        let Some(text) = progress else { return Ok(true) };
        match self.report(Report::Progress(text.into()), None).await {
            Err(Error::Rejected(Rejection::ResultConflict(_))) => Ok(false),
            // The lease is what matters, and a runtime that is shutting down still renews it.
            Ok(()) | Err(Error::ShutDown) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Gives the call its output, or with `Err` its error.
    pub async fn finish(&self, result: Result<&str, &str>) -> Result<(), Error> {
        let (result, blob) = self.session.storable_result(self.accepted, result).await?;
        self.report(Report::Result(result), blob).await
    }

    /// Leaves the result to [`Runtime::resolve`], which has `limit` to come, or else the time that
    /// the tool has declared. The tool must have declared that it defers.
    pub async fn defer(&self, limit: Option<Duration>) -> Result<(), Error> {
        self.report(Report::Defer(limit), None).await
    }

    /// Ends the guard stage. The model reads the reason for a denial, and a person the reason for
    /// asking. Rules still apply to a call that is allowed.
    pub async fn verdict(&self, verdict: GuardVerdict) -> Result<(), Error> {
        self.report(Report::Verdict(verdict), None).await
    }

    /// Has the call offered again. The worker must not have started it.
    pub async fn release(&self) -> Result<(), Error> {
        self.report(Report::Release, None).await
    }

    async fn report(&self, report: Report, blob: Option<Blob>) -> Result<(), Error> {
        let action = Action::Report { key: self.key.clone(), token: self.token.clone(), report };
        let command = Command { action, blobs: Vec::from_iter(blob), hook: None };
        self.session.waiter().send(command).await.map(drop)
    }
}
