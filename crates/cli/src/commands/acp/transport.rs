//! Lines of JSON on standard input and output.

use std::{
    io::{self, BufRead, Read},
    thread,
};

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use tokio::{io::AsyncWriteExt, sync::mpsc};

use crate::error::{Error, Result};

/// Room for a prompt with several images.
const MAX_LINE_BYTES: usize = 64 << 20;

pub(super) fn standard_streams()
-> Result<Lines<impl Sink<String, Error = io::Error>, impl Stream<Item = io::Result<String>>>> {
    let (sender, mut receiver) = mpsc::channel(1);
    // A read cannot be cancelled, so one on Tokio's threads would keep the process from exiting.
    let reader = thread::Builder::new().spawn(move || {
        while let Some(line) = read_line().transpose() {
            let is_last = line.is_err();
            if sender.blocking_send(line).is_err() || is_last {
                break;
            }
        }
    });
    reader.map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
    let outgoing = sink::unfold(tokio::io::stdout(), |mut stdout, line: String| async move {
        stdout.write_all((line + "\n").as_bytes()).await?;
        stdout.flush().await.map(|()| stdout)
    });
    Ok(Lines::new(Box::pin(outgoing), stream::poll_fn(move |cx| receiver.poll_recv(cx))))
}

/// Absent at the end of the input.
fn read_line() -> io::Result<Option<String>> {
    let mut line = String::new();
    match io::stdin().lock().take(MAX_LINE_BYTES as u64 + 1).read_line(&mut line)? {
        0 => Ok(None),
        1..=MAX_LINE_BYTES => Ok(Some(line.trim_end().to_owned())),
        _ => Err(io::Error::other(format!("a message is over {MAX_LINE_BYTES} bytes"))),
    }
}
