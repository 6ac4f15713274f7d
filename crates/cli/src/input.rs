//! Reading what the user hands over, within a limit.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
};

use rustix::fs::{FileType, fstat};

use crate::{
    error::{Error, Result},
    terminal::keyboard,
};

/// All of `source`, which errors call `what`. It reads no further than one byte past `limit`.
pub(crate) fn bytes(what: &str, source: impl Read, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|e| unreadable(what, e))?;
    if bytes.len() > limit {
        return Err(Error::usage(format!("{what} is larger than the limit of {limit} bytes")));
    }
    Ok(bytes)
}

/// UTF-8 text, without a BOM and with Unix line ends.
pub(crate) fn text(what: &str, source: impl Read, limit: usize) -> Result<String> {
    let text = String::from_utf8(bytes(what, source, limit)?)
        .map_err(|_| Error::usage(format!("{what} is not UTF-8 text: save it as UTF-8")))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub(crate) fn file_text(what: &str, path: &Path, limit: usize) -> Result<String> {
    let what = format!("{what} {}", path.display());
    text(&what, File::open(path).map_err(|error| unreadable(&what, error))?, limit)
}

pub(crate) fn file_bytes(what: &str, path: &Path, limit: usize) -> Result<Vec<u8>> {
    let what = format!("{what} {}", path.display());
    bytes(&what, File::open(path).map_err(|error| unreadable(&what, error))?, limit)
}

/// Whether standard input holds data, or is a pipe that may still bring some. It reads nothing.
pub(crate) fn is_piped() -> bool {
    let stdin = io::stdin();
    let is_pipe = fstat(&stdin).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
    // Asked first, so that data which arrives between the two questions is not missed.
    let is_awaited = is_pipe && keyboard::has_input().is_ok_and(|ready| !ready);
    is_awaited || (!stdin.is_terminal() && rustix::io::ioctl_fionread(&stdin).is_ok_and(|n| n > 0))
}

fn unreadable(what: &str, error: io::Error) -> Error {
    Error::usage(format!("cannot read {what}: {error}"))
}
