//! The real binary in a home of its own, and a scripted model for it to talk to.

mod model;
mod served;
mod terminal;

use std::{
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

pub(crate) use model::{Model, Received, Reply};
pub(crate) use rustix::process::Signal;
use serde_json::Value;
pub(crate) use served::Served;
use tempfile::TempDir;
pub(crate) use terminal::Terminal;

/// Only a test that is failing waits this long.
const TIME_LIMIT: Duration = Duration::from_secs(90);

/// A home folder with a working directory, `work`, inside.
pub(crate) struct Home {
    root: TempDir,
}

impl Home {
    pub(crate) fn new() -> Self {
        let home = Self { root: TempDir::new().unwrap() };
        fs::create_dir(home.path("work")).unwrap();
        home
    }

    /// A path under the home folder.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(relative)
    }

    /// The default database.
    pub(crate) fn database(&self) -> PathBuf {
        self.path(".local/share/abide/abide.db")
    }

    /// Writes a file, given relative to the working directory.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path("work").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// A file of the working directory. One that does not exist is empty.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path("work").join(name)).unwrap_or_default()
    }

    /// Writes the user's configuration.
    pub(crate) fn configure(&self, toml: impl AsRef<[u8]>) {
        self.write("../.config/abide/config.toml", toml);
    }

    /// The binary with no input, and nothing of this process's environment but `PATH`.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_abide"));
        command.args(args).current_dir(self.path("work")).env_clear();
        command
            .env("HOME", self.path(""))
            .env("USER", "ada")
            .env("PATH", std::env::var("PATH").unwrap());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `abide run` in the session `s1`, against `model`.
    pub(crate) fn prompt_command(&self, model: &Model, args: &[&str]) -> Command {
        let mut command = self.command(&["run", "--session", "s1", "--model", "openai-chat/m"]);
        command.args(["--base-url", &model.url]).args(args);
        command
    }

    /// Runs the binary to its end.
    pub(crate) fn abide(&self, args: &[&str]) -> Finished {
        Running::start(&mut self.command(args)).finish()
    }

    /// Runs [`prompt_command`](Self::prompt_command) to its end.
    pub(crate) fn prompt(&self, model: &Model, args: &[&str]) -> Finished {
        Running::start(&mut self.prompt_command(model, args)).finish()
    }

    /// The events of a session, as `abide log` prints them.
    pub(crate) fn events(&self, session: &str) -> Vec<Value> {
        let log = self.abide(&["log", session, "--json"]).ok();
        log.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// How many events of a type, such as `step.started`, the session has.
    pub(crate) fn count(&self, session: &str, name: &str) -> usize {
        let kind = format!("session.next.{name}.1");
        self.events(session).iter().filter(|event| event["type"] == *kind).count()
    }
}

/// A process that is killed if the test ends first.
pub(crate) struct Running {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (stdout, stderr) = (Capture::of(child.stdout.take()), Capture::of(child.stderr.take()));
        Self { child, stdout, stderr }
    }

    /// As [`start`](Self::start), with `input` on standard input.
    pub(crate) fn feed(command: &mut Command, input: impl Into<Vec<u8>>) -> Self {
        let mut running = Self::start(command.stdin(Stdio::piped()));
        let (mut stdin, input) = (running.child.stdin.take().unwrap(), input.into());
        // The process may refuse the input before it has read all of it.
        thread::spawn(move || stdin.write_all(&input).ok());
        running
    }

    /// What it has printed so far.
    pub(crate) fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub(crate) fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Finished {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        let code = self.child.wait().unwrap().code();
        Finished { code, stdout: self.stdout.all(), stderr: self.stderr.all() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

/// What a stream has given so far.
pub(crate) struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    pub(crate) fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = stream.map(|mut stream| {
            thread::spawn(move || {
                let mut chunk = [0; 4096];
                while let Ok(length @ 1..) = stream.read(&mut chunk) {
                    sink.lock().unwrap().extend(&chunk[..length]);
                }
            })
        });
        Self { bytes, reader }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    fn all(&mut self) -> String {
        if let Some(reader) = self.reader.take() {
            reader.join().unwrap();
        }
        self.text()
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    /// Absent if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0, &[])
    }

    /// Asserts the exit code, and that standard error has each of `words`.
    #[track_caller]
    pub(crate) fn exits(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in {self:#?}");
        }
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// The second half waits until the first is dropped. It is for [`Reply::and_wait`].
pub(crate) fn gate() -> (impl Sized, impl FnOnce() + Send) {
    let (hold, held) = mpsc::channel::<()>();
    (hold, move || while held.recv().is_ok() {})
}

/// Waits for something that another process does.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIME_LIMIT, "it never happened that {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
