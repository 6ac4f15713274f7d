//! The database under a scenario, and the raw SQL that some scenarios need.

use std::{path::PathBuf, sync::Arc};

use abide_runner::{CommitHook, EventStore};
use abide_store_postgres::{
    LeaseClock, PostgresStore,
    tokio_postgres::{self, Client, NoTls},
};
use abide_store_sqlite::{SqliteStore, Synchronous, rusqlite::Connection};
use tempfile::TempDir;

pub enum Database {
    Sqlite(TempDir),
    Postgres { schema: String, client: Client },
}

fn postgres_url() -> String {
    std::env::var("ABIDE_TEST_POSTGRES").expect("run this with `cargo xtask test-postgres`")
}

impl Database {
    pub async fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    pub async fn postgres() -> Self {
        let schema = format!("test_{}", uuid::Uuid::new_v4().simple());
        let (client, connection) = tokio_postgres::connect(&postgres_url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("SET search_path = {schema}")).await.unwrap();
        Self::Postgres { schema, client }
    }

    pub fn file(&self) -> PathBuf {
        let Self::Sqlite(folder) = self else { panic!("only SQLite has a file") };
        folder.path().join("abide.db")
    }

    /// A handle of its own, as another process would have.
    pub async fn open(&self) -> Arc<dyn EventStore> {
        match self {
            Self::Sqlite(_) => {
                let options = SqliteStore::options().synchronous(Synchronous::Normal);
                Arc::new(options.open(self.file()).await.unwrap())
            }
            Self::Postgres { schema, .. } => {
                let options = PostgresStore::options().schema(schema).pool_size(2);
                let options = options.lease_clock(LeaseClock::Caller);
                Arc::new(options.connect(&postgres_url()).await.unwrap())
            }
        }
    }

    pub async fn execute(&self, sql: &str) {
        match self {
            Self::Sqlite(_) => Connection::open(self.file()).unwrap().execute_batch(sql).unwrap(),
            Self::Postgres { client, .. } => client.batch_execute(sql).await.unwrap(),
        }
    }

    pub async fn number(&self, sql: &str) -> i64 {
        match self {
            Self::Sqlite(_) => {
                Connection::open(self.file()).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
            }
            Self::Postgres { client, .. } => client.query_one_scalar(sql, &[]).await.unwrap(),
        }
    }

    /// Has a trigger refuse every event of this name.
    pub async fn refuse(&self, name: &str) {
        let condition = format!("(NEW.type = 'session.next.{name}.1')");
        let sql = match self {
            Self::Sqlite(_) => format!(
                "CREATE TRIGGER refuse BEFORE INSERT ON event WHEN {condition}
                 BEGIN SELECT RAISE(ABORT, 'refused by a trigger'); END"
            ),
            Self::Postgres { .. } => format!(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE 'refused by a trigger'; END $$;
                 CREATE TRIGGER refuse BEFORE INSERT ON event FOR EACH ROW WHEN {condition}
                 EXECUTE FUNCTION refuse()"
            ),
        };
        self.execute(&sql).await;
    }

    pub async fn stop_refusing(&self) {
        match self {
            Self::Sqlite(_) => self.execute("DROP TRIGGER refuse").await,
            Self::Postgres { .. } => self.execute("DROP FUNCTION refuse CASCADE").await,
        }
    }

    /// A hook that runs `sql`, with the sequence that it is given in place of `:seq`.
    pub fn hook(&self, sql: &'static str) -> CommitHook {
        let sql = move |seq: u64| sql.replace(":seq", &seq.to_string());
        match self {
            Self::Sqlite(_) => {
                abide_store_sqlite::hook(move |tx, seq| Ok(tx.execute_batch(&sql(seq))?))
            }
            Self::Postgres { schema, .. } => {
                let path = format!("SET LOCAL search_path = {schema};");
                abide_store_postgres::hook(move |tx, seq| {
                    let sql = path.clone() + &sql(seq);
                    Box::pin(async move { Ok(tx.batch_execute(&sql).await?) })
                })
            }
        }
    }
}
