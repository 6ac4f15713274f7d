//! Runs cargo on this repository.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

/// Cargo, at the top of the repository.
pub(crate) fn command() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // `cargo run` sets these for xtask, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(crate::root());
    cargo
}

/// What cargo prints with these arguments. Its diagnostics go to the terminal.
pub(crate) fn output(arguments: &[&str]) -> Result<String> {
    let output =
        command().args(arguments).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "`cargo {}` failed", arguments.join(" "));
    Ok(String::from_utf8(output.stdout)?)
}

/// Builds `abide` in this program's own profile, and returns its path.
pub(crate) fn build_abide() -> Result<PathBuf> {
    let profile = if cfg!(debug_assertions) { "--profile=dev" } else { "--profile=release" };
    let format = "--message-format=json-render-diagnostics";
    for line in output(&["build", "--package=abide", profile, format])?.lines() {
        if let Some(path) = serde_json::from_str::<Value>(line)?["executable"].as_str() {
            return Ok(path.into());
        }
    }
    bail!("cargo named no executable")
}
