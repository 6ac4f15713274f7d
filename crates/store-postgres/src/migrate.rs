//! The schema's history, and its journal in the database.

use abide_store_sql::journal::{self, Entry, Migrate, Migration};
use tokio_postgres::{Client, Error, IsolationLevel, Transaction};

use crate::{ConnectError, error::cause};

/// This build's migrations, oldest first.
pub const MIGRATIONS: &[Migration] = &[
    Migration {
        name: "0001_initial",
        oldest_format: 1,
        sql: include_str!("../migrations/0001_initial.sql"),
    },
    Migration {
        name: "0002_second_release",
        oldest_format: 2,
        sql: include_str!("../migrations/0002_second_release.sql"),
    },
];

const _: () = assert!(MIGRATIONS.len() as i64 == journal::FORMAT);

const CREATE_JOURNAL: &str = "CREATE TABLE IF NOT EXISTS abide_migration (
    format bigint PRIMARY KEY,
    name text NOT NULL,
    checksum text NOT NULL,
    oldest_format bigint NOT NULL
)";

/// Applies what is missing. The journal is read under a lock, so that of several nodes that start
/// together only one applies each migration.
pub(crate) async fn apply(
    client: &mut Client,
    schema: &str,
    migrate: &Migrate,
) -> Result<(), ConnectError> {
    let encoding: String = client.query_one_scalar("SHOW server_encoding", &[]).await?;
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        return Err(ConnectError::Encoding(encoding));
    }
    loop {
        let tx = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
        let tx = tx.start().await?;
        tx.batch_execute(&format!(
            "SET LOCAL idle_in_transaction_session_timeout = '30s';
             SELECT pg_advisory_xact_lock(hashtextextended('{schema} migrations', 0));
             SET LOCAL search_path = \"{schema}\""
        ))
        .await?;
        let entries = read_journal(&tx, schema).await?;
        let Some((migration, entry)) = journal::next(MIGRATIONS, &entries, migrate)? else {
            return Ok(tx.commit().await?);
        };
        run(&tx, schema, migration, &entry)
            .await
            .map_err(|error| ConnectError::Migration { name: entry.name, cause: cause(&error) })?;
        tx.commit().await?;
    }
}

async fn read_journal(tx: &Transaction<'_>, schema: &str) -> Result<Vec<Entry>, Error> {
    let find = "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'abide_migration'";
    if tx.query_opt(find, &[&schema]).await?.is_none() {
        return Ok(Vec::new());
    }
    let select = "SELECT format, name, checksum, oldest_format FROM abide_migration ORDER BY 1";
    let entry = |row: &tokio_postgres::Row| {
        Ok(Entry {
            format: row.try_get(0)?,
            name: row.try_get(1)?,
            checksum: row.try_get(2)?,
            oldest_format: row.try_get(3)?,
        })
    };
    tx.query(select, &[]).await?.iter().map(entry).collect()
}

async fn run(
    tx: &Transaction<'_>,
    schema: &str,
    migration: &Migration,
    entry: &Entry,
) -> Result<(), Error> {
    // IF NOT EXISTS would need the right to create schemas even where this one exists.
    if tx.query_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[&schema]).await?.is_none() {
        tx.batch_execute(&format!("CREATE SCHEMA \"{schema}\"")).await?;
    }
    tx.batch_execute(CREATE_JOURNAL).await?;
    tx.batch_execute(migration.sql).await?;
    let Entry { format, name, checksum, oldest_format } = entry;
    let insert = "INSERT INTO abide_migration VALUES ($1, $2, $3, $4)";
    tx.execute(insert, &[format, name, checksum, oldest_format]).await.map(drop)
}
