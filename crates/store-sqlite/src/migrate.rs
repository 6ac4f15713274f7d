//! The schema's history, and its journal in the database.

use abide_store_sql::journal::{self, Entry, Migrate, Migration};
use rusqlite::{Connection, TransactionBehavior, params};

use crate::OpenErrorKind;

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
    format INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    checksum TEXT NOT NULL,
    oldest_format INTEGER NOT NULL
) STRICT";

/// Reads the journal, which is empty in a new database, and refuses someone else's database.
pub(crate) fn read_journal(connection: &Connection) -> Result<Vec<Entry>, OpenErrorKind> {
    let (ours, used): (bool, bool) = connection.query_row(
        "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'abide_migration'),
                EXISTS (SELECT 1 FROM sqlite_schema) OR application_id OR user_version
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    if !ours {
        return if used { Err(OpenErrorKind::Foreign) } else { Ok(Vec::new()) };
    }
    let mut select = connection.prepare(
        "SELECT format, name, checksum, oldest_format FROM abide_migration ORDER BY format",
    )?;
    let entries = select.query_map([], |row| {
        let (format, name, checksum, oldest_format) = row.try_into()?;
        Ok(Entry { format, name, checksum, oldest_format })
    })?;
    Ok(entries.collect::<Result<_, _>>()?)
}

/// Applies what is missing. The journal is read under the write lock, so that of several
/// processes that open a database together only one applies each migration.
pub(crate) fn apply(
    connection: &mut Connection,
    known: &[Migration],
    migrate: &Migrate,
) -> Result<(), OpenErrorKind> {
    loop {
        let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let Some((migration, entry)) = journal::next(known, &read_journal(&tx)?, migrate)? else {
            return Ok(());
        };
        tx.execute_batch(CREATE_JOURNAL)?;
        tx.execute_batch(migration.sql).map_err(|error| OpenErrorKind::Migration {
            name: entry.name.clone(),
            cause: error.to_string(),
        })?;
        tx.execute(
            "INSERT INTO abide_migration VALUES (?1, ?2, ?3, ?4)",
            params![entry.format, entry.name, entry.checksum, entry.oldest_format],
        )?;
        tx.commit()?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HISTORY: [Migration; 3] = [
        Migration { name: "first", oldest_format: 1, sql: "CREATE TABLE t (a)" },
        Migration { name: "second", oldest_format: 1, sql: "ALTER TABLE t ADD b DEFAULT 2" },
        Migration {
            name: "third",
            oldest_format: 3,
            sql: "UPDATE t SET b = 3; CREATE UNIQUE INDEX one_a ON t (a)",
        },
    ];

    fn up_to(name: &str) -> Connection {
        let mut connection = Connection::open_in_memory().unwrap();
        apply(&mut connection, &HISTORY, &Migrate::UpTo(name.into())).unwrap();
        connection
    }

    fn applied(connection: &Connection) -> Vec<String> {
        read_journal(connection).unwrap().into_iter().map(|entry| entry.name).collect()
    }

    fn sum_of_b(connection: &Connection) -> i64 {
        connection.query_row("SELECT sum(b) FROM t", [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn apply_only_runs_the_named_migrations() {
        let mut connection = up_to("first");
        assert_eq!(applied(&connection), ["first"]);
        connection.execute_batch("INSERT INTO t VALUES (1)").unwrap();
        apply(&mut connection, &HISTORY, &Migrate::Fully).unwrap();
        assert_eq!(applied(&connection), ["first", "second", "third"]);
        assert_eq!(sum_of_b(&connection), 3);
    }

    #[test]
    fn failed_migration_changes_nothing() {
        let mut connection = up_to("first");
        connection.execute_batch("INSERT INTO t VALUES (1), (1)").unwrap();
        let error = apply(&mut connection, &HISTORY, &Migrate::Fully).unwrap_err();
        assert!(matches!(&error, OpenErrorKind::Migration { name, .. } if name == "third"));
        assert_eq!(applied(&connection), ["first", "second"]);
        assert_eq!(sum_of_b(&connection), 4);
    }
}
