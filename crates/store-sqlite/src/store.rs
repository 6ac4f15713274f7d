//! The handle that applications hold.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use abide_domain::ports::StoreError;
use futures_channel::oneshot;
use rusqlite::Connection;

use crate::{
    OpenError, OpenErrorKind, SqliteOptions,
    engine::{self, Engine},
    error::{file_error, store_error},
    files::make_private,
    open::beside,
};

/// An [`EventStore`](abide_domain::ports::EventStore) in a SQLite database.
///
/// Clones share the connections. Dropping the last one blocks until the queued writes are done
/// and the write-ahead log is checkpointed; [`close`](Self::close) does the same without blocking.
#[derive(Clone)]
pub struct SqliteStore {
    backend: Arc<Engine>,
}

abide_store_sql::impl_event_store!(SqliteStore);

impl SqliteStore {
    /// Opens the database at `path`, creating and migrating it as needed.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::options().open(path).await
    }

    /// Opens a new database that lives in memory and ends with its last handle.
    pub async fn in_memory() -> Result<Self, OpenError> {
        Self::start(Self::options(), None).await
    }

    /// The default options, to change before opening.
    pub fn options() -> SqliteOptions {
        SqliteOptions::default()
    }

    pub(crate) async fn start(
        options: SqliteOptions,
        path: Option<PathBuf>,
    ) -> Result<Self, OpenError> {
        let name = path.clone().unwrap_or_else(|| ":memory:".into());
        let started = async {
            let (reply, engine) = oneshot::channel();
            engine::spawn("open", move || drop(reply.send(Engine::start(&options, path))))?;
            engine.await.map_err(|_| OpenErrorKind::Unavailable("its thread has stopped".into()))?
        };
        match started.await {
            Ok(engine) => Ok(Self { backend: Arc::new(engine) }),
            Err(kind) => Err(OpenError { path: name, kind }),
        }
    }

    /// Writes a consistent copy to `path`, which must not exist. Writes go on meanwhile.
    pub async fn backup(&self, path: impl AsRef<Path>) -> Result<(), StoreError> {
        let path = path.as_ref();
        let path = std::path::absolute(path).map_err(|error| file_error(path, error))?;
        self.backend.readers.run(move |connection| backup(connection, &path)).await
    }

    /// Gives the space of deleted sessions back to the file system.
    ///
    /// It rewrites the database, so it needs up to twice its size in free space, and every writer
    /// waits until it is done. Without it, new sessions reuse the space.
    pub async fn vacuum(&self) -> Result<(), StoreError> {
        let vacuum = |connection: &Connection| {
            // The temporary copy may not fit in memory.
            let result = connection
                .execute_batch("PRAGMA temp_store = FILE; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
            result.and(connection.execute_batch("PRAGMA temp_store = MEMORY")).map_err(store_error)
        };
        self.backend.writer.run(vacuum).await
    }

    /// Finishes the queued writes, checkpoints the write-ahead log and closes the database, for
    /// every clone. Later calls are refused.
    pub async fn close(&self) -> Result<(), StoreError> {
        self.backend.close().await
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}

/// The copy gets its name only when it is whole, so that a crash leaves nothing that looks like one.
fn backup(connection: &Connection, path: &Path) -> Result<(), StoreError> {
    let refuse =
        |path: &Path, why: &str| Err(StoreError::Refused(format!("{} {why}", path.display())));
    let partial = beside(path, ".partial");
    if let Some(taken) = [path, &partial].into_iter().find(|it| it.symlink_metadata().is_ok()) {
        return refuse(taken, "already exists: remove it, or choose another path");
    }
    let Some(name) = partial.to_str() else {
        return refuse(path, "is not valid UTF-8: choose another path");
    };
    if let Err(error) = fs::File::create_new(&partial).and_then(|_| make_private(&partial)) {
        return refuse(path, &format!("cannot be created ({error}): choose another path"));
    }
    let copied = connection.execute("VACUUM INTO ?1", [name]).map_err(store_error);
    let named = copied.and_then(|_| fs::rename(&partial, path).map_err(|it| file_error(path, it)));
    if named.is_err() {
        fs::remove_file(&partial).map_err(|error| file_error(&partial, error))?;
    }
    named
}
