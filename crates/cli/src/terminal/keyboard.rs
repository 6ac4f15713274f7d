//! What a person types at the terminal.

use std::{io, time::Duration};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    termios::{QueueSelector, tcflush},
};

use crate::error::{Error, Result};

const KEYBOARD_POLL: Duration = Duration::from_millis(30);

pub(crate) fn discard_typed() -> Result<()> {
    tcflush(io::stdin(), QueueSelector::IFlush).map_err(|error| unreadable(error.into()))
}

/// Whether a read of standard input would return at once.
pub(crate) fn has_input() -> io::Result<bool> {
    let stdin = io::stdin();
    let ready = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default()));
    Ok(rustix::io::retry_on_intr(ready)? > 0)
}

/// A typed line, or `None` at the end of input. Dropping this future takes no line.
pub(crate) async fn read_line() -> Result<Option<String>> {
    let read = async {
        // A terminal is readable once it has a whole line, so the read does not block.
        while !has_input()? {
            tokio::time::sleep(KEYBOARD_POLL).await;
        }
        io::stdin().lines().next().transpose()
    };
    read.await.map_err(unreadable)
}

fn unreadable(error: io::Error) -> Error {
    Error::failed(format!("cannot read the terminal: {error}"))
}
