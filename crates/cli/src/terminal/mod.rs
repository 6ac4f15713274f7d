//! The terminal. Only [`Safe`] text and JSON get out, and styles only where they are wanted.

pub(crate) mod hint;
pub(crate) mod keyboard;
mod logger;
mod safe;

use std::{
    io::{self, Write},
    sync::{Mutex, MutexGuard, PoisonError},
};

pub(crate) use logger::install_logger;
pub(crate) use safe::Safe;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::error::{Error, Result};

pub(crate) mod style {
    use anstyle::{AnsiColor, Style};

    pub(crate) const STRONG: Style = Style::new().bold();
    pub(crate) const FAINT: Style = Style::new().dimmed();
    pub(crate) const CALL: Style = AnsiColor::Cyan.on_default();
    pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
    pub(crate) const NOTICE: Style = AnsiColor::Yellow.on_default();
    pub(crate) const BAD: Style = AnsiColor::Red.on_default();
}

/// Where notes go while a line editor has the terminal.
static DIVERSION: Mutex<Option<mpsc::Sender<Safe>>> = Mutex::new(None);

/// Writes a line to standard output.
pub(crate) fn print(line: impl Into<Safe>) -> Result<()> {
    write(&line.into().plain('\n'))
}

/// Writes to standard output, at once.
pub(crate) fn write(text: &Safe) -> Result<()> {
    send(anstream::stdout().lock(), text.as_str())
}

/// Writes to standard output with nothing escaped. The caller has seen that it is no terminal.
pub(crate) fn write_exact(text: &str) -> Result<()> {
    send(io::stdout().lock(), text)
}

/// Writes one line of JSON to standard output.
pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    json_text(&serde_json::to_string(value).map_err(Error::failed)?)
}

/// As [`json`], for what is compact JSON already.
pub(crate) fn json_text(json: &str) -> Result<()> {
    let mut line = String::with_capacity(json.len() + 1);
    // JSON allows some controls in a string, and a terminal would obey them.
    for c in json.chars() {
        if safe::is_active(c) { line += &format!("\\u{:04x}", u32::from(c)) } else { line.push(c) }
    }
    send(io::stdout().lock(), &(line + "\n"))
}

/// Writes a line to standard error.
pub(crate) fn note(line: impl Into<Safe>) {
    let line = line.into();
    let diverted = diversion().as_ref().is_some_and(|to| to.try_send(line.clone()).is_ok());
    if !diverted {
        ask(&line.plain('\n'));
    }
}

/// Writes to standard error, and leaves the cursor after it.
pub(crate) fn ask(text: &Safe) {
    // If this fails, there is nowhere left to say so.
    send(anstream::stderr().lock(), text.as_str()).ok();
}

/// Sends notes to the receiver, for as long as it lives.
pub(crate) fn divert_notes() -> mpsc::Receiver<Safe> {
    let (sender, receiver) = mpsc::channel(256);
    *diversion() = Some(sender);
    receiver
}

fn diversion() -> MutexGuard<'static, Option<mpsc::Sender<Safe>>> {
    DIVERSION.lock().unwrap_or_else(PoisonError::into_inner)
}

fn send(mut stream: impl Write, text: &str) -> Result<()> {
    stream.write_all(text.as_bytes()).and_then(|()| stream.flush()).map_err(write_error)
}

fn write_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Error::ClosedPipe,
        _ => Error::failed(format!("cannot write the output: {error}")),
    }
}
