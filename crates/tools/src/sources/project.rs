//! The project that a session's directory is in: its git repository, or else the directory alone.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};

use crate::files::{BOM, open_regular};

pub(super) struct Project {
    pub(super) directory: PathBuf,
    pub(super) root: PathBuf,
}

impl Project {
    pub(super) fn of(directory: &Path) -> io::Result<Self> {
        let directory = directory.canonicalize()?;
        let root = directory.ancestors().find(|folder| folder.join(".git").exists());
        Ok(Self { root: root.unwrap_or(&directory).to_owned(), directory })
    }

    /// The session's directory, and then each folder above it up to the root.
    pub(super) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.directory.ancestors().take_while(|folder| folder.starts_with(&self.root))
    }
}

/// Up to `limit` bytes of a text file inside `root`, and whether the file goes on.
pub(super) fn read_text(root: &Path, path: &Path, limit: usize) -> io::Result<(String, bool)> {
    // A cloned repository must not be able to send a private file to the provider by a link.
    let target = path.canonicalize()?;
    let inside = target.strip_prefix(root);
    let inside = inside.map_err(|_| io::Error::other("it links to a file outside the project"))?;
    let file = open_regular(&Dir::open_ambient_dir(root, ambient_authority())?, inside)?;
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    let goes_on = bytes.len() > limit;
    if goes_on {
        // The last character may have been cut in two.
        text.truncate(text.floor_char_boundary(limit - 3));
    }
    Ok((text.trim_start_matches(BOM).replace("\r\n", "\n"), goes_on))
}
