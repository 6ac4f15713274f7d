//! Runs a program to its end and collects what it prints.

use std::{
    fs::File,
    io::{self, Read},
    pin::pin,
    process::ExitStatus,
};

use tokio::{io::AsyncReadExt, net::unix::pipe};

use super::{Launch, tree::Tree};
use crate::capture::Capture;

const CHUNK_BYTES: usize = 64 << 10;
/// The most that a pipe can hold.
const PIPE_BYTES: u64 = 1 << 20;

pub(crate) struct Finished<Stop> {
    /// How the program exited, or why it was stopped first.
    pub(crate) exit: Result<ExitStatus, Stop>,
    pub(crate) output: String,
    /// Whether processes had to be ended.
    pub(crate) cleanup: io::Result<bool>,
}

/// Starts the program and [`follow`]s it.
pub(crate) async fn run<Stop>(
    launch: Launch,
    lock: Option<&File>,
    output: Capture,
    stop: impl Future<Output = Stop>,
    on_output: impl FnMut(&Capture),
) -> io::Result<Finished<Stop>> {
    let (tree, reader) = start(launch, lock).await?;
    follow(tree, reader, output, stop, on_output).await
}

/// Starts the program, with both its outputs on one pipe. After an error it has not run.
pub(crate) async fn start(
    mut launch: Launch,
    lock: Option<&File>,
) -> io::Result<(Tree, io::PipeReader)> {
    let (reader, writer) = io::pipe()?;
    launch.command().stdout(writer.try_clone()?).stderr(writer);
    let (tree, _) = launch.start(lock).await?;
    Ok((tree, reader))
}

/// Reads until the program exits or `stop` completes, then ends its whole tree.
pub(crate) async fn follow<Stop>(
    mut tree: Tree,
    reader: io::PipeReader,
    mut output: Capture,
    stop: impl Future<Output = Stop>,
    mut on_output: impl FnMut(&Capture),
) -> io::Result<Finished<Stop>> {
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut stop = pin!(stop);
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut open = true;
    let exit = loop {
        tokio::select! {
            status = tree.exited() => break Ok(status?),
            reason = &mut stop => break Err(reason),
            read = reader.read(&mut chunk), if open => {
                let length = read?;
                open = length > 0;
                output.push(&chunk[..length]);
                on_output(&output);
            }
        }
    };
    let cleanup = tree.end().await;
    output.push(&buffered(reader)?);
    Ok(Finished { exit, output: output.finish(), cleanup })
}

/// What is in the pipe now. Its end may never come, since a process that escaped can hold it open.
fn buffered(reader: pipe::Receiver) -> io::Result<Vec<u8>> {
    let mut rest = Vec::new();
    match File::from(reader.into_nonblocking_fd()?).take(PIPE_BYTES).read_to_end(&mut rest) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(rest),
    }
}
