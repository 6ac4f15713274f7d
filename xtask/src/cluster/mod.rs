//! Three real `abide serve` on one PostgreSQL, while nodes and the database fail.

mod audit;
mod clients;
mod ledger;
mod nodes;
mod script;
mod trial;

use std::path::PathBuf;

use anyhow::Result;

use self::trial::Trial;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many sessions each phase runs.
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(30..=1000))]
    sessions: u32,
    /// It fixes the choices, but not the timing of real processes.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// An `abide` to test, in place of a fresh debug build.
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub(crate) fn run(Options { sessions, seed, binary }: Options) -> Result<()> {
    let binary = binary.map_or_else(crate::cargo::build_abide, |path| Ok(path.canonicalize()?))?;
    let folder = tempfile::Builder::new().prefix("abide-cluster-").tempdir()?;
    if let Err(fault) = Trial::start(&binary, folder.path(), sessions, seed).and_then(Trial::play) {
        return Err(fault.context(format!("the nodes' logs are in {}", folder.keep().display())));
    }
    println!("cluster: every check held, with seed {seed}");
    Ok(())
}

fn report(value: impl std::fmt::Display, what: &str) {
    println!("{value:>8}  {what}");
}
