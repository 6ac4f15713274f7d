//! The configuration's `[sandbox]`.

use std::path::{Path, PathBuf};

use abide_tools::Sandbox;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxTable {
    /// For the sessions that were not given `--sandbox`.
    pub(crate) enabled: bool,
    network: bool,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    env: Vec<String>,
}

impl SandboxTable {
    /// A relative path is relative to `folder`.
    pub(super) fn sandbox(&self, folder: &Path) -> Sandbox {
        let whole = |path: &PathBuf| match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => folder.join(path),
        };
        let sandbox = Sandbox::new().network(self.network);
        let sandbox = self.writable.iter().map(whole).fold(sandbox, Sandbox::writable);
        let sandbox = self.hidden.iter().map(whole).fold(sandbox, Sandbox::hidden);
        let sandbox = self.readable.iter().map(whole).fold(sandbox, Sandbox::readable);
        self.env.iter().fold(sandbox, Sandbox::env)
    }
}
