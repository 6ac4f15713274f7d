//! Checks today's code against the last release, which it takes from the git history.

mod commands;
mod http;
mod old_process;
mod programs;
mod rust_api;
mod upgrade;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{cargo, release};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The checks to run. Default: all.
    checks: Vec<Check>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Check {
    /// The released migrations, event schemas and samples are unchanged.
    Files,
    /// No route, parameter or field of the HTTP API has gone.
    Http,
    /// No command, flag or configuration key has gone.
    Commands,
    /// What the released program stores, in every state, opens whole and is carried on.
    Upgrade,
    /// A released server that runs through a migration writes nothing afterwards.
    OldProcess,
    /// The released example, manual and in-memory store pass their tests on today's crates.
    Programs,
    /// cargo-semver-checks finds no break, and no re-export has gone.
    RustApi,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let release = Release::extract()?;
    let wanted = |check| options.checks.is_empty() || options.checks.contains(&check);
    if wanted(Check::Files) {
        check_frozen_files()?;
    }
    if wanted(Check::Http) {
        http::check(&release)?;
    }
    if wanted(Check::Commands) {
        commands::check(&release.binary()?, &cargo::build_abide()?)?;
    }
    if wanted(Check::Upgrade) {
        upgrade::check(&release.binary()?, &cargo::build_abide()?)?;
    }
    if wanted(Check::OldProcess) {
        old_process::check(&release.binary()?, &cargo::build_abide()?)?;
    }
    if wanted(Check::Programs) {
        programs::check(&release)?;
    }
    if wanted(Check::RustApi) {
        rust_api::check(&release)?;
    }
    Ok(())
}

/// The release's files, and a place to build them.
struct Release {
    folder: PathBuf,
}

impl Release {
    fn extract() -> Result<Self> {
        let release =
            Self { folder: cargo::target_folder()?.join(format!("release-{}", release::COMMIT)) };
        let archive = release.folder.join("source.tar");
        fs::create_dir_all(release.source())?;
        let mut git = Command::new("git");
        git.current_dir(crate::root()).args(["archive", "--output"]).arg(&archive);
        cargo::output_of(git.arg(release::COMMIT))
            .context("the release is not in the git history: run `git fetch --unshallow`")?;
        cargo::output_of(
            Command::new("tar").arg("-xf").arg(archive).current_dir(release.source()),
        )?;
        release.copy_built_dependencies()?;
        Ok(release)
    }

    /// Most dependencies are the same as today's, so cargo need not compile them again. Abide's own
    /// crates must be left out, since cargo would take today's for the release's.
    fn copy_built_dependencies(&self) -> Result<()> {
        const OWN: [&str; 6] =
            ["abide", "it-", "xtask", "support_agent", "support-agent", "first_agent"];
        for folder in ["debug/deps", "debug/build", "debug/.fingerprint"] {
            let (from, to) =
                (cargo::target_folder()?.join(folder), self.folder.join("target").join(folder));
            if to.exists() || !from.exists() {
                continue;
            }
            fs::create_dir_all(&to)?;
            let mut copy = Command::new("cp");
            copy.arg("-Rp");
            for entry in fs::read_dir(from)? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                if !OWN.iter().any(|own| name.trim_start_matches("lib").starts_with(own)) {
                    copy.arg(entry.path());
                }
            }
            cargo::output_of(copy.arg(to))?;
        }
        Ok(())
    }

    fn source(&self) -> PathBuf {
        self.folder.join("source")
    }

    /// Cargo, in `workspace`. It builds apart, or the released `abide` would replace today's.
    fn cargo(&self, workspace: &Path) -> Command {
        let mut cargo = cargo::command();
        cargo.current_dir(workspace).env("CARGO_TARGET_DIR", self.folder.join("target"));
        cargo
    }

    fn binary(&self) -> Result<PathBuf> {
        cargo::executable(self.cargo(&self.source()).args(["build", "--locked", "--package=abide"]))
    }
}

fn check_frozen_files() -> Result<()> {
    let mut check = Command::new("sha256sum");
    check.current_dir(crate::root()).args(["--check", "--quiet", release::FROZEN_FILES]);
    cargo::output_of(&mut check).context("a released file has changed: restore it")?;
    println!("compat: the released migrations, event schemas and samples are unchanged");
    Ok(())
}

fn ensure_unbroken(what: &str, breaks: &[String]) -> Result<()> {
    let commit = release::COMMIT;
    ensure!(breaks.is_empty(), "{what} of {commit} is broken:\n  {}", breaks.join("\n  "));
    Ok(())
}
