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
    // Without it, rustup would obey the toolchain file of any dependency that has one.
    cargo.envs(option_env!("RUSTUP_TOOLCHAIN").map(|toolchain| ("RUSTUP_TOOLCHAIN", toolchain)));
    cargo.current_dir(crate::root());
    cargo
}

/// What cargo prints with these arguments.
pub(crate) fn output(arguments: &[&str]) -> Result<String> {
    output_of(command().args(arguments))
}

/// What a program that must succeed prints. Its diagnostics go to the terminal.
pub(crate) fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {name}"))?;
    let printed = String::from_utf8(output.stdout)?;
    let arguments = Vec::from_iter(command.get_args());
    ensure!(output.status.success(), "{name} failed with the arguments {arguments:?}\n{printed}");
    Ok(printed)
}

/// Where cargo builds.
pub(crate) fn target_folder() -> Result<PathBuf> {
    let metadata: Value =
        serde_json::from_str(&output(&["metadata", "--no-deps", "--format-version=1"])?)?;
    Ok(metadata["target_directory"].as_str().context("cargo named no target folder")?.into())
}

/// Builds `abide` in this program's own profile, and returns its path.
pub(crate) fn build_abide() -> Result<PathBuf> {
    let profile = if cfg!(debug_assertions) { "--profile=dev" } else { "--profile=release" };
    executable(command().args(["build", "--bin=abide", profile]))
}

/// Runs a `cargo build` of one program, and returns the program's path.
pub(crate) fn executable(build: &mut Command) -> Result<PathBuf> {
    for line in output_of(build.arg("--message-format=json-render-diagnostics"))?.lines() {
        if let Some(path) = serde_json::from_str::<Value>(line)?["executable"].as_str() {
            return Ok(path.into());
        }
    }
    bail!("cargo named no executable")
}
