//! Brings one shallow checkout up to date.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::Path,
    time::Duration,
};

use super::Reference;
use crate::{
    Secrets,
    capture::Capture,
    process::{self, Finished, Launch},
};

const TIMEOUT: Duration = Duration::from_mins(10);
const LOCK_POLL: Duration = Duration::from_millis(50);
const LOG_BYTES: usize = 2000;
/// Set inside a git hook, where they would turn our commands on the user's own repository.
const REPOSITORY_VARIABLES: [&str; 5] = [
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_SHALLOW_FILE",
];

pub(super) async fn refresh(
    reference: &Reference,
    folder: &Path,
    secrets: &Secrets,
) -> io::Result<()> {
    let refresh = async {
        let lock = lock(folder).await.map_err(|error| {
            io::Error::other(format!("cannot prepare {}: {error}", folder.display()))
        })?;
        if folder.exists() {
            return Git { folder, lock: &lock, secrets }.update(reference).await;
        }
        // The checkout appears whole or not at all. A draft left by a crash is carried on.
        let draft = folder.with_extension("draft");
        fs::create_dir_all(&draft)?;
        Git { folder: &draft, lock: &lock, secrets }.update(reference).await?;
        fs::rename(draft, folder)
    };
    tokio::time::timeout(TIMEOUT, refresh).await.map_err(|_| {
        io::Error::other(format!("git did not finish within {} s", TIMEOUT.as_secs()))
    })?
}

/// Waits until no other process is refreshing `folder`.
async fn lock(folder: &Path) -> io::Result<File> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    let lock = File::create(folder.with_extension("lock"))?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

struct Git<'a> {
    folder: &'a Path,
    lock: &'a File,
    secrets: &'a Secrets,
}

impl Git<'_> {
    async fn update(&self, reference: &Reference) -> io::Result<()> {
        self.clear_stale_locks()?;
        let branch = reference.branch.as_ref();
        let head = branch.map_or("HEAD".into(), |branch| format!("refs/heads/{branch}"));
        self.run("init", &[]).await?;
        self.run("fetch", &["--depth=1", "--no-tags", "--", &reference.remote, &head]).await?;
        self.run("checkout", &["--force", "--detach", "FETCH_HEAD"]).await
    }

    /// Our own lock outlasts every git that we start, so any of these is from one that was killed.
    fn clear_stale_locks(&self) -> io::Result<()> {
        for name in ["config.lock", "HEAD.lock", "index.lock", "shallow.lock"] {
            match fs::remove_file(self.folder.join(".git").join(name)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    async fn run(&self, verb: &str, arguments: &[&str]) -> io::Result<()> {
        let mut launch = Launch::new("git", self.secrets);
        let command = launch.command().current_dir(self.folder).env("GIT_TERMINAL_PROMPT", "0");
        command.args(["--git-dir=.git", "--work-tree=."]);
        // No hooks, and no housekeeping in the background, where it would be ended half-way.
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false"]);
        command.args([verb, "--quiet"]).args(arguments);
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        let never = std::future::pending::<std::convert::Infallible>();
        let Finished { exit: Ok(status), output, cleanup } =
            process::run(launch, Some(self.lock), Capture::new(LOG_BYTES), never, |_| ()).await?;
        cleanup?;
        if !status.success() {
            return Err(io::Error::other(format!("git {verb} failed: {}", output.trim())));
        }
        Ok(())
    }
}
