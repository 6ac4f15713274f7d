//! Replaces a file atomically, one change at a time.

use std::{
    ffi::OsString,
    fs::{File, TryLockError},
    io::{self, Read, Write},
    os::unix::fs::fchown,
    path::Path,
    time::Duration,
};

use abide_schema::FileContent;
use cap_std::fs::{
    Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt,
};

use super::roots::{dotted, open_regular, read_whole};

const LOCK_POLL: Duration = Duration::from_millis(2);
/// The folder's lock keeps this name to one writer, and the next one removes what a crash has left.
const DRAFT: &str = ".abide-draft.tmp";
const PERMISSION_BITS: u32 = 0o7777;

/// The sole right to change one file, among all sessions and processes that use these tools.
///
/// The lock is on the file's folder, since saving replaces the file itself.
pub(super) struct Slot {
    folder: Dir,
    lock: File,
    name: OsString,
}

impl Slot {
    /// Takes the slot of `path`, whose folder must exist. It gives up once `may_wait` fails.
    pub(super) fn take(
        root: &Dir,
        path: &Path,
        may_wait: impl Fn() -> io::Result<()>,
    ) -> io::Result<Self> {
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let folder = root.open_dir(dotted(folder))?;
        let lock = folder.open(".")?.into_std();
        // A blocking lock could not be cancelled.
        while let Err(error) = lock.try_lock() {
            let TryLockError::WouldBlock = error else { return Err(error.into()) };
            may_wait()?;
            std::thread::sleep(LOCK_POLL);
        }
        Ok(Self { folder, lock, name: name.to_owned() })
    }

    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        read_whole(open_regular(&self.folder, self.name.as_ref())?)
    }

    /// What the slot holds.
    pub(super) fn content(&self) -> io::Result<FileContent> {
        let Some(metadata) = self.metadata()? else { return Ok(FileContent::Absent) };
        let mut bytes = Vec::new();
        let file = open_regular(&self.folder, self.name.as_ref())?;
        file.take(FileContent::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(FileContent::new(bytes, metadata.mode() & PERMISSION_BITS))
    }

    /// Absent if there is no file.
    pub(super) fn metadata(&self) -> io::Result<Option<Metadata>> {
        match self.folder.symlink_metadata(&self.name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
            Ok(metadata) if !metadata.is_file() => Err(io::Error::other(
                "this is a folder, broken link, pipe, socket or device. Name a regular file.",
            )),
            Ok(metadata) => Ok(Some(metadata)),
        }
    }

    /// Puts `bytes` on disk in the file's place. Without a `mode` it keeps the file's own.
    ///
    /// `confirm` is given the new file's mode, and is the last chance to leave the file as it is.
    pub(super) fn replace(
        &self,
        bytes: &[u8],
        mode: Option<u32>,
        confirm: impl FnOnce(u32) -> io::Result<()>,
    ) -> io::Result<()> {
        let previous = self.metadata()?;
        let mode = mode.or(previous.as_ref().map(|it| it.mode() & PERMISSION_BITS));
        self.remove_draft()?;
        let mut options = OpenOptions::new();
        // A private file's content must not be readable in its draft either.
        options.write(true).create_new(true).mode(if mode.is_some() { 0o600 } else { 0o666 });
        let draft = self.folder.open_with(DRAFT, &options)?;
        let replaced = fill(draft, bytes, previous.as_ref(), mode)
            .and_then(confirm)
            .and_then(|()| self.folder.rename(DRAFT, &self.folder, &self.name));
        if replaced.is_err()
            && let Err(error) = self.remove_draft()
        {
            tracing::warn!(%error, "cannot remove the draft of a failed write");
        }
        replaced?;
        self.lock.sync_all()
    }

    /// Removes the file, if there is one.
    pub(super) fn clear(&self) -> io::Result<()> {
        self.remove_draft()?;
        self.remove(self.name.as_ref())?;
        self.lock.sync_all()
    }

    pub(super) fn remove_draft(&self) -> io::Result<()> {
        self.remove(DRAFT.as_ref())
    }

    fn remove(&self, name: &Path) -> io::Result<()> {
        match self.folder.remove_file(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

/// Returns the file's mode.
fn fill(
    mut file: cap_std::fs::File,
    bytes: &[u8],
    previous: Option<&Metadata>,
    mode: Option<u32>,
) -> io::Result<u32> {
    file.write_all(bytes)?;
    if let Some(previous) = previous {
        // Only root can give a file away, while any member can keep its group.
        let owned = fchown(&file, None, Some(previous.gid()))
            .and_then(|()| fchown(&file, Some(previous.uid()), None));
        if let Err(error) = owned {
            tracing::debug!(%error, "the file gets a new owner");
        }
    }
    if let Some(mode) = mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    file.sync_all()?;
    Ok(file.metadata()?.mode() & PERMISSION_BITS)
}
