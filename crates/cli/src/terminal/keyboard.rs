//! Lines that a person types at the terminal, outside a chat.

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

/// A typed line, or `None` at the end of input. Dropping this future takes no line.
pub(crate) async fn read_line() -> Result<Option<String>> {
    let read = async {
        let stdin = io::stdin();
        // A terminal is readable once it has a whole line, so the read does not block.
        while poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&Timespec::default()))? == 0 {
            tokio::time::sleep(KEYBOARD_POLL).await;
        }
        stdin.lines().next().transpose()
    };
    read.await.map_err(unreadable)
}

fn unreadable(error: io::Error) -> Error {
    Error::failed(format!("cannot read the terminal: {error}"))
}
