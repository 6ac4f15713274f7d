//! A FUSE file system whose power can be cut, which drops and tears the writes that were not flushed.

mod fuse;
mod storage;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use fuser::{BackgroundSession, Config};
use tempfile::TempDir;

use self::storage::{Damage, Storage};

/// Dropping it unmounts it.
pub(super) struct Disk {
    shared: Arc<Shared>,
    _mount: BackgroundSession,
    folder: TempDir,
}

struct Shared {
    storage: Mutex<Storage>,
    ignores_flushes: AtomicBool,
}

impl Shared {
    fn storage(&self) -> MutexGuard<'_, Storage> {
        self.storage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Disk {
    pub(super) fn mount() -> Result<Self> {
        let storage = Mutex::new(Storage::new());
        let shared = Arc::new(Shared { storage, ignores_flushes: AtomicBool::new(false) });
        let folder = tempfile::Builder::new().prefix("abide-disk-").tempdir()?;
        let mount = fuser::spawn_mount(fuse::Fuse(shared.clone()), &folder, &Config::default())
            .context("cannot mount a FUSE file system, which needs root or `fusermount3`")?;
        Ok(Self { shared, _mount: mount, folder })
    }

    pub(super) fn database(&self) -> PathBuf {
        self.folder.path().join("abide.db")
    }

    /// While this is on, flushing a file succeeds and does nothing, as if syncing were off.
    pub(super) fn ignore_flushes(&self, ignore: bool) {
        self.shared.ignores_flushes.store(ignore, Ordering::Relaxed);
    }

    /// Keeps each unflushed sector with the probability `survival`. Kill the disk's users first.
    pub(super) fn cut_power(&self, survival: f64, random: &mut fastrand::Rng) -> Damage {
        self.shared.storage().cut_power(survival, random)
    }

    /// Copies the database's files, for a person to look at.
    pub(super) fn copy_to(&self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs::copy(entry.path(), folder.join(entry.file_name()))?;
            }
        }
        Ok(())
    }
}
