//! Steps a second on SQLite.

use abide_benchmarks::{ensure_fresh, steps};
use abide_store_sqlite::{SqliteStore, Synchronous};
use clap::Parser;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    workload: steps::Workload,
    /// A new file.
    #[arg(long)]
    db: String,
    /// Use `synchronous=NORMAL`, which can lose the last commits in a power cut.
    #[arg(long)]
    normal: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { workload, db, normal } = Options::parse();
    ensure_fresh(&db)?;
    let (options, variant) = if normal {
        (SqliteStore::options().synchronous(Synchronous::Normal), "normal")
    } else {
        (SqliteStore::options(), "default")
    };
    steps::measure(workload, options.open(&db).await?, variant, Some(&db)).await
}
