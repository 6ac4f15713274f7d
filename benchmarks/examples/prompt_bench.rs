//! What a prompt to an idle session costs, once the session has taken many steps.

use std::time::{Duration, Instant};

use abide_benchmarks::{Echo, FINAL, Model, PROMPT, ensure_fresh, median_ms};
use abide_runner::{Runtime, Session, tool_fn};
use abide_store_sqlite::SqliteStore;
use anyhow::ensure;
use clap::Parser;
use serde_json::json;

const SAMPLES: usize = 50;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    steps: usize,
    /// A new file.
    #[arg(long)]
    db: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { steps, db } = Options::parse();
    ensure_fresh(&db)?;
    let store = SqliteStore::open(&db).await?;
    let start = async || {
        let echo = tool_fn("echo", "", async |_, input: Echo| Ok(input.result()));
        Runtime::builder(store.clone()).provider(Model::new(steps)).tool(echo).start().await
    };
    let session = start().await?.session("s").await?;
    time_prompt(&session, "first", true).await?;

    let (mut new, mut repeated, mut repeated_elsewhere) = (Vec::new(), Vec::new(), Vec::new());
    for id in (0..SAMPLES).map(|number| format!("p{number}")) {
        new.push(time_prompt(&session, &id, true).await?);
        repeated.push(time_prompt(&session, &id, false).await?);
        let other = start().await?;
        repeated_elsewhere.push(time_prompt(&other.find("s").await?, &id, false).await?);
        other.abort().await;
    }
    let report = json!({
        "new_ms": median_ms(new),
        "repeated_ms": median_ms(repeated),
        "repeated_elsewhere_ms": median_ms(repeated_elsewhere),
    });
    println!("{report}");
    Ok(())
}

/// From sending it to having its outcome.
async fn time_prompt(session: &Session, id: &str, is_new: bool) -> anyhow::Result<Duration> {
    let began = Instant::now();
    let receipt = session.prompt(PROMPT).id(id).await?;
    let outcome = receipt.outcome().await?;
    let time = began.elapsed();
    ensure!(receipt.is_new() == is_new && outcome.text == FINAL, "{id} has the wrong outcome");
    Ok(time)
}
