//! How a database is opened.

use std::{path::Path, time::Duration};

use abide_store_sql::journal::Migrate;

use crate::{OpenError, SqliteStore};

/// What a commit survives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Synchronous {
    /// A power cut: every commit is flushed to the disk.
    #[default]
    Full,
    /// The death of the process. A power cut can lose the last commits, so that a prompt is
    /// forgotten or a tool runs again, but cannot damage the file.
    Normal,
}

/// Opens a [`SqliteStore`] in other than the default way. [`SqliteStore::options`] makes one.
#[derive(Debug, Clone)]
#[must_use]
pub struct SqliteOptions {
    pub(crate) synchronous: Synchronous,
    pub(crate) migrate: Migrate,
    pub(crate) create: bool,
    pub(crate) busy_timeout: Duration,
}

impl Default for SqliteOptions {
    fn default() -> Self {
        Self {
            synchronous: Synchronous::Full,
            migrate: Migrate::Fully,
            create: true,
            busy_timeout: Duration::from_secs(15),
        }
    }
}

impl SqliteOptions {
    /// What a commit survives. The default is [`Synchronous::Full`].
    pub fn synchronous(self, synchronous: Synchronous) -> Self {
        Self { synchronous, ..self }
    }

    /// How far to migrate. The default is [`Migrate::Fully`].
    pub fn migrate(self, migrate: Migrate) -> Self {
        Self { migrate, ..self }
    }

    /// Whether to create the database if there is none, as is the default.
    pub fn create_if_missing(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// How long to wait for another process's lock before a write is unavailable. The default is
    /// 15 seconds, and the most is 24 days.
    pub fn busy_timeout(self, timeout: Duration) -> Self {
        let most = Duration::from_millis(i32::MAX as u64);
        Self { busy_timeout: timeout.min(most), ..self }
    }

    /// Opens the database at `path`.
    pub async fn open(self, path: impl AsRef<Path>) -> Result<SqliteStore, OpenError> {
        SqliteStore::start(self, Some(path.as_ref().to_owned())).await
    }
}
