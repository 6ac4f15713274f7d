//! A process and all that it starts, under a watchdog.
//!
//! Only another process can clean up after `kill -9`. The watchdog waits on a pipe from this one,
//! so an explicit end, a dropped future and our own death all look the same to it.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, ChildStdin, Command},
    runtime::Handle,
    sync::Semaphore,
};
use uuid::Uuid;

use super::{Secrets, descendants::Descendants};
use crate::sandbox::Confinement;

pub(super) const SHELL: &str = "/bin/sh";
const WATCHDOG: &str = include_str!("watchdog.sh");
/// The watchdog's exit code when it found processes to end.
const ENDED_SOME: i32 = 3;
/// How long [`Tree::end`] waits for a process that no signal of ours can end.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Watchdogs search in turns, so that they do not slow each other past the time limit.
static SEARCHES: Semaphore = Semaphore::const_new(8);

/// A program that is about to start.
///
/// It starts behind a gate, a shell that waits for one line of input. The line is sent once the
/// watchdog runs, so that there is no moment at which a crash leaves the program unwatched.
pub(crate) struct Launch {
    command: Command,
    confinement: Option<Arc<Confinement>>,
}

impl Launch {
    /// `program`, with nothing on its standard input.
    pub(crate) fn new(program: impl AsRef<OsStr>, secrets: &Secrets) -> Self {
        Self::behind(r#"read -r _ && exec "$@" </dev/null"#, program.as_ref(), secrets)
    }

    /// `program`, with a pipe on its standard input.
    pub(crate) fn with_input(program: impl AsRef<OsStr>, secrets: &Secrets) -> Self {
        Self::behind(r#"read -r _ && exec "$@""#, program.as_ref(), secrets)
    }

    fn behind(gate: &str, program: &OsStr, secrets: &Secrets) -> Self {
        let mut command = Command::new(SHELL);
        command.args(["-c", gate, "abide"]).arg(program).stdin(Stdio::piped());
        for name in &secrets.0 {
            command.env_remove(name);
        }
        Self { command, confinement: None }
    }

    /// Where the arguments, directory, environment and outputs are set.
    pub(crate) fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    /// Confines the program and all that it starts, but not its watchdog.
    pub(crate) fn confine(&mut self, confinement: Arc<Confinement>) {
        self.confinement = Some(confinement);
    }

    /// Starts the program. `lock` stays open until the whole tree is gone, whatever happens to us.
    pub(crate) async fn start(mut self, lock: Option<&File>) -> io::Result<(Tree, ChildStdin)> {
        let mark = format!("ABIDE_TREE_{}", Uuid::new_v4().simple());
        self.command.env(&mark, "1");
        // A session of its own also takes away the terminal, so a password prompt fails at once.
        let spawn =
            || Ok(CommandWrap::from(self.command).wrap(ProcessSession).spawn()?.into_inner());
        let mut leader = match &self.confinement {
            None => spawn()?,
            Some(confinement) => {
                let executor = Handle::current();
                confinement.run(|| {
                    let _entered = executor.enter();
                    spawn()
                })?
            }
        };
        let (Some(id), Some(mut input)) = (leader.id(), leader.stdin().take()) else {
            return Err(io::Error::other("the process ended before it could be watched"));
        };
        // Its command line avoids our name, so that killing us by name spares it.
        let watchdog = Command::new(SHELL)
            .args(["-c", WATCHDOG, "watchdog", &id.to_string(), &mark])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(lock.map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::null())
            .spawn()?;
        let descendants = Descendants::of(id);
        input.write_all(b"\n").await?;
        Ok((Tree { leader, watchdog, descendants }, input))
    }
}

/// A running program and its descendants. Dropping it ends them all.
#[derive(Debug)]
pub(crate) struct Tree {
    leader: Box<dyn ChildWrapper>,
    watchdog: Child,
    descendants: Descendants,
}

impl Tree {
    /// Waits for the program itself, not for its descendants.
    pub(crate) async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    /// Ends every process, waits until they are gone, and says whether any was still running.
    pub(crate) async fn end(mut self) -> io::Result<bool> {
        if self.descendants.are_gone() {
            self.watchdog.kill().await?;
            return Ok(false);
        }
        let _turn = SEARCHES.acquire().await.map_err(io::Error::other)?;
        drop(self.watchdog.stdin.take());
        let gone = async { tokio::try_join!(self.watchdog.wait(), self.leader.wait()) };
        let (verdict, _) = tokio::time::timeout(TIME_LIMIT, gone)
            .await
            .map_err(|_| io::Error::other("some of its processes may still be running"))??;
        match verdict.code() {
            Some(0) => Ok(false),
            Some(ENDED_SOME) => Ok(true),
            _ => Err(io::Error::other(format!("its watchdog ended early, with {verdict}"))),
        }
    }
}
