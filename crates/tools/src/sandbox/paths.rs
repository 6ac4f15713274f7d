//! Turns "all but these paths" into the list of grants that Landlock needs.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{self, Path, PathBuf},
};

use super::SandboxError;
use crate::files::follow_links;

/// The other devices include the user's terminals and disks.
const DEVICE_FOLDER: &str = "/dev";
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

/// Each grant covers all that is below its path.
#[derive(Debug, Default)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) struct Grants {
    pub(super) readable: Vec<PathBuf>,
    pub(super) writable: Vec<PathBuf>,
}

impl Grants {
    pub(super) fn new<'a>(
        writable: impl Iterator<Item = &'a Path>,
        hidden: &[PathBuf],
        readable: &[PathBuf],
    ) -> Result<Self, SandboxError> {
        let mut grants = Self::default();
        let hidden: Vec<_> = hidden.iter().map(path::absolute).collect::<Result<_, _>>()?;
        let mut real_hidden = Vec::from_iter(hidden.iter().map(|path| follow_links(path)));
        for path in writable {
            let writable = follow_links(&path::absolute(path)?);
            // A command could also replace a link on the way to a hidden path.
            let is_reached = |hidden: &&PathBuf| {
                hidden.ancestors().any(|step| follow_links(step).starts_with(&writable))
                    || writable.starts_with(follow_links(hidden))
            };
            if let Some(hidden) = hidden.iter().find(is_reached) {
                return Err(SandboxError::Overlap { hidden: hidden.clone(), writable });
            }
            // Only a path that exists can be granted, and a command could not make the folder itself.
            if !writable.exists() {
                fs::create_dir_all(&writable)?;
            }
            grants.writable.push(writable);
        }
        real_hidden.push(DEVICE_FOLDER.into());
        grants.read_all_but(Path::new("/"), &real_hidden)?;
        grants.readable.extend(readable.iter().map(|path| follow_links(path)));
        grants.writable.extend(DEVICES.map(|name| Path::new(DEVICE_FOLDER).join(name)));
        Ok(grants)
    }

    /// A symbolic link gets no grant: what it leads to is judged where that really is.
    fn read_all_but(&mut self, folder: &Path, hidden: &[PathBuf]) -> io::Result<()> {
        let entries = match fs::read_dir(folder) {
            // What the user cannot list gets no grant.
            Err(error) if is_out_of_reach(&error) => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let path = entry?.path();
            if hidden.contains(&path) || path.is_symlink() {
                continue;
            }
            if hidden.iter().any(|hidden| hidden.starts_with(&path)) {
                self.read_all_but(&path, hidden)?;
            } else {
                self.readable.push(path);
            }
        }
        Ok(())
    }
}

/// Whether a path has gone, or is not the user's to open.
pub(super) fn is_out_of_reach(error: &io::Error) -> bool {
    use ErrorKind::{
        NotADirectory, NotConnected, NotFound, PermissionDenied, StaleNetworkFileHandle,
    };
    matches!(
        error.kind(),
        NotFound | NotADirectory | PermissionDenied | NotConnected | StaleNetworkFileHandle
    )
}
