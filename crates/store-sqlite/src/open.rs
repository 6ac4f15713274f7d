//! Opens a file, and changes nothing in it before it is known to be ours.

use std::{
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use abide_store_sql::journal;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, config::DbConfig};

use crate::{MIGRATIONS, OpenErrorKind, SqliteOptions, Synchronous, files, migrate};

type Result<T> = std::result::Result<T, OpenErrorKind>;

/// SQLite's smallest page. It would take a file of one byte for an empty database.
const SMALLEST_DATABASE: u64 = 512;

/// What a write-ahead log that a long reader made grow is cut back to.
const WAL_SIZE_LIMIT: i64 = 16 << 20;

/// Returns the migrated database's writing connection, and its path with every link resolved.
pub(crate) fn writer(path: &Path, options: &SqliteOptions) -> Result<(Connection, PathBuf)> {
    // SQLite gives `:memory:` and `file:` a meaning of their own, except in an absolute path.
    let path = std::path::absolute(path)?;
    check_path(&path, options.create)?;
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE;
    flags.set(OpenFlags::SQLITE_OPEN_CREATE, options.create);
    let is_new = !path.exists();
    let mut connection = connect(&path, flags, options)?;
    if is_new {
        files::make_private(&path)?;
    }
    // Before the first read, which would leave files that the database's owner cannot write.
    if connection.is_readonly(MAIN_DB)? {
        return Err(OpenErrorKind::Unwritable);
    }
    let path = path.canonicalize()?;

    // Closing would fold another program's write-ahead log into its file.
    let no_checkpoint = DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
    let has_log = beside(&path, "-wal").exists();
    connection.set_db_config(no_checkpoint, has_log)?;
    let entries = migrate::read_journal(&connection)?;
    if entries.is_empty() && !options.create {
        return Err(OpenErrorKind::Missing);
    }
    let behind = journal::next(MIGRATIONS, &entries, &options.migrate)?.is_some();
    connection.set_db_config(no_checkpoint, false)?;

    let full = options.synchronous == Synchronous::Full;
    connection.pragma_update(None, "synchronous", if full { "FULL" } else { "NORMAL" })?;
    // On macOS, only this reaches the disk.
    connection.pragma_update(None, "fullfsync", true)?;
    connection.pragma_update(None, "journal_size_limit", WAL_SIZE_LIMIT)?;
    // Savepoints keep their undo pages here.
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    enable_wal(&connection, options.busy_timeout)?;
    // A process that died between a write and its flush left a commit that we can read, but that a
    // power cut would lose. A retried prompt would get its receipt for it. A checkpoint flushes it.
    if has_log {
        connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?;
    }
    if behind {
        migrate::apply(&mut connection, MIGRATIONS, &options.migrate)?;
    }
    Ok((connection, path))
}

pub(crate) fn reader(path: &Path, options: &SqliteOptions) -> Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY, options)
}

pub(crate) fn in_memory(options: &SqliteOptions) -> Result<Connection> {
    let mut connection = connect(":memory:".as_ref(), OpenFlags::default(), options)?;
    migrate::apply(&mut connection, MIGRATIONS, &options.migrate)?;
    Ok(connection)
}

/// `path` with `suffix` added to its name.
pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Looks only at metadata: closing a descriptor of the file would drop the locks of every other
/// connection in this process.
fn check_path(path: &Path, create: bool) -> Result<()> {
    match path.metadata() {
        Ok(file) if file.is_dir() => Err(OpenErrorKind::IsFolder),
        Ok(file) if !file.is_file() || (1..SMALLEST_DATABASE).contains(&file.len()) => {
            Err(OpenErrorKind::Foreign)
        }
        Ok(_) => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        Err(_) if !create => Err(OpenErrorKind::Missing),
        Err(_) if path.parent().is_some_and(Path::is_dir) => Ok(()),
        Err(_) => Err(OpenErrorKind::NoFolder),
    }
}

fn connect(path: &Path, flags: OpenFlags, options: &SqliteOptions) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(options.busy_timeout)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise SQLite plans a cached statement again whenever a limit is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// The switch upgrades a read lock, for which SQLite does not wait by itself.
fn enable_wal(connection: &Connection, timeout: Duration) -> Result<()> {
    let start = Instant::now();
    loop {
        let mode = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0));
        let busy =
            |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        if mode.as_ref().is_err_and(busy) && start.elapsed() < timeout {
            thread::sleep(Duration::from_millis(5));
            continue;
        }
        let mode: String = mode?;
        let refusal = || OpenErrorKind::Unavailable("the file system cannot hold a WAL".into());
        return (mode == "wal").then_some(()).ok_or_else(refusal);
    }
}
