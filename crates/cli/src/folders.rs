//! The user's folders, by the XDG conventions. None is ever the working directory.

use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use etcetera::{BaseStrategy, base_strategy::Xdg};

use crate::error::{Error, Result};

/// Holds `config.toml`.
pub(crate) fn config() -> Result<PathBuf> {
    ours(Xdg::config_dir)
}

/// Hold the user's skills: those for Abide alone, and those for all agents.
pub(crate) fn skills() -> Result<Vec<PathBuf>> {
    let shared = std::env::home_dir().map(|home| home.join(".agents/skills"));
    Ok([config()?.join("skills")].into_iter().chain(shared).collect())
}

/// Holds the default database.
pub(crate) fn data() -> Result<PathBuf> {
    ours(Xdg::data_dir)
}

/// Holds the checkouts of reference repositories.
pub(crate) fn cache() -> Result<PathBuf> {
    ours(Xdg::cache_dir)
}

fn ours(base: fn(&Xdg) -> PathBuf) -> Result<PathBuf> {
    let folder = Xdg::new().ok().map(|xdg| base(&xdg).join("abide"));
    let folder = folder.filter(|folder| folder.is_absolute());
    folder.ok_or_else(|| Error::usage("there is no home folder: set HOME to an absolute path"))
}

/// Creates `folder`, with its parents, so that only the user can look inside. `variable` chooses it.
pub(crate) fn create_private(folder: &Path, variable: &str) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|error| {
        let folder = folder.display();
        Error::usage(format!(
            "cannot create the folder {folder} ({error}): fix that, or set {variable}"
        ))
    })
}

/// `given`, or else the current directory, with every link resolved.
pub(crate) fn working(given: Option<&Path>) -> Result<PathBuf> {
    let given = given.unwrap_or(Path::new("."));
    // The trailing `.` makes a file an error.
    given.join(".").canonicalize().map_err(|error| {
        let given = given.display();
        Error::usage(format!("cannot work in {given} ({error}): name a directory with --dir"))
    })
}
