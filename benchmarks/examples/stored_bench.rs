//! What start-up and admission cost in a database that holds many finished sessions.

use std::time::Instant;

use abide_benchmarks::{Model, PROMPT, ensure_fresh, median_ms};
use abide_runner::{Error, Runtime};
use abide_store_sqlite::SqliteStore;
use clap::Parser;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

const SAMPLES: usize = 100;

#[derive(Parser)]
struct Options {
    /// How many sessions the database holds.
    #[arg(long)]
    stored: usize,
    #[arg(long)]
    db: String,
    /// Make the database, and measure nothing.
    #[arg(long)]
    fill: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { stored, db, fill } = Options::parse();
    if fill {
        ensure_fresh(&db)?;
        let runtime = start(&db).await?;
        let finish = async |number| {
            let session = runtime.session(format!("session-{number}")).await?;
            session.prompt(PROMPT).await?.outcome().await.map(drop)
        };
        stream::iter(0..stored).map(finish).buffer_unordered(500).try_collect::<()>().await?;
        runtime.abort().await;
        println!("{}", json!({ "stored": stored }));
        return Ok(());
    }
    let mut starts = Vec::new();
    let mut admissions = Vec::new();
    for _ in 0..SAMPLES {
        let began = Instant::now();
        let runtime = start(&db).await?;
        runtime.scan().await?;
        starts.push(began.elapsed());
        runtime.abort().await;
    }
    let runtime = start(&db).await?;
    for sample in 0..SAMPLES {
        let began = Instant::now();
        admit(&runtime, sample * stored / SAMPLES).await?;
        admissions.push(began.elapsed());
    }
    println!("{}", json!({ "start_ms": median_ms(starts), "admit_ms": median_ms(admissions) }));
    Ok(())
}

async fn start(db: &str) -> anyhow::Result<Runtime> {
    Ok(Runtime::builder(SqliteStore::open(db).await?).provider(Model::new(0)).start().await?)
}

async fn admit(runtime: &Runtime, number: usize) -> Result<(), Error> {
    let session = runtime.find(format!("session-{number}")).await?;
    session.prompt("One more thing.").resume(false).await.map(drop)
}
