//! Checks, benchmarks and long test runs for this repository: `cargo xtask --help`.

mod bench;
mod cargo;
mod cluster;
mod compat;
mod crash;
mod event_schemas;
mod guarantees;
mod layering;
mod live;
mod load;
mod migrations;
mod postgres;
mod recordings;
mod release;
mod samples;
mod schema_surface;
mod server;
mod simulate;
mod snapshot;

use std::path::{Path, PathBuf};

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Measure Abide beside its peers and the SQLite floor, and print medians and ratios.
    Bench(bench::Options),
    /// Check that each crate depends only on what its layer allows, and each guarantee has its tests.
    Check,
    /// Kill and pause three real nodes, restart their PostgreSQL, and check every promise.
    Cluster(cluster::Options),
    /// Check that programs written against the last release still work.
    Compat(compat::Options),
    /// Kill the real binary at random moments, and check that every promise holds.
    Crash(crash::Options),
    /// Record the checksums of new migrations, and the schemas that they lead to.
    Migrations {
        /// Change nothing, and fail if the records are out of date.
        #[arg(long)]
        check: bool,
    },
    /// Write the sample database and exports of the current format.
    Sample,
    /// Run the seeded simulation of the runner, and print what it has covered.
    Simulate {
        /// How many seeds.
        #[arg(long, default_value_t = 1000)]
        seeds: u64,
        /// The first seed.
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Run a command with the URL of a throwaway PostgreSQL in ABIDE_TEST_POSTGRES.
    WithPostgres {
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Run the tests that need PostgreSQL, on a throwaway cluster.
    TestPostgres {
        /// Only this package's.
        #[arg(long, short)]
        package: Option<String>,
    },
    /// Run a tool call and a context overflow in each protocol against a local model server.
    Live {
        /// The server's address, as for `abide --base-url`.
        base_url: String,
        /// The model's name there.
        model: String,
    },
    /// Load `abide serve` with many streams, many sleeping sessions, and outages.
    Load(load::Args),
    /// Replay the recorded provider traffic in a folder through the adapters.
    Recordings { folder: PathBuf },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(&options),
        Task::Check => layering::check().and_then(|()| guarantees::check()),
        Task::Cluster(options) => cluster::run(options),
        Task::Compat(options) => compat::run(&options),
        Task::Crash(options) => crash::run(options),
        Task::Migrations { check } => {
            event_schemas::run(check)?;
            if check {
                samples::check()?;
            }
            migrations::run(check)
        }
        Task::Sample => samples::write(),
        Task::Simulate { seeds, from } => simulate::run(from, seeds),
        Task::WithPostgres { command } => postgres::lend(&command),
        Task::TestPostgres { package } => postgres::test(package.as_deref()),
        Task::Live { base_url, model } => live::run(&base_url, &model),
        Task::Load(args) => load::run(args),
        Task::Recordings { folder } => recordings::run(&folder),
    }
}

/// The top folder of the repository.
fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn block_on<T>(task: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(task)
}
