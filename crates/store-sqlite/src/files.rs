//! Notices that the database's files have been deleted or replaced while they are open.
//!
//! SQLite would go on writing to files that no later process can find. And the next process to open
//! a replacement would apply our write-ahead log to it, which ruins it.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use abide_domain::ports::StoreError;
use rusqlite::{Connection, config::DbConfig};

use crate::{
    error::{file_error, store_error},
    open::beside,
};

/// A path, and the file that was there when the database opened.
struct OpenFile {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

/// The three files of an open database.
pub(crate) struct Files {
    database: OpenFile,
    log: OpenFile,
    index: OpenFile,
    /// Once set, it stays set: a file that is moved back has missed what others wrote meanwhile.
    lost: AtomicBool,
}

impl Files {
    /// The connection must have read the database, so that all three exist.
    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        let open = |suffix| {
            let path = beside(path, suffix);
            identity(&path).map(|identity| OpenFile { path, identity })
        };
        Ok(Self {
            database: open("")?,
            log: open("-wal")?,
            index: open("-shm")?,
            lost: false.into(),
        })
    }

    /// Fails if the files are no longer in their place. `writer` must be outside a transaction.
    pub(crate) fn check(&self, writer: &Connection) -> Result<(), StoreError> {
        self.check_not_lost()?;
        if !(self.database.is_ours()? && self.log.is_ours()?) {
            self.lost.store(true, Ordering::Relaxed);
            tracing::error!(error = %self.refusal(), "the store has stopped");
            if let Err(error) = self.let_go(writer) {
                tracing::error!(%error, "the old write-ahead log is still there: delete it");
            }
        }
        self.check_not_lost()
    }

    pub(crate) fn check_not_lost(&self) -> Result<(), StoreError> {
        if self.lost.load(Ordering::Relaxed) { Err(self.refusal()) } else { Ok(()) }
    }

    fn refusal(&self) -> StoreError {
        StoreError::Refused(format!(
            "{} or its write-ahead log was deleted, moved or replaced while it was open: restart \
             the program",
            self.database.path.display()
        ))
    }

    /// Folds our log into our own file, wherever that now is, and takes the log out of the way.
    fn let_go(&self, writer: &Connection) -> Result<(), StoreError> {
        // Closing would otherwise delete the log by its name, whoever's it then is.
        writer
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .map_err(store_error)?;
        // With a new log beside it, our file belongs to whoever made that log.
        if self.database.is_ours()? && self.log.path.exists() {
            return Ok(());
        }
        let folded = writer.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").map_err(store_error);
        for file in [&self.log, &self.index] {
            if file.is_ours()? {
                fs::remove_file(&file.path).map_err(|error| file_error(&file.path, error))?;
            }
        }
        folded
    }
}

impl OpenFile {
    fn is_ours(&self) -> Result<bool, StoreError> {
        Ok(identity(&self.path).map_err(|error| file_error(&self.path, error))? == self.identity)
    }
}

/// The file's device and inode, if it exists. This opens nothing, because closing a descriptor would
/// drop SQLite's locks.
#[cfg(unix)]
fn identity(path: &Path) -> io::Result<Option<(u64, u64)>> {
    use std::os::unix::fs::MetadataExt;
    match path.metadata() {
        Ok(file) => Ok(Some((file.dev(), file.ino()))),
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Other systems do not let an open file be deleted or replaced.
#[cfg(not(unix))]
fn identity(_: &Path) -> io::Result<Option<(u64, u64)>> {
    Ok(None)
}

/// Lets only its owner use a file that we have just made, since conversations can hold secrets.
/// SQLite gives the log and its index the permissions of the database.
pub(crate) fn make_private(path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(())
}
