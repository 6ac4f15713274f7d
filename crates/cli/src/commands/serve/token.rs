//! The server's token: `ABIDE_TOKEN`, or else one that is generated once and kept private.

use std::{
    env, fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use abide_server::Token;
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::{
    error::{Error, Result},
    folders, input,
};

const VARIABLE: &str = "ABIDE_TOKEN";
const MAX_BYTES: usize = 4096;

/// The token, and where a user can find it.
pub(super) fn load() -> Result<(Token, String)> {
    let (text, source) = match env::var_os(VARIABLE) {
        Some(text) => (text.to_string_lossy().into_owned(), VARIABLE.to_owned()),
        None => from_file()?,
    };
    let token = text.trim().parse().map_err(|cause| {
        Error::usage(format!("{source} is not valid: {cause}; change it, or remove it"))
    })?;
    Ok((token, source))
}

fn from_file() -> Result<(String, String)> {
    let folder = folders::data()?;
    folders::create_private(&folder, "XDG_DATA_HOME")?;
    let path = folder.join("token");
    let name = path.display().to_string();
    let unusable =
        |error| Error::usage(format!("cannot use {name} ({error}): fix that, or set {VARIABLE}"));
    if !path.exists() {
        generate(&folder, &path).map_err(unusable)?;
    }
    if fs::metadata(&path).map_err(unusable)?.permissions().mode() & 0o077 != 0 {
        return Err(Error::usage(format!(
            "other users can open {name}: delete it to get a new token, or `chmod 600` it"
        )));
    }
    Ok((input::file_text("the token", &path, MAX_BYTES)?, name))
}

/// The file appears whole and private. Of two servers that start at once, the first one's stays.
fn generate(folder: &Path, path: &Path) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
