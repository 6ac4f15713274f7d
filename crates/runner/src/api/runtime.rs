//! The handle on a running runtime.

use std::{fmt, sync::Arc, time::Duration};

use abide_domain::{
    ports::{Append, Clock, EventStore, StoreError, Tenants},
    projection::SessionRow,
};
use abide_schema::{Reason, SessionId, SessionInfo, Status, Tenant};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    Error, OpenSession, RuntimeBuilder, Session,
    dispatch::{mailbox::DriverStatus, scanner},
    shared::Shared,
};

/// How long a shutdown waits for the store, once all calls have been cancelled or dropped.
const HAND_OVER_TIME: Duration = Duration::from_secs(5);

/// How long the store has to show that it can be written.
const READY_TIMEOUT: Duration = Duration::from_secs(2);
const CONCURRENT_READS: usize = 8;

/// Runs sessions.
///
/// Clones, [`Session`]s and receipts share one runtime. When the last is dropped, it stops as if
/// its process had died, and leaves its work to the next runtime. [`shutdown`](Self::shutdown) is
/// gentler.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
    /// Whose sessions this handle reaches. With all, an id names a session of the default tenant.
    pub(crate) tenants: Tenants,
    _stop_on_drop: Arc<StopOnDrop>,
}

struct StopOnDrop(Arc<Shared>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Runtime {
    /// Begins to set up a runtime on `store`.
    pub fn builder(store: impl EventStore) -> RuntimeBuilder {
        RuntimeBuilder::new(Arc::new(store))
    }

    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { _stop_on_drop: Arc::new(StopOnDrop(shared.clone())), tenants: Tenants::All, shared }
    }

    pub(crate) fn limited_to(&self, tenant: Option<Tenant>) -> Self {
        Self { tenants: Tenants::Only(tenant), ..self.clone() }
    }

    /// Creates the session with this id, or adopts the one that has it. Await the result.
    pub fn session(&self, id: impl AsRef<str>) -> OpenSession {
        OpenSession::new(self.clone(), id.as_ref().parse())
    }

    /// Creates a session with a new id. Await the result.
    pub fn new_session(&self) -> OpenSession {
        OpenSession::new(self.clone(), Ok(SessionId::from_bits((self.shared.entropy)())))
    }

    /// The session with this id, which must exist.
    pub async fn find(&self, id: impl AsRef<str>) -> Result<Session, Error> {
        let session = Session::new(self.clone(), id.as_ref().parse()?);
        session.row().await?;
        Ok(session)
    }

    pub(crate) async fn describe_all(
        &self,
        rows: Vec<SessionRow>,
    ) -> Result<Vec<SessionInfo>, Error> {
        stream::iter(rows)
            .map(|row| self.describe(row))
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await
    }

    pub(crate) async fn describe(&self, row: SessionRow) -> Result<SessionInfo, Error> {
        let mut info = if row.details.children.is_empty() {
            row.info(self.shared.clock.now())
        } else {
            self.describe_parent(row).await?
        };
        if info.status == Status::Running {
            info.reason = self.why_held_back(&info).await?;
        }
        Ok(info)
    }

    /// Why a session that is due is not being run, if it is not.
    async fn why_held_back(&self, info: &SessionInfo) -> Result<Option<Reason>, Error> {
        let shared = &self.shared;
        let id = &info.profile.key();
        if let Some(reason) = shared.backoff.reason(id, info.head) {
            return Ok(Some(reason));
        }
        let is_here = match shared.hub.find(id).map(|channel| channel.driver_status()) {
            _ if shared.isolation.holds_back(id) => return Ok(Some(Reason::Isolated)),
            Some(DriverStatus::Running) => true,
            Some(DriverStatus::Starting) => shared.slots.has_free(info.profile.tenant.as_ref()),
            _ => false,
        };
        let is_taken = is_here || shared.store.claim(id).await?.is_some_and(|claim| claim.live);
        Ok((!is_taken).then_some(Reason::Queued))
    }

    /// Checks that it can accept work: it is not shutting down, and its store can be written.
    pub async fn check_ready(&self) -> Result<(), Error> {
        let shared = &self.shared;
        if shared.draining.is_cancelled() {
            return Err(Error::ShutDown);
        }
        // A full disk shows only in a write that has something to store.
        if shared.store.health.has_failing_writes() {
            return Err(StoreError::Unavailable("writes are failing".into()).into());
        }
        let nothing = Arc::new(Append::new(SessionId::from_bits((shared.entropy)()), 0));
        tokio::select! {
            biased;
            written = shared.store.inner.append(nothing) => Ok(written.map(drop)?),
            () = shared.sleep(READY_TIMEOUT) => {
                Err(StoreError::Unavailable(format!("no answer in {READY_TIMEOUT:?}")).into())
            }
        }
    }

    /// The [keys](abide_schema::Profile::key) of the sessions that this runtime is running now.
    pub fn active(&self) -> Vec<SessionId> {
        let channels = self.shared.hub.channels().into_iter();
        channels
            .filter(|channel| channel.driver_status() == DriverStatus::Running)
            .map(|channel| channel.session.clone())
            .filter(|key| self.tenants.contains(key.tenant().as_ref()))
            .collect()
    }

    /// How many more sessions it could run now, before any has to wait its turn.
    #[doc(hidden)]
    pub fn spare_runs(&self) -> usize {
        self.shared.slots.spare()
    }

    /// The clock that it goes by.
    #[doc(hidden)]
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.shared.clock
    }

    /// The pool of the sessions that it creates and runs.
    pub fn pool(&self) -> &str {
        &self.shared.policy.pool
    }

    /// Looks now, and not only at the next poll, for due work and for other processes' events.
    /// Returns how many sessions it woke.
    pub async fn scan(&self) -> Result<usize, Error> {
        Ok(scanner::scan(&self.shared).await?)
    }

    /// Stops admitting and starts nothing new. Running responses and calls get `grace` to finish,
    /// and are then cancelled. What is left is recoverable at once, and spends no recovery attempt.
    pub async fn shutdown(&self, grace: Duration) {
        let shared = &self.shared;
        shared.tasks.close();
        let stages = [
            (&shared.draining, grace),
            (&shared.aborting, shared.options.cancel_grace.saturating_add(HAND_OVER_TIME)),
        ];
        for (stage, limit) in stages {
            stage.cancel();
            tokio::select! {
                biased;
                () = shared.tasks.wait() => break,
                () = shared.sleep(limit) => {}
            }
        }
        self.abort().await;
    }

    /// Stops at once, as if the process had died: nothing more is written, and calls are dropped.
    pub async fn abort(&self) {
        self.shared.stop();
        self.shared.tasks.wait().await;
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("pool", &self.pool())
            .field("tenants", &self.tenants)
            .finish_non_exhaustive()
    }
}
