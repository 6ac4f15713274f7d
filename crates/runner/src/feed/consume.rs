//! Hands each notice to the application at least once, whichever runtimes are up.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use abide_domain::{
    CONSUMER_LEASE, Consumer, Rejection, check_name,
    ports::{BoxError, Capability, LocationFilter, NoticeQuery, StoreError, Tenants},
};
use abide_schema::{Notice, NoticeId, Tenant};
use async_trait::async_trait;
use futures_util::future::join_all;

use super::all_after;
use crate::{Error, Runtime, driver::panic::contained, shared::Shared};

const HANDLER_TIMEOUT: Duration = Duration::from_secs(20);
/// How often an idle consumer looks for work that another runtime has left.
const LONGEST_IDLE: Duration = Duration::from_secs(5);

/// Takes notices for a [consumer](Runtime::consume).
#[async_trait]
pub trait NoticeHandler: Send + Sync + 'static {
    /// Whether it wants this notice at all. By default it wants every one.
    fn wants(&self, _notice: &Notice) -> bool {
        true
    }

    /// Acts on a notice, within 20 seconds. After an error it gets the notice again later.
    async fn handle(&self, notice: &Notice) -> Result<(), BoxError>;
}

impl Runtime {
    /// Hands `handler` each notice at least once, until the runtime shuts down.
    ///
    /// The store remembers how far the consumer `name` has come, so it goes on after a restart, and
    /// runtimes that use the same name share the work. A new one begins with the next notice.
    /// Notices are handled side by side, in no fixed order. One that fails is tried again for a
    /// week, at growing intervals, and outlasts the feed's retention meanwhile.
    pub async fn consume(&self, name: &str, handler: impl NoticeHandler) -> Result<(), Error> {
        let shared = &self.shared;
        shared.store.require(Capability::Feed)?;
        check_name("consumer's name", Some(name))?;
        // The stored name of a tenant's consumer is `TENANT/NAME`.
        if name.contains('/') {
            return Err(Rejection::Invalid("a consumer's name cannot contain `/`".into()).into());
        }
        let mut delivery = Delivery {
            shared: shared.clone(),
            name: match &self.tenants {
                Tenants::All => name.to_owned(),
                Tenants::Only(tenant) => {
                    format!("{}/{name}", tenant.as_ref().map_or("", Tenant::as_str))
                }
            },
            locations: LocationFilter::new(self.tenants.clone(), None),
            handler: Arc::new(handler),
            version: 0,
        };
        // Before this returns, so that no later notice is missed or deleted.
        delivery.load().await?;
        shared.spawn(delivery.run());
        Ok(())
    }
}

struct Delivery {
    shared: Arc<Shared>,
    name: String,
    locations: LocationFilter,
    handler: Arc<dyn NoticeHandler>,
    /// Of the row as it was last read or written.
    version: u64,
}

impl Delivery {
    async fn run(mut self) {
        let shared = self.shared.clone();
        let mut changes = shared.feed_end.subscribe();
        while !shared.draining.is_cancelled() {
            changes.mark_unchanged();
            let pause = match self.deliver_due().await {
                Ok(pause) => pause.min(LONGEST_IDLE),
                // Another runtime has written the row since it was read.
                Err(StoreError::Conflict) => shared.options.poll_interval,
                Err(error) => {
                    tracing::warn!(consumer = self.name, %error, "cannot deliver notices yet");
                    LONGEST_IDLE
                }
            };
            tokio::select! {
                biased;
                () = shared.draining.cancelled() => {}
                _ = changes.changed() => {}
                () = shared.sleep(pause) => {}
            }
        }
    }

    /// Delivers one batch, and returns how long it is until there may be another.
    async fn deliver_due(&mut self) -> Result<Duration, StoreError> {
        let stored = self.load().await?;
        let clock = self.shared.clock.clone();
        if !stored.leased_for(clock.now()).is_zero() {
            return Ok(self.shared.options.poll_interval);
        }
        let mut consumer = stored.clone();
        self.read_new(&mut consumer).await?;
        let due = consumer.due(clock.now());
        if !due.is_empty() {
            self.deliver(&mut consumer, due).await?;
        } else if consumer == stored {
            return Ok(consumer.next_due_in(clock.now()).unwrap_or(Duration::MAX));
        }
        self.save(&consumer).await.map(|()| Duration::ZERO)
    }

    async fn read_new(&self, consumer: &mut Consumer) -> Result<(), StoreError> {
        let (after, limit) = consumer.unread();
        if limit > 0 {
            let query = NoticeQuery { locations: self.locations.clone(), root: None, after, limit };
            let page = self.shared.store.notices(&query).await?;
            if after < page.forgotten_through {
                tracing::error!(
                    consumer = self.name,
                    "it was not run for 30 days, and has missed notices"
                );
            }
            let wanted = page.notices.iter().filter(|notice| self.wants(notice));
            consumer.read(wanted.map(|notice| notice.id), page.read_through(limit));
        }
        Ok(())
    }

    /// A panic counts as yes, so that it neither ends the consumer nor drops the notice.
    fn wants(&self, notice: &Notice) -> bool {
        catch_unwind(AssertUnwindSafe(|| self.handler.wants(notice))).unwrap_or(true)
    }

    /// Holds the lease while the handler works, and notes its results in `consumer`.
    async fn deliver(
        &mut self,
        consumer: &mut Consumer,
        due: Vec<NoticeId>,
    ) -> Result<(), StoreError> {
        let shared = self.shared.clone();
        let handler = self.handler.clone();
        consumer.lease_to(Some(&shared.owner), shared.clock.now());
        self.save(consumer).await?;
        let mut handling = pin!(join_all(due.iter().map(|id| handle(&shared, &*handler, *id))));
        let results = loop {
            tokio::select! {
                biased;
                results = &mut handling => break results,
                () = shared.sleep(CONSUMER_LEASE / 3) => {}
            }
            consumer.lease_to(Some(&shared.owner), shared.clock.now());
            self.save(consumer).await?;
        };
        let now = shared.clock.now();
        for (&id, result) in due.iter().zip(results) {
            match result.map_err(|error| (consumer.fail(id, now), error)) {
                Ok(()) => consumer.finish(id),
                Err((Some(pause), error)) => {
                    tracing::warn!(consumer = self.name, notice = %id, %error, ?pause, "a notice will be tried again");
                }
                Err((None, error)) => {
                    tracing::error!(consumer = self.name, notice = %id, %error, "a notice is given up after a week");
                }
            }
        }
        consumer.lease_to(None, now);
        Ok(())
    }

    /// The consumer's state. A new one is stored first, and an idle one shows that it is still run.
    async fn load(&mut self) -> Result<Consumer, StoreError> {
        let shared = self.shared.clone();
        let row = shared.store.consumers().await?.into_iter().find(|row| row.name == self.name);
        self.version = row.as_ref().map_or(0, |row| row.version);
        let consumer = match &row {
            Some(row) if !row.is_stale(shared.clock.now()) => return Consumer::restore(row),
            Some(row) => Consumer::restore(row)?,
            None => Consumer::after(
                shared.store.notices(&all_after(NoticeId::default(), 0)).await?.last,
            ),
        };
        match self.save(&consumer).await {
            // The version is then out of date, so nothing that is decided on this state is stored.
            Ok(()) | Err(StoreError::Conflict) => Ok(consumer),
            Err(error) => Err(error),
        }
    }

    async fn save(&mut self, consumer: &Consumer) -> Result<(), StoreError> {
        let Shared { store, clock, .. } = &*self.shared;
        let row = consumer.row(&self.name, self.version + 1, clock.now())?;
        store.put_consumer(&row).await?;
        if !store.consumers().await?.contains(&row) {
            return Err(StoreError::Conflict);
        }
        self.version = row.version;
        Ok(())
    }
}

async fn handle(
    shared: &Shared,
    handler: &dyn NoticeHandler,
    id: NoticeId,
) -> Result<(), BoxError> {
    let page = shared.store.notices(&all_after(NoticeId(id.0.saturating_sub(1)), 1)).await?;
    // Only a consumer that was not run for 30 days can have lost one.
    let Some(notice) = page.notices.first().filter(|notice| notice.id == id) else { return Ok(()) };
    Ok(contained(shared, HANDLER_TIMEOUT, handler.handle(notice)).await?)
}
