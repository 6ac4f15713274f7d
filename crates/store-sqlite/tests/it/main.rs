//! The SQLite store, through its public interface and through SQL of the tests' own.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::path::PathBuf;

use abide_store_sqlite::SqliteStore;
use tempfile::TempDir;

mod on_disk {
    abide_testkit::store_conformance!(async {
        let file = super::File::new();
        (file.open().await, file)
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
}
