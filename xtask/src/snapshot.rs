//! Generated files that are committed.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};

/// Brings the file up to date or, with `check`, fails with `stale` if it is not. No content means
/// no file.
pub(crate) fn hold(path: &Path, content: &str, check: bool, stale: &str) -> Result<()> {
    if read(path)?.lines().ne(content.lines()) {
        ensure!(!check, "{stale}");
        let written = if content.is_empty() {
            fs::remove_file(path)
        } else {
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content))
        };
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The content of a file, which is empty if the file has yet to be made.
pub(crate) fn read(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        other => other.with_context(|| format!("cannot read {}", path.display())),
    }
}
