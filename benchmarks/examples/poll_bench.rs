//! What a poll that finds nothing costs, while many sessions are in a tool call.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, Instant},
};

use abide_benchmarks::{Echo, Model, PROMPT, ensure_fresh, median_ms};
use abide_runner::{EventStore, Runtime, RuntimeBuilder, ToolError, tool_fn};
use abide_store_postgres::PostgresStore;
use abide_store_sqlite::SqliteStore;
use anyhow::ensure;
use clap::Parser;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::Semaphore;

const SAMPLES: usize = 200;
/// So that neither a heartbeat nor the runtime's own poll comes during the measurement.
const NEVER: Duration = Duration::from_hours(1);

#[derive(Parser)]
struct Options {
    #[arg(long)]
    running: u32,
    /// A new file, or the `postgres://` URL of an empty database.
    #[arg(long)]
    db: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { running, db } = Options::parse();
    ensure_fresh(&db)?;
    let calls = Arc::new(Semaphore::new(0));
    let owner = start(&db, calls.clone()).await?;
    let begin =
        async |number| owner.session(format!("s{number}")).await?.prompt(PROMPT).await.map(drop);
    stream::iter(0..running).map(begin).buffer_unordered(500).try_collect::<()>().await?;
    drop(calls.acquire_many(running).await?);

    let other = start(&db, calls).await?;
    let report = json!({ "owner_ms": poll_ms(&owner).await?, "other_ms": poll_ms(&other).await? });
    println!("{report}");
    Ok(())
}

/// Each call of its tool adds a permit to `calls`, and never returns.
async fn start(db: &str, calls: Arc<Semaphore>) -> anyhow::Result<Runtime> {
    let store: Arc<dyn EventStore> = if db.starts_with("postgres://") {
        Arc::new(PostgresStore::connect(db).await?)
    } else {
        Arc::new(SqliteStore::open(db).await?)
    };
    let echo = tool_fn("echo", "", move |_, _: Echo| {
        calls.add_permits(1);
        pending::<Result<String, ToolError>>()
    });
    let builder = RuntimeBuilder::new(store).provider(Model::new(1)).tool(echo);
    Ok(builder.lease(NEVER).poll_interval(NEVER).start().await?)
}

async fn poll_ms(runtime: &Runtime) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        let began = Instant::now();
        ensure!(runtime.scan().await? == 0, "a poll has found work");
        times.push(began.elapsed());
    }
    Ok(median_ms(times))
}
