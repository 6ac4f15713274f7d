//! A tool's change of one file. What it replaces is kept first, so that a revert can restore that.

use std::{io, path::Path};

use abide_schema::{FileChange, FileContent};

use super::{blocking::BlockingCall, roots::Place, slot::Slot};

/// A file that a call has locked, to change it.
pub(super) struct Target<'a> {
    call: &'a BlockingCall,
    path: &'a Path,
    slot: Slot,
}

impl<'a> Target<'a> {
    /// Locks a file in a folder that exists.
    pub(super) fn take(call: &'a BlockingCall, place: &'a Place) -> io::Result<Self> {
        folder_of(place)?;
        let slot = Slot::take(&place.dir, &place.relative, || call.check())?;
        Ok(Self { call, path: &place.relative, slot })
    }

    /// Locks a file, creating its folder if need be.
    pub(super) fn create(call: &'a BlockingCall, place: &'a Place) -> io::Result<Self> {
        let folder = folder_of(place)?;
        let is_missing = |it: &&Path| !it.as_os_str().is_empty() && !place.dir.exists(it);
        let new_folders = folder.ancestors().take_while(is_missing).count();
        // The folders come before the file, so a crash between them must leave them on record too.
        if let Some(path) = place.relative.to_str().filter(|_| new_folders > 0) {
            let folders_only = FileChange::new(path, FileContent::Absent, FileContent::Absent);
            call.save_file(folders_only.with_new_folders(new_folders))?;
        }
        place.dir.create_dir_all(folder)?;
        Self::take(call, place)
    }

    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        self.slot.read()
    }

    /// Puts `bytes` on disk in the file's place, and says whether there was a file before.
    pub(super) fn save(self, bytes: &[u8]) -> io::Result<bool> {
        if self.slot.metadata()?.is_some_and(|it| it.permissions().readonly()) {
            return Err(io::Error::other(
                "it is marked read-only. If it should change, run `chmod u+w` on it first.",
            ));
        }
        let before = self.slot.content()?;
        let existed = before != FileContent::Absent;
        self.slot.replace(bytes, None, |mode| {
            // The log is text, so it cannot name a file behind a link to a name that is not.
            if let Some(path) = self.path.to_str() {
                let change = FileChange::new(path, before, FileContent::new(bytes.to_vec(), mode));
                self.call.save_file(change)?;
            }
            self.call.check()
        })?;
        Ok(existed)
    }
}

fn folder_of(place: &Place) -> io::Result<&Path> {
    if !place.writable {
        return Err(io::Error::other("it is in a read-only folder. Work on a copy instead."));
    }
    match (place.relative.parent(), place.relative.file_name()) {
        (Some(folder), Some(_)) if !place.name.ends_with('/') => Ok(folder),
        _ => Err(io::Error::other("this is a folder. Name a file in it.")),
    }
}
