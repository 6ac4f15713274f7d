//! How a store connects.

use std::time::Duration;

use abide_store_sql::journal::Migrate;

use crate::{ConnectError, PostgresStore};

/// Whose time a lease is measured in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeaseClock {
    /// The database's, so that the nodes' clocks need not agree.
    #[default]
    Database,
    /// The caller's, for tests with a manual clock.
    Caller,
}

/// Connects a [`PostgresStore`] in other than the default way. [`PostgresStore::options`] makes one.
#[derive(Debug, Clone)]
#[must_use]
pub struct PostgresOptions {
    pub(crate) schema: Option<String>,
    pub(crate) pool_size: usize,
    pub(crate) lease_clock: LeaseClock,
    pub(crate) migrate: Migrate,
    pub(crate) timeout: Duration,
}

impl Default for PostgresOptions {
    fn default() -> Self {
        Self {
            schema: None,
            pool_size: 8,
            lease_clock: LeaseClock::Database,
            migrate: Migrate::Fully,
            timeout: Duration::from_secs(30),
        }
    }
}

impl PostgresOptions {
    /// The schema of the tables, which also names the notification channel: up to 63 lower-case
    /// letters, digits and `_`. The default is the URL's `schema` parameter, or else `abide`.
    pub fn schema(self, name: impl Into<String>) -> Self {
        Self { schema: Some(name.into()), ..self }
    }

    /// The most connections for reads and writes, at least 2. The default is 8. Listening for
    /// other nodes' commits takes one more.
    pub fn pool_size(self, size: usize) -> Self {
        Self { pool_size: size.max(2), ..self }
    }

    /// Whose time a lease is measured in. The default is [`LeaseClock::Database`].
    pub fn lease_clock(self, lease_clock: LeaseClock) -> Self {
        Self { lease_clock, ..self }
    }

    /// How far to migrate. The default is [`Migrate::Fully`].
    pub fn migrate(self, migrate: Migrate) -> Self {
        Self { migrate, ..self }
    }

    /// How long to wait for a connection, a transaction or a locked session before the store is
    /// unavailable. The default is 30 seconds. It does not limit a migration.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How many of the connections write. Fewer make larger batches.
    pub(crate) fn lanes(&self) -> usize {
        self.pool_size.div_ceil(4)
    }

    /// Connects to a `postgres://` URL.
    pub async fn connect(self, url: &str) -> Result<PostgresStore, ConnectError> {
        PostgresStore::start(self, url).await
    }
}
