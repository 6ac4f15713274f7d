//! Paths that a model spells otherwise than the file system does.

use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::lookalike::fold;

/// How many names of one folder are compared.
const MAX_NAMES: usize = 100_000;

/// `path` with a leading `~` replaced by the user's home folder.
pub(super) fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Whether `path` below `root` would make a folder of what only a shell expands.
pub(super) fn has_shell_shorthand(root: &Path, path: &Path) -> bool {
    path.ancestors().any(|ancestor| {
        let name = ancestor.file_name().unwrap_or_default().to_string_lossy();
        let is_first_folder = ancestor != path && ancestor.parent() == Some(Path::new(""));
        let is_shorthand = matches!(&*name, "~" | "$HOME" | "${HOME}" | "$PWD" | "${PWD}")
            || name.starts_with("~\\")
            || (is_first_folder && name.starts_with('~'));
        is_shorthand && !root.join(ancestor).exists()
    })
}

/// `path` in the Unicode form that its names have on disk: `é` is one character or two.
pub(super) fn as_stored(path: &Path) -> PathBuf {
    if path.as_os_str().is_ascii() {
        return path.to_owned();
    }
    respell(path, |name| name.nfc().collect())
}

/// An existing path that differs from the missing `path` only in case, quotes, dashes or spaces.
pub(super) fn similar(path: &Path) -> Option<PathBuf> {
    let found = respell(path, |name| fold(name).to_lowercase());
    (found != path && found.exists()).then_some(found)
}

/// Replaces each missing name by the only one in its folder that has the same `key`.
fn respell(path: &Path, key: impl Fn(&str) -> String) -> PathBuf {
    path.iter().fold(PathBuf::new(), |folder, name| {
        let written = folder.join(name);
        if written.symlink_metadata().is_ok() {
            return written;
        }
        let wanted = key(&name.to_string_lossy());
        let entries = folder.read_dir().into_iter().flatten().take(MAX_NAMES).flatten();
        let mut same =
            entries.filter(|entry| entry.file_name().to_str().is_some_and(|it| key(it) == wanted));
        match (same.next(), same.next()) {
            (Some(only), None) => only.path(),
            _ => written,
        }
    })
}
