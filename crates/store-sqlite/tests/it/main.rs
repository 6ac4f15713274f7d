//! The SQLite store, through its public interface and through SQL of the tests' own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod files;
mod maintenance;
mod migrations;
mod opening;
mod owners;
mod writing;

use std::path::PathBuf;

use abide_store_sqlite::{
    SqliteStore,
    rusqlite::{Connection, types::FromSql},
};
use tempfile::TempDir;

mod on_disk {
    abide_testkit::store_conformance!(async {
        let file = super::File::new();
        (file.open().await, file)
    });
}

mod crashes {
    // The explorer ends runtimes and not the machine, so a flush would only cost time.
    abide_testkit::crash_conformance!(async {
        let file = super::File::new();
        let options = super::SqliteStore::options();
        let store = options.synchronous(abide_store_sqlite::Synchronous::Normal).open(&file.path);
        (store.await.unwrap(), file)
    });
}

mod in_memory {
    abide_testkit::store_conformance!(async {
        (super::SqliteStore::in_memory().await.unwrap(), ())
    });
}

/// The place for a database, in a folder of its own.
struct File {
    path: PathBuf,
    _folder: TempDir,
}

impl File {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("abide.db"), _folder: folder }
    }

    async fn open(&self) -> SqliteStore {
        SqliteStore::open(&self.path).await.unwrap()
    }

    /// A connection of the test's own.
    fn connect(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    fn execute(&self, sql: &str) {
        self.connect().execute_batch(sql).unwrap();
    }

    fn select<T: FromSql>(&self, sql: &str) -> T {
        self.connect().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// The database's path with `suffix` added.
    fn beside(&self, suffix: &str) -> PathBuf {
        format!("{}{suffix}", self.path.display()).into()
    }

    fn size(&self) -> u64 {
        self.path.metadata().unwrap().len()
    }
}
