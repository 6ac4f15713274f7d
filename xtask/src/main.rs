//! Checks, benchmarks and long test runs for this repository: `cargo xtask --help`.

mod layering;

use std::path::{Path, PathBuf};

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Check that each crate depends only on what its layer allows.
    Check,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Check => layering::check(),
    }
}

/// The top folder of the repository.
fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}
