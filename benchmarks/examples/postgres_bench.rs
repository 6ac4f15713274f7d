//! Steps a second on PostgreSQL.

use abide_benchmarks::steps;
use abide_store_postgres::PostgresStore;
use clap::Parser;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    workload: steps::Workload,
    /// The `postgres://` URL of an empty database.
    #[arg(long)]
    db: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { workload, db } = Options::parse();
    steps::measure(workload, PostgresStore::connect(&db).await?, "postgres", None).await
}
