//! The `abide serve` processes.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

pub(super) const LEASE: Duration = Duration::from_secs(3);
pub(super) const TOKEN: &str = "cluster";

/// What all nodes have in common.
pub(super) struct Site<'a> {
    pub(super) binary: &'a Path,
    /// The sessions' directory, which also holds the nodes' logs.
    pub(super) folder: &'a Path,
    pub(super) database: String,
    pub(super) model: String,
}

/// One process. Dropping it kills it.
pub(super) struct Node {
    /// No other process has had it. PostgreSQL knows the node's connections by it.
    pub(super) name: String,
    pub(super) url: String,
    process: Child,
}

impl Site<'_> {
    /// Starts a node, and waits until it listens.
    pub(super) fn start(&self, number: usize) -> Result<Node> {
        let name = format!("node-{number}");
        let mut serve = self.command("serve", &name);
        serve.args(["--listen=127.0.0.1:0", "--allow=bash", "--model=openai-chat/m"]);
        serve.args(["--base-url", &self.model, "--lease", &format!("{LEASE:?}")]);
        serve.env("ABIDE_TOKEN", TOKEN).env("ABIDE_LOG", "abide=warn,abide_runner::driver=debug");
        serve.stderr(fs::File::create(self.folder.join(&name).with_extension("log"))?);
        let process = serve.stdout(Stdio::piped()).spawn()?;
        let mut node = Node { name, url: String::new(), process };
        let mut line = String::new();
        BufReader::new(node.process.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        let url = line.trim().strip_prefix("listening on ");
        node.url = url.with_context(|| format!("{} did not start", node.name))?.into();
        Ok(node)
    }

    /// What `abide verify` says, unless it finds a problem.
    pub(super) fn verify(&self) -> Result<String> {
        let output = self.command("verify", "verify").output()?;
        ensure!(output.status.success(), "abide verify failed: {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }

    /// How often the nodes, dead or alive, have logged each of these messages.
    pub(super) fn logged<const N: usize>(&self, messages: [&str; N]) -> Result<[usize; N]> {
        let mut logs = String::new();
        for entry in fs::read_dir(self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "log") {
                logs += &fs::read_to_string(path)?;
            }
        }
        Ok(messages.map(|message| logs.matches(message).count()))
    }

    fn command(&self, verb: &str, name: &str) -> Command {
        let mut command = Command::new(self.binary);
        command.args([verb, "--db", &format!("{}&application_name={name}", self.database)]);
        command.current_dir(self.folder).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.folder).env("PATH", env::var_os("PATH").unwrap_or_default());
        command
    }
}

impl Node {
    /// Fails if the node has ended by itself.
    pub(super) fn check_alive(&mut self) -> Result<()> {
        let ended = self.process.try_wait()?;
        ensure!(ended.is_none(), "{} ended by itself: {ended:?}", self.name);
        Ok(())
    }

    pub(super) fn signal(&mut self, signal: Signal) -> Result<()> {
        self.check_alive()?;
        Ok(kill_process(Pid::from_child(&self.process), signal)?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("cannot end {}: {error}", self.name);
        }
    }
}
