//! The program that has started a private server, and the proof that such a program has died.
//!
//! The program opens a file and passes it as the server's standard input, and the server locks it.
//! A lock belongs to the open file, which the two share, so it lasts until both have ended. A file
//! that can be locked therefore proves that its program is dead, however that came about. Its name
//! is the name under which that program claimed calls.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Duration,
};

use abide_runner::Runtime;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, getppid},
};

use crate::error::{Error, Result};

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct Parent {
    pid: Option<Pid>,
    lock: PathBuf,
}

impl Parent {
    /// Locks standard input, which must be the file `lock`.
    pub(super) fn adopt(lock: &Path) -> Result<Self> {
        let pid = getppid();
        let unusable = |error| {
            Error::usage(format!("--private needs {} as standard input: {error}", lock.display()))
        };
        let file = File::from(io::stdin().as_fd().try_clone_to_owned().map_err(unusable)?);
        if !file.metadata().map_err(unusable)?.is_file() {
            return Err(unusable(io::Error::other("it is not a file")));
        }
        file.lock().map_err(unusable)?;
        Ok(Self { pid, lock: std::path::absolute(lock).map_err(unusable)? })
    }

    /// Completes once the program has died. Until then it ends the claims of dead programs.
    pub(super) async fn watch(&self, runtime: &Runtime) {
        let died = async {
            // An orphan gets another parent. The program may have died before its id was read, and
            // then nobody reads standard output.
            while getppid() == self.pid && has_reader(io::stdout()) {
                tokio::time::sleep(INTERVAL).await;
            }
        };
        let clean_up = async {
            let mut has_warned = false;
            loop {
                if let Err(error) = self.end_claims_of_dead_workers(runtime).await
                    && !std::mem::replace(&mut has_warned, true)
                {
                    tracing::warn!(%error, "the claims of a dead worker may last until their leases end");
                }
                tokio::time::sleep(INTERVAL).await;
            }
        };
        tokio::select! {
            () = died => {}
            () = clean_up => {}
        }
    }

    /// It tries every lock file, and returns the first error.
    async fn end_claims_of_dead_workers(&self, runtime: &Runtime) -> Result<()> {
        let Some(folder) = self.lock.parent() else { return Ok(()) };
        let mut result = Ok(());
        for entry in fs::read_dir(folder).map_err(Error::failed)? {
            let path = entry.map_err(Error::failed)?.path();
            result = result.and(end_claims_if_dead(runtime, &path).await);
        }
        result
    }
}

async fn end_claims_if_dead(runtime: &Runtime, path: &Path) -> Result<()> {
    let is_lock = path.extension().is_some_and(|extension| extension == "lock");
    if let Some(worker) = path.file_stem().and_then(|stem| stem.to_str())
        && is_lock
        && let Some(_held) = or_gone(lock_if_free(path))?
    {
        runtime.end_claims_of(worker).await?;
        or_gone(remove_if_old(path))?;
    }
    Ok(())
}

/// Another server may have removed the file since it was listed.
fn or_gone<T: Default>(result: io::Result<T>) -> Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other.map_err(Error::failed),
    }
}

fn has_reader(pipe: impl AsFd) -> bool {
    let mut pipe = [PollFd::new(&pipe, PollFlags::OUT)];
    let polled = poll(&mut pipe, Some(&Timespec::default()));
    polled.is_err() || !pipe[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

fn lock_if_free(path: &Path) -> io::Result<Option<File>> {
    let file = File::open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// A new file may be that of a program whose server has yet to lock it.
fn remove_if_old(path: &Path) -> io::Result<()> {
    const START_TIME: Duration = Duration::from_secs(10);
    let age = fs::metadata(path)?.modified()?.elapsed();
    if age.is_ok_and(|age| age > START_TIME) { fs::remove_file(path) } else { Ok(()) }
}
