//! A program that serves many calls over its standard input and output.

use std::{fs::File, io, os::fd::OwnedFd, process::Stdio, time::Duration};

use futures_util::FutureExt;
use tokio::{
    net::unix::pipe,
    process::{Child, ChildStdin, Command},
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Finished, Launch, run::follow, tree::SHELL};
use crate::capture::Capture;

/// How long it has to exit by itself, once its input has closed.
const GRACE: Duration = Duration::from_millis(500);
const LOG_BYTES: usize = 2000;

/// Dropping it ends the program's whole tree.
pub(crate) struct Daemon {
    /// Reaches its end when the watchdog exits, which is when the tree is gone.
    gone: io::PipeReader,
    stop: DropGuard,
    supervisor: JoinHandle<io::Result<Finished<()>>>,
}

impl Daemon {
    /// Starts the program, and returns its output and its input too.
    pub(crate) async fn start(
        mut launch: Launch,
    ) -> io::Result<(Self, pipe::Receiver, ChildStdin)> {
        let (output, stdout) = io::pipe()?;
        let (log, stderr) = io::pipe()?;
        let (gone, watched) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        launch.command().stdout(stdout).stderr(stderr);
        let (tree, input) = launch.start(Some(&OwnedFd::from(watched).into())).await?;
        let stop = CancellationToken::new();
        let overdue = stop.clone().cancelled_owned().then(|()| tokio::time::sleep(GRACE));
        let supervisor = tokio::spawn(follow(tree, log, Capture::new(LOG_BYTES), overdue, |_| ()));
        Ok((Self { gone, stop: stop.drop_guard(), supervisor }, output, input))
    }

    /// A process that keeps `lock` open until it is dropped or, should we die first, until the
    /// tree is gone. The watchdog cannot do that, as it outlives each runtime that makes calls.
    pub(crate) fn keep_open(&self, lock: &File) -> io::Result<Child> {
        Command::new(SHELL)
            .args(["-c", "trap '' HUP INT QUIT TERM; read -r _", "lock-keeper"])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(self.gone.try_clone()?)
            .stdout(lock.try_clone()?)
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
    }

    /// Ends the tree, and returns what the program wrote to standard error.
    pub(crate) async fn end(self) -> io::Result<String> {
        drop(self.stop);
        let Finished { output, cleanup, .. } = self.supervisor.await??;
        cleanup.map(|_| output)
    }
}
