//! Proof of death. Each owner locks a file, and the system frees the lock when the last process
//! that holds the file has ended.
//!
//! An owner without a file proves nothing, so a dead owner's file stays as long as its claims do.

use std::{
    collections::HashMap,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use abide_domain::ports::{OwnerId, Presence, StoreError};
use rusqlite::Connection;

use crate::error::{file_error, store_error};

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) enum Owners {
    /// The folder of lock files.
    Files(PathBuf),
    /// Those of a database in memory, which no other process can see.
    Local(Mutex<HashMap<OwnerId, Weak<()>>>),
}

impl Owners {
    pub(crate) fn enlist(&self, owner: &OwnerId) -> Result<Presence> {
        match self {
            Self::Files(folder) => {
                let file = create_locked(folder, owner).map_err(|it| file_error(folder, it))?;
                Ok(Presence::new((), Some(Arc::new(file))))
            }
            Self::Local(owners) => {
                let life = Arc::new(());
                lock(owners).insert(owner.clone(), Arc::downgrade(&life));
                Ok(Presence::new(life, None))
            }
        }
    }

    pub(crate) fn is_dead(&self, owner: &OwnerId) -> Result<bool> {
        match self {
            Self::Files(folder) => {
                let path = folder.join(owner.to_string());
                or_absent(is_free(&path)).map_err(|error| file_error(&path, error))
            }
            Self::Local(owners) => {
                Ok(lock(owners).get(owner).is_some_and(|life| life.strong_count() == 0))
            }
        }
    }

    pub(crate) fn dead(&self) -> Result<Vec<OwnerId>> {
        let enlisted = match self {
            Self::Files(folder) => or_absent(list(folder)).map_err(|it| file_error(folder, it))?,
            Self::Local(owners) => lock(owners).keys().cloned().collect(),
        };
        let dead = |owner| self.is_dead(&owner).map(|dead| dead.then_some(owner)).transpose();
        enlisted.into_iter().filter_map(dead).collect()
    }

    /// Forgets the dead owners that have no claim left.
    pub(crate) fn sweep(&self, connection: &Connection) -> Result<()> {
        for owner in self.dead()? {
            let has_claims = "SELECT EXISTS (SELECT 1 FROM session_execution WHERE owner = ?1)";
            let found = connection.query_row(has_claims, [owner.to_string()], |row| row.get(0));
            if found.map_err(store_error)? {
                continue;
            }
            match self {
                Self::Files(folder) => {
                    let path = folder.join(owner.to_string());
                    or_absent(fs::remove_file(&path)).map_err(|error| file_error(&path, error))?;
                }
                Self::Local(owners) => drop(lock(owners).remove(&owner)),
            }
        }
        Ok(())
    }
}

/// The file gets its name only once it is locked, or it would look dead for a moment.
fn create_locked(folder: &Path, owner: &OwnerId) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let unnamed = folder.join(format!("{owner}.new"));
    let file = File::options().read(true).append(true).create(true).open(&unnamed)?;
    file.try_lock()?;
    fs::rename(unnamed, folder.join(owner.to_string()))?;
    Ok(file)
}

/// The probe is a shared lock, so that two probes do not take each other for the owner.
fn is_free(path: &Path) -> io::Result<bool> {
    match File::open(path)?.try_lock_shared() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn list(folder: &Path) -> io::Result<Vec<OwnerId>> {
    let mut owners = Vec::new();
    for entry in fs::read_dir(folder)? {
        owners.extend(entry?.file_name().to_str().and_then(|name| name.parse().ok()));
    }
    Ok(owners)
}

fn or_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
