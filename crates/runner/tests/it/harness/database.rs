//! The database under a scenario, and the raw SQL that some scenarios need.

use std::{path::PathBuf, sync::Arc};

use abide_runner::{CommitHook, EventStore};
use abide_store_sqlite::{SqliteStore, Synchronous, rusqlite::Connection};
use tempfile::TempDir;

pub enum Database {
    Sqlite(TempDir),
}

impl Database {
    pub async fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub fn file(&self) -> PathBuf {
        let Self::Sqlite(folder) = self;
        folder.path().join("abide.db")
    }

    /// A handle of its own, as another process would have.
    pub async fn open(&self) -> Arc<dyn EventStore> {
        let options = SqliteStore::options().synchronous(Synchronous::Normal);
        Arc::new(options.open(self.file()).await.unwrap())
    }

    pub async fn execute(&self, sql: &str) {
        Connection::open(self.file()).unwrap().execute_batch(sql).unwrap();
    }

    pub async fn number(&self, sql: &str) -> i64 {
        Connection::open(self.file()).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// Has a trigger refuse every event of this name.
    pub async fn refuse(&self, name: &str) {
        self.execute(&format!(
            "CREATE TRIGGER refuse BEFORE INSERT ON event WHEN NEW.type = 'session.next.{name}.1'
             BEGIN SELECT RAISE(ABORT, 'refused by a trigger'); END"
        ))
        .await;
    }

    pub async fn stop_refusing(&self) {
        self.execute("DROP TRIGGER refuse").await;
    }

    /// A hook that runs `sql`, with the sequence that it is given in place of `:seq`.
    pub fn hook(&self, sql: &'static str) -> CommitHook {
        abide_store_sqlite::hook(move |tx, seq| {
            Ok(tx.execute_batch(&sql.replace(":seq", &seq.to_string()))?)
        })
    }
}
