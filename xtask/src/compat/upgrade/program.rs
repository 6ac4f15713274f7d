//! One version of the `abide` program, on one database.

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use serde_json::Value;

#[derive(Clone, Copy)]
pub(super) struct Program<'a> {
    pub(super) binary: &'a Path,
    /// Its home and working directory.
    pub(super) folder: &'a Path,
    pub(super) database: &'a str,
}

impl Program<'_> {
    pub(super) fn command(&self, args: &[&str]) -> Command {
        self.prepare(Command::new(self.binary), args)
    }

    /// As [`command`](Self::command), but the kernel kills it when it writes past this many blocks
    /// of 512 bytes in any file.
    pub(super) fn command_with_file_limit(&self, blocks: u64, args: &[&str]) -> Command {
        let mut shell = Command::new("sh");
        let script = format!(r#"ulimit -c 0; ulimit -f {blocks}; exec "$0" "$@""#);
        shell.args(["-c", &script]).arg(self.binary);
        self.prepare(shell, args)
    }

    /// Returns what it prints, if it ends with the `expected` exit code.
    pub(super) fn run(&self, expected: i32, args: &[&str]) -> Result<String> {
        let output = self.command(args).output()?;
        ensure!(output.status.code() == Some(expected), "abide {args:?} gave {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }

    pub(super) fn json(&self, args: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(0, &[args, &["--json"]].concat())?)?)
    }

    fn prepare(&self, mut command: Command, args: &[&str]) -> Command {
        command.args(args).current_dir(self.folder).env_clear();
        command.env("HOME", self.folder).env("ABIDE_DB", self.database);
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}
