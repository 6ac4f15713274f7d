//! The terminal with its own line editing turned off.

use std::{
    io::{self, Write},
    os::fd::AsFd,
};

use rustix::{
    io::Errno,
    termios::{self, OptionalActions, Termios},
};
use tokio::net::unix::pipe;

use crate::terminal::keyboard;

/// While this is on, the terminal marks where a paste begins and ends.
const BRACKETED_PASTE_ON: &str = "\x1b[?2004h";
const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";
const READ_BYTES: usize = 4096;

/// Dropping it puts the terminal back as it was.
pub(super) struct RawTerminal {
    /// Only tells when standard input is readable. That stays blocking, because the shell and
    /// standard output share the setting.
    input: pipe::Receiver,
    original: Termios,
}

impl RawTerminal {
    pub(super) fn open() -> io::Result<Self> {
        let input =
            pipe::Receiver::from_owned_fd_unchecked(io::stdin().as_fd().try_clone_to_owned()?)?;
        let original = termios::tcgetattr(&input)?;
        let mut raw = original.clone();
        raw.make_raw();
        // A line feed must still go back to the first column.
        raw.output_modes = original.output_modes;
        termios::tcsetattr(&input, OptionalActions::Now, &raw)?;
        let terminal = Self { input, original };
        terminal.write(BRACKETED_PASTE_ON)?;
        Ok(terminal)
    }

    /// The next bytes, or none if the terminal has gone. Dropping this future loses nothing.
    pub(super) async fn read(&self) -> io::Result<Vec<u8>> {
        while !keyboard::has_input()? {
            self.input.readable().await?;
            // Resets the readiness, which may be left from an earlier read.
            self.input.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        }
        let mut bytes = [0; READ_BYTES];
        match rustix::io::retry_on_intr(|| rustix::io::read(&self.input, &mut bytes)) {
            Err(Errno::IO) => Ok(Vec::new()),
            length => Ok(bytes[..length?].to_vec()),
        }
    }

    pub(super) fn write(&self, text: &str) -> io::Result<()> {
        let mut output = io::stdout().lock();
        output.write_all(text.as_bytes()).and_then(|()| output.flush())
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let restored = termios::tcsetattr(&self.input, OptionalActions::Now, &self.original);
        if let Err(error) = self.write(BRACKETED_PASTE_OFF).and(restored.map_err(Into::into)) {
            tracing::debug!(%error, "cannot restore the terminal");
        }
    }
}

/// The terminal's columns and rows. Each is 0 if it is not known.
pub(super) fn size() -> (usize, usize) {
    termios::tcgetwinsize(io::stdout()).map_or((0, 0), |it| (it.ws_col.into(), it.ws_row.into()))
}
