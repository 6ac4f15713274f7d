//! Runs the tests that need a PostgreSQL server.

mod cluster;

use std::{env, process::Command};

use anyhow::{Context, Result, ensure};

pub(crate) use self::cluster::Cluster;

/// Runs the ignored tests whose name contains `postgres`, of one package or of all.
pub(crate) fn test(package: Option<&str>) -> Result<()> {
    let cluster = Cluster::create()?;
    let mut cargo = Command::new(env!("CARGO"));
    match package {
        Some(package) => cargo.args(["test", "--package", package]),
        None => cargo.args(["test", "--workspace"]),
    };
    // `cargo run` sets these for xtask, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.to_string_lossy().starts_with(it))
        {
            cargo.env_remove(name);
        }
    }
    let status = cargo
        .args(["--tests", "--no-fail-fast", "--", "--ignored", "postgres"])
        .env("ABIDE_TEST_POSTGRES", cluster.url())
        .env("ABIDE_TEST_POSTGRES_CERT", cluster.certificate())
        .current_dir(crate::root())
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "the PostgreSQL tests failed");
    Ok(())
}
