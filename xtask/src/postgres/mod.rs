//! Runs the tests that need a PostgreSQL server.

mod cluster;

use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(crate) use self::cluster::Cluster;

/// Runs the ignored tests whose name contains `postgres`, of one package or of all.
pub(crate) fn test(package: Option<&str>) -> Result<()> {
    let cluster = Cluster::create()?;
    let mut cargo = crate::cargo::command();
    match package {
        Some(package) => cargo.args(["test", "--package", package]),
        None => cargo.args(["test", "--workspace"]),
    };
    let status = cargo
        .args(["--tests", "--no-fail-fast", "--", "--ignored", "postgres"])
        .env("ABIDE_TEST_POSTGRES", cluster.url())
        .env("ABIDE_TEST_POSTGRES_CERT", cluster.certificate())
        .env("ABIDE_TEST_POSTGRES_CLIENT_CERT", cluster.client_certificate())
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "the PostgreSQL tests failed");
    Ok(())
}

/// Runs `command` with the URL of a throwaway cluster in `ABIDE_TEST_POSTGRES`.
pub(crate) fn lend(command: &[String]) -> Result<()> {
    let (program, arguments) = command.split_first().context("name a command")?;
    let cluster = Cluster::create()?;
    let status =
        Command::new(program).args(arguments).env("ABIDE_TEST_POSTGRES", cluster.url()).status();
    ensure!(status.with_context(|| format!("cannot run {program}"))?.success(), "{program} failed");
    Ok(())
}
