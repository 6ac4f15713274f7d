//! The handle on a running runtime.

use std::{fmt, sync::Arc, time::Duration};

use abide_domain::{
    ports::{EventStore, SessionQuery},
    projection::SessionRow,
};
use abide_schema::{SessionId, SessionInfo, Status};

use crate::{
    Error, OpenSession, RuntimeBuilder, Session,
    dispatch::{mailbox::DriverStatus, scanner},
    shared::Shared,
};

/// How long a shutdown waits for the store, once all calls have been cancelled or dropped.
const HAND_OVER_TIME: Duration = Duration::from_secs(5);

/// Runs sessions.
///
/// Clones, [`Session`]s and receipts share one runtime. When the last is dropped, it stops as if
/// its process had died, and leaves its work to the next runtime. [`shutdown`](Self::shutdown) is
/// gentler.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) shared: Arc<Shared>,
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
        Self { _stop_on_drop: Arc::new(StopOnDrop(shared.clone())), shared }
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

    /// A page of the sessions of every pool, newest first.
    pub async fn sessions(&self, query: &SessionQuery) -> Result<Vec<SessionInfo>, Error> {
        let rows = self.shared.store.sessions(query).await?;
        Ok(rows.into_iter().map(|row| self.describe(row)).collect())
    }

    pub(crate) fn describe(&self, row: SessionRow) -> SessionInfo {
        let mut info = row.info(self.shared.clock.now());
        if info.status == Status::Running {
            info.reason = self.shared.backoff.reason(&info.profile.id, info.head);
        }
        info
    }

    /// The sessions that this runtime is running now.
    pub fn active(&self) -> Vec<SessionId> {
        let channels = self.shared.hub.channels().into_iter();
        channels
            .filter(|channel| channel.driver_status() == DriverStatus::Running)
            .map(|channel| channel.session.clone())
            .collect()
    }

    /// How many more sessions it could run now, before any has to wait its turn.
    #[doc(hidden)]
    pub fn spare_runs(&self) -> usize {
        self.shared.runs.available_permits()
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
        f.debug_struct("Runtime").field("pool", &self.pool()).finish_non_exhaustive()
    }
}
