//! Replaces a file atomically, one change at a time.

use std::{
    ffi::OsString,
    fs::{File, TryLockError},
    io::{self, Write},
    os::unix::fs::fchown,
    path::Path,
    time::Duration,
};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use uuid::Uuid;

use super::{
    blocking::BlockingCall,
    roots::{Place, dotted, open_regular, read_whole},
};

const LOCK_POLL: Duration = Duration::from_millis(2);

/// The sole right to change one file, among all sessions and processes that use these tools.
///
/// The lock is on the file's folder, since saving replaces the file itself.
pub(super) struct Slot<'a> {
    call: &'a BlockingCall,
    folder: Dir,
    lock: File,
    name: OsString,
}

impl<'a> Slot<'a> {
    /// Takes the slot in a folder that exists.
    pub(super) fn take(call: &'a BlockingCall, place: &Place) -> io::Result<Self> {
        let (folder, name) = split(place)?;
        let folder = place.dir.open_dir(dotted(folder))?;
        let lock = folder.open(".")?.into_std();
        // A blocking lock could not be cancelled.
        while let Err(error) = lock.try_lock() {
            let TryLockError::WouldBlock = error else { return Err(error.into()) };
            call.check()?;
            std::thread::sleep(LOCK_POLL);
        }
        Ok(Self { call, folder, lock, name })
    }

    /// Takes the slot, creating its folder if need be.
    pub(super) fn create(call: &'a BlockingCall, place: &Place) -> io::Result<Self> {
        place.dir.create_dir_all(split(place)?.0)?;
        Self::take(call, place)
    }

    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        read_whole(open_regular(&self.folder, self.name.as_ref())?)
    }

    /// Puts `content` on disk in the file's place, and says whether there was a file before.
    pub(super) fn save(self, content: &[u8]) -> io::Result<bool> {
        let previous = self.previous()?;
        let draft = format!(".abide-{}.tmp", Uuid::new_v4().simple());
        let mut options = OpenOptions::new();
        // A private file's content must not be readable in its draft either.
        options.write(true).create_new(true).mode(if previous.is_some() { 0o600 } else { 0o666 });
        let file = self.folder.open_with(&draft, &options)?;
        let saved = fill(file, content, previous.as_ref())
            .and_then(|()| self.call.check())
            .and_then(|()| self.folder.rename(&draft, &self.folder, &self.name));
        if saved.is_err()
            && let Err(error) = self.folder.remove_file(&draft)
        {
            tracing::warn!(%error, draft, "cannot remove the draft of a failed write");
        }
        saved?;
        self.lock.sync_all()?;
        Ok(previous.is_some())
    }

    fn previous(&self) -> io::Result<Option<Metadata>> {
        match self.folder.symlink_metadata(&self.name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
            Ok(metadata) if !metadata.is_file() => Err(io::Error::other(
                "this is a folder, broken link, pipe, socket or device. Name a regular file.",
            )),
            Ok(metadata) if metadata.permissions().readonly() => Err(io::Error::other(
                "it is marked read-only. If it should change, run `chmod u+w` on it first.",
            )),
            Ok(metadata) => Ok(Some(metadata)),
        }
    }
}

fn split(place: &Place) -> io::Result<(&Path, OsString)> {
    if !place.writable {
        return Err(io::Error::other("it is in a read-only folder. Work on a copy instead."));
    }
    match (place.relative.parent(), place.relative.file_name()) {
        (Some(folder), Some(name)) if !place.name.ends_with('/') => Ok((folder, name.to_owned())),
        _ => Err(io::Error::other("this is a folder. Name a file in it.")),
    }
}

fn fill(
    mut file: cap_std::fs::File,
    content: &[u8],
    previous: Option<&Metadata>,
) -> io::Result<()> {
    file.write_all(content)?;
    if let Some(previous) = previous {
        // Only root can give a file away, while any member can keep its group.
        let owned = fchown(&file, None, Some(previous.gid()))
            .and_then(|()| fchown(&file, Some(previous.uid()), None));
        if let Err(error) = owned {
            tracing::debug!(%error, "the file gets a new owner");
        }
        file.set_permissions(previous.permissions())?;
    }
    file.sync_all()
}
