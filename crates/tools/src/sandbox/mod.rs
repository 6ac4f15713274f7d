//! Confines shell commands, with Landlock for files and seccomp for sockets.
//!
//! Both bind one thread and all that it starts. So a short-lived thread confines itself and starts
//! the command, which needs neither `unsafe` code nor a helper program.

#[cfg(target_os = "linux")]
mod kernel;
mod paths;
#[cfg(target_os = "linux")]
mod syscalls;

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use abide_domain::pattern_matches;

#[cfg(target_os = "linux")]
pub(crate) use self::kernel::Confinement;
use self::paths::Grants;

/// Where programs keep credentials, under the home folder.
const CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".pgpass",
    ".postgresql",
    ".my.cnf",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".gem/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".vault-token",
    ".terraform.d",
    ".password-store",
    ".pki",
    ".mozilla",
    ".bash_history",
    ".zsh_history",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".cache/huggingface/token",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".config/op",
    ".config/rclone",
    ".config/chromium",
    ".config/google-chrome",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
];
const SYSTEM_CREDENTIALS: &[&str] =
    &["/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets", "/run/credentials"];

/// The variables that tell programs who the user is and where their tools are.
const VARIABLES: &[&str] = &[
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "LC_*",
    "TZ",
    "CI",
    "NO_COLOR",
    "*PATH",
    "*_HOME",
    "*_ROOT",
    "*_DIR",
    "*FLAGS",
    "CC",
    "CXX",
    "RUSTUP_TOOLCHAIN",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYENV_VERSION",
    "NODE_ENV",
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
];
const NETWORK_VARIABLES: &[&str] =
    &["*_PROXY", "*_proxy", "SSL_CERT_FILE", "*_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];

/// What a shell command may do, on Linux 5.19 or later.
///
/// A command can change only what is in the session's directory, in a temporary folder of its own,
/// and in the [`writable`](Self::writable) paths. It can read all else but the
/// [`hidden`](Self::hidden) paths. It can open no socket, and gets only those environment variables
/// that locate its tools.
///
/// ```
/// use abide_tools::{Builtins, Sandbox};
///
/// let sandbox = Sandbox::new().hidden_database("/srv/agent/agents.db").writable("/srv/cache");
/// let tools = Builtins::new().sandbox(sandbox).tools();
/// assert!(!tools[0].spec().needs_approval);
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Sandbox {
    has_network: bool,
    writable: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    variables: Vec<String>,
    newest_abi: u8,
}

/// Why a sandbox cannot confine a command.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SandboxError {
    /// The system has no Landlock, or one that is too old.
    #[error("this system lacks Landlock ABI 2, which came with Linux 5.19, or has it turned off")]
    Unsupported,
    /// Landlock only grants, so it cannot keep a part of a writable folder back.
    #[error("{} must stay hidden, and it overlaps {}, which commands may change", hidden.display(), writable.display())]
    #[non_exhaustive]
    Overlap {
        /// The hidden path.
        hidden: PathBuf,
        /// The session's directory, or a writable path.
        writable: PathBuf,
    },
    /// The kernel has refused the policy, or a path could not be looked at.
    #[error("it could not be set up: {0}")]
    Failed(#[from] io::Error),
}

impl Default for Sandbox {
    fn default() -> Self {
        let home = env::home_dir();
        let own = home.iter().flat_map(|home| CREDENTIALS.iter().map(move |it| home.join(it)));
        Self {
            has_network: false,
            writable: Vec::new(),
            hidden: own.chain(SYSTEM_CREDENTIALS.iter().map(Into::into)).collect(),
            readable: Vec::new(),
            variables: Vec::new(),
            newest_abi: u8::MAX,
        }
    }
}

impl Sandbox {
    /// A sandbox with no network, which hides the usual places of credentials. Hide your database too.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether commands may use IP networks, loopback included. Unix sockets stay closed.
    pub fn network(self, allowed: bool) -> Self {
        Self { has_network: allowed, ..self }
    }

    /// Lets commands change this file, or all that is in this folder. A missing path is made a folder.
    pub fn writable(mut self, path: impl Into<PathBuf>) -> Self {
        self.writable.push(path.into());
        self
    }

    /// Keeps commands from reading this file, or the files in this folder. It need not exist.
    pub fn hidden(mut self, path: impl Into<PathBuf>) -> Self {
        self.hidden.push(path.into());
        self
    }

    /// Hides a SQLite database, with the files that lie beside it.
    pub fn hidden_database(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let real = crate::files::follow_links(&path);
        let beside = ["-wal", "-shm", "-journal", "-owners"].map(|suffix| {
            let mut name = real.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        });
        beside.into_iter().fold(self.hidden(path), Self::hidden)
    }

    /// Lets commands read this path, although it is inside a hidden folder.
    pub fn readable(mut self, path: impl Into<PathBuf>) -> Self {
        self.readable.push(path.into());
        self
    }

    /// Passes on the environment variables whose names match `pattern`, in which `*` stands for any
    /// text. [`Secrets`](crate::Secrets) are never passed on.
    pub fn env(mut self, pattern: impl Into<String>) -> Self {
        self.variables.push(pattern.into());
        self
    }

    /// Uses no more of Landlock than this ABI has, to test what an older kernel does.
    #[doc(hidden)]
    pub fn newest_abi(self, abi: u8) -> Self {
        Self { newest_abi: abi, ..self }
    }

    /// Finds, without running anything, what would keep it from confining commands in `directory`.
    pub fn check(&self, directory: &Path) -> Result<(), SandboxError> {
        self.prepare(&[directory]).map(drop)
    }

    /// The confinement of one command, which may also change `own_folders`. It blocks.
    pub(crate) fn prepare(&self, own_folders: &[&Path]) -> Result<Confinement, SandboxError> {
        let writable = own_folders.iter().copied().chain(self.writable.iter().map(AsRef::as_ref));
        let grants = Grants::new(writable, &self.hidden, &self.readable)?;
        Confinement::new(&grants, self.has_network, self.newest_abi)
    }

    /// The names of this process's variables that a command does not get.
    pub(crate) fn withheld_variables(&self) -> impl Iterator<Item = OsString> {
        let for_network = NETWORK_VARIABLES.iter().filter(|_| self.has_network);
        let usual = VARIABLES.iter().chain(for_network).copied();
        let patterns = Vec::from_iter(usual.chain(self.variables.iter().map(String::as_str)));
        let is_passed = move |name: &str| patterns.iter().any(|it| pattern_matches(it, name));
        env::vars_os()
            .map(|(name, _)| name)
            .filter(move |name| !name.to_str().is_some_and(&is_passed))
    }

    /// What the model is told of the limits.
    pub(crate) fn describe(&self) -> String {
        let more = String::from_iter(self.writable.iter().map(|it| format!(", {}", it.display())));
        let network =
            if self.has_network { "Unix sockets" } else { "the network, localhost included" };
        format!(
            "It can write only in the session's directory{more} and $TMPDIR, which is removed when it \
             ends. It cannot read credentials, or use {network}."
        )
    }
}

/// Other systems have no sandbox.
#[cfg(not(target_os = "linux"))]
#[derive(Debug)]
pub(crate) enum Confinement {}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    fn new(_: &Grants, _: bool, _: u8) -> Result<Self, SandboxError> {
        Err(SandboxError::Unsupported)
    }

    pub(crate) fn run<T>(&self, _: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match *self {}
    }
}
