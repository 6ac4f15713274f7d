//! A session in a temporary folder, without a runtime.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use abide_domain::ports::{Blobs, CallHost, Context, Presence, StoreError, Tool, ToolError};
use abide_schema::{Blob, BlobId, Profile, Question, ToolOutput};
use async_trait::async_trait;
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(crate) struct Host {
    pub(crate) cancel: CancellationToken,
    pub(crate) progress: watch::Sender<String>,
    pub(crate) blobs: Mutex<BTreeMap<BlobId, Blob>>,
    pub(crate) presence: Presence,
    /// The subjects for which the rules are stricter than for the call's own.
    pub(crate) guarded: Mutex<Vec<&'static str>>,
}

#[async_trait]
impl CallHost for Host {
    async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    fn progress(&self, text: String) {
        self.progress.send_replace(text);
    }

    fn blobs(&self) -> &dyn Blobs {
        self
    }

    fn allows(&self, subject: &str) -> bool {
        !self.guarded.lock().unwrap().contains(&subject)
    }

    fn presence(&self) -> &Presence {
        &self.presence
    }
}

#[async_trait]
impl Blobs for Host {
    async fn put(&self, blob: Blob) -> Result<(), StoreError> {
        self.blobs.lock().unwrap().insert(blob.id().clone(), blob);
        Ok(())
    }

    async fn get(&self, id: &BlobId) -> Result<Option<Blob>, StoreError> {
        Ok(self.blobs.lock().unwrap().get(id).cloned())
    }
}

pub(crate) struct Session {
    pub(crate) host: Arc<Host>,
    pub(crate) profile: Profile,
    pub(crate) answers: Vec<(Question, String)>,
    /// The reason for which a person has approved the next calls.
    pub(crate) approved: Option<String>,
    _folder: Option<TempDir>,
}

impl Session {
    /// Its directory has a parent of its own, for files that are outside it.
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let directory = folder.path().canonicalize().unwrap().join("work");
        fs::create_dir(&directory).unwrap();
        Self { _folder: Some(folder), ..Self::at(directory, Host::default()) }
    }

    pub(crate) fn at(directory: PathBuf, host: Host) -> Self {
        let mut profile = Profile::new("s1".parse().unwrap(), "test");
        profile.setup.directory = Some(directory);
        Self { host: Arc::new(host), profile, answers: Vec::new(), approved: None, _folder: None }
    }

    pub(crate) fn directory(&self) -> &Path {
        self.profile.setup.directory.as_deref().unwrap()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory().join(name)
    }

    pub(crate) fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn fifo(&self, name: &str) {
        let made = std::process::Command::new("mkfifo").arg(self.path(name)).status();
        assert!(made.unwrap().success());
    }

    pub(crate) async fn call(
        &self,
        tool: &dyn Tool,
        input: Value,
    ) -> Result<ToolOutput, ToolError> {
        let profile = Arc::new(self.profile.clone());
        let context = Context::new(profile, "key-1".into(), self.host.clone())
            .with_answers(self.answers.clone())
            .with_approval(self.approved.clone());
        tool.call(context, input).await
    }

    pub(crate) async fn text(&self, tool: &dyn Tool, input: Value) -> String {
        self.call(tool, input).await.unwrap().text
    }

    /// Asserts that the call fails, and that the model reads `expected` in the error.
    pub(crate) async fn refuses(&self, tool: &dyn Tool, input: Value, expected: &str) {
        match self.call(tool, input).await {
            Err(
                ToolError::Failed(text)
                | ToolError::InvalidInput(text)
                | ToolError::UnknownOutcome(text),
            ) => {
                assert!(text.contains(expected), "{expected:?} is not in {text:?}");
            }
            other => panic!("expected an error with {expected:?}, got {other:?}"),
        }
    }

    pub(crate) async fn progress_reaches(&self, text: &str) {
        self.host.progress.subscribe().wait_for(|progress| progress == text).await.unwrap();
    }
}

/// Waits for something that another process brings about and that nothing announces.
pub(crate) async fn until(mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the condition never held");
}

/// Whether the process exists and is no zombie.
pub(crate) fn is_running(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z ") && !stat.contains(") X "))
}

/// This test binary again, running only the ignored test `name`, in `directory`.
pub(crate) fn subprocess(name: &str, directory: &Path) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", name]).current_dir(directory).env(SUBPROCESS, "1");
    command.stdout(std::process::Stdio::null()).kill_on_drop(true);
    command
}

pub(crate) const SUBPROCESS: &str = "ABIDE_TEST_SUBPROCESS";

/// The directory that [`subprocess`] gave this process, if that is how it started.
pub(crate) fn subprocess_directory() -> Option<PathBuf> {
    std::env::var_os(SUBPROCESS).map(|_| std::env::current_dir().unwrap())
}
