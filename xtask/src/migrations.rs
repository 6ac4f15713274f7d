//! Holds each store's migrations to their committed checksums, and its schema to its snapshot.

use abide_store_postgres::PostgresStore;
use abide_store_sqlite::{Migration, SqliteStore, rusqlite::Connection};
use anyhow::{Context, Result, bail};

use crate::{block_on, postgres::Cluster, release, snapshot};

const SQLITE_SCHEMA: &str =
    "SELECT group_concat(sql || ';', char(10) ORDER BY tbl_name, type DESC, name)
    || char(10) FROM sqlite_schema WHERE sql IS NOT NULL";

/// From the catalog, since what pg_dump prints differs between its versions.
const POSTGRES_SCHEMA: &str = "
    WITH ours AS (SELECT * FROM pg_class WHERE relnamespace = 'abide'::regnamespace)
    SELECT line FROM (
        SELECT relname, 0, concat_ws(' ',
            CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relname, reloptions)
        FROM ours WHERE relkind <> 'i'
        UNION ALL
        SELECT table_name, ordinal_position, '    ' || concat_ws(' ',
            column_name, data_type, 'COLLATE ' || collation_name, 'DEFAULT ' || column_default,
            CASE is_nullable WHEN 'NO' THEN 'NOT NULL' END)
        FROM information_schema.columns WHERE table_schema = 'abide'
        UNION ALL
        SELECT relname, 1000, '    ' || pg_get_constraintdef(c.oid)
        FROM pg_constraint c JOIN ours ON ours.oid = conrelid WHERE contype <> 'n'
        UNION ALL
        SELECT tablename, 1001, '    ' || indexdef FROM pg_indexes WHERE schemaname = 'abide'
    ) AS lines (relation, place, line)
    ORDER BY relation, place, line";

/// Records new migrations and the schemas that result or, with `check`, fails if that is needed.
pub(crate) fn run(check: bool) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("abide.db");
    block_on(async { Ok(SqliteStore::open(&path).await.map(drop)?) })?;
    let schema: String = Connection::open(path)?.query_row(SQLITE_SCHEMA, [], |row| row.get(0))?;
    hold("store-sqlite", abide_store_sqlite::MIGRATIONS, &schema, check)?;

    let mut cluster = Cluster::create()?;
    block_on(async { Ok(PostgresStore::connect(&cluster.url()).await.map(drop)?) })?;
    // Only what survives a crash counts.
    cluster.restart()?;
    let schema = cluster.query(POSTGRES_SCHEMA)?;
    hold("store-postgres", abide_store_postgres::MIGRATIONS, &schema, check)
}

fn hold(store: &str, migrations: &[Migration], schema: &str, check: bool) -> Result<()> {
    let folder = crate::root().join("crates").join(store).join("migrations");
    let checksums = checksums(migrations);
    only_added(&snapshot::read(&folder.join("checksums.txt"))?, &checksums)
        .context(store.to_owned())?;
    for (name, content) in [("checksums.txt", &*checksums), ("schema.txt", schema)] {
        let stale =
            format!("{store}: migrations/{name} is out of date: run `cargo xtask migrations`");
        snapshot::hold(&folder.join(name), content, check, &stale)?;
    }
    println!("migrations: {store} is at format {}, as recorded", migrations.len());
    Ok(())
}

fn checksums(migrations: &[Migration]) -> String {
    let line = |it: &Migration| format!("{} {} {}\n", it.name, it.oldest_format, it.checksum());
    migrations.iter().map(line).collect()
}

/// A migration that has not been released can still change.
fn only_added(recorded: &str, current: &str) -> Result<()> {
    let mut current = current.lines();
    if let Some(line) =
        recorded.lines().take(release::FORMAT).find(|line| current.next() != Some(line))
    {
        let name = line.split(' ').next().unwrap_or(line);
        bail!("the migration {name} was edited, moved or removed: restore it, and add a new one");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_migration_can_only_be_followed() {
        let first = Migration { name: "first", oldest_format: 1, sql: "CREATE TABLE a (x)\n" };
        let second = Migration { name: "second", ..first };
        let allowed = |now: &[Migration]| only_added(&checksums(&[first]), &checksums(now)).is_ok();
        assert!(allowed(&[first, second]));
        assert!(allowed(&[Migration { sql: "CREATE TABLE a (x)\r\n", ..first }]));
        assert!(!allowed(&[Migration { sql: "CREATE TABLE a (y)\n", ..first }]));
        assert!(!allowed(&[Migration { oldest_format: 0, ..first }]));
        assert!(!allowed(&[second, first]) && !allowed(&[]));
    }
}
