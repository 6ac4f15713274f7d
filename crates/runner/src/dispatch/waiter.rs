//! Waiting for something to become true of a session, whichever process makes it so.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use abide_schema::SessionId;

use crate::{
    Error,
    dispatch::{
        channel::SessionChannel,
        mailbox::{Command, Reply},
    },
    shared::Shared,
};

/// Made before the action that it is to wait on, so that it hears of every run that fails after it.
#[derive(Clone)]
pub(crate) struct Waiter {
    shared: Arc<Shared>,
    channel: Arc<SessionChannel>,
    /// How many failed runs are not, or no longer, its to report.
    failures: Arc<AtomicU64>,
}

impl Waiter {
    pub(crate) fn new(shared: &Arc<Shared>, session: &SessionId) -> Self {
        let channel = shared.hub.channel(session);
        let failures = Arc::new(channel.changes.borrow().count.into());
        Self { shared: shared.clone(), channel, failures }
    }

    pub(crate) async fn send(&self, command: impl Into<Command>) -> Result<Reply, Error> {
        self.channel.send(&self.shared, command.into()).await
    }

    pub(crate) fn wake(&self) {
        self.channel.wake(&self.shared);
    }

    /// Asks `look` whenever the session may have changed, until it finds something. Fails if this
    /// runtime fails to run the session meanwhile.
    pub(crate) async fn until<T, Fut>(&self, mut look: impl FnMut() -> Fut) -> Result<T, Error>
    where
        Fut: Future<Output = Result<Option<T>, Error>>,
    {
        let mut changes = self.channel.changes.subscribe();
        let reported = self.failures.load(Ordering::Relaxed);
        loop {
            let seen = changes.borrow_and_update().clone();
            let stopped = self.shared.stopped.is_cancelled();
            // Boxed, since a waiter spends nearly all its time between two looks.
            if let Some(found) = Box::pin(look()).await? {
                return Ok(found);
            }
            match seen.last {
                Some(error) if seen.count > reported => {
                    self.failures.fetch_max(seen.count, Ordering::Relaxed);
                    return Err(error);
                }
                _ if stopped => return Err(Error::ShutDown),
                _ => {}
            }
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = self.shared.stopped.cancelled() => {}
            }
        }
    }
}
