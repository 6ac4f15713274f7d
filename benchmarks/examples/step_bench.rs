//! Steps a second, through the public API, the real runner and an `unsafe` tool.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use abide_benchmarks::{Echo, FINAL, Model, PROMPT, database_bytes, ensure_fresh, peak_rss_bytes};
use abide_runner::{Error, EventStore, Runtime, RuntimeBuilder, tool_fn};
use abide_store_postgres::PostgresStore;
use abide_store_sqlite::{SqliteStore, Synchronous};
use anyhow::ensure;
use clap::Parser;
use serde_json::json;
use tokio::{sync::Barrier, task::JoinSet};

/// How many steps each entry of `block_ms` covers.
const BLOCK: usize = 100;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    steps: usize,
    #[arg(long, default_value_t = 1)]
    sessions: usize,
    /// A new file, or a `postgres://` URL.
    #[arg(long)]
    db: String,
    /// Use `synchronous=NORMAL`, which can lose the last commits in a power cut.
    #[arg(long)]
    normal: bool,
    /// Have each tool call wait until every session is in the middle of that step.
    #[arg(long)]
    together: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let Options { steps, sessions, .. } = options;
    let (model, tool_runs) = (Model::new(steps), Arc::new(AtomicUsize::new(0)));
    let (runs, barrier) =
        (tool_runs.clone(), options.together.then(|| Arc::new(Barrier::new(sessions))));
    let echo = tool_fn("echo", "Return 1 KiB of text.", move |_, input: Echo| {
        runs.fetch_add(1, Ordering::Relaxed);
        let barrier = barrier.clone();
        async move {
            if let Some(barrier) = barrier {
                barrier.wait().await;
            }
            Ok(input.result())
        }
    });
    let runtime = RuntimeBuilder::new(open(&options).await?)
        .provider(model.clone())
        .tool(echo)
        .start()
        .await?;

    let began = Instant::now();
    let conversations: JoinSet<_> = (0..sessions).map(|n| converse(runtime.clone(), n)).collect();
    let answers = conversations.join_all().await;
    let seconds = began.elapsed().as_secs_f64();

    for answer in answers {
        ensure!(answer? == FINAL, "a session gave the wrong answer");
    }
    let (requests, total) = (model.requests(), steps * sessions);
    let counts = (requests.len(), tool_runs.load(Ordering::Relaxed));
    ensure!(counts == (total + sessions, total), "wrong (model, tool) call counts: {counts:?}");
    runtime.scan().await?;
    let idle_tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    runtime.abort().await;
    drop(runtime);

    let marks: Vec<_> = requests.iter().step_by(BLOCK * sessions).collect();
    let block_ms =
        marks.windows(2).map(|pair| (*pair[1] - *pair[0]).as_secs_f64() * 1000.0 / BLOCK as f64);
    let report = json!({
        "peer": "abide",
        "version": env!("CARGO_PKG_VERSION"),
        "variant": if options.normal { "normal" } else { "default" },
        "steps": steps,
        "sessions": sessions,
        "seconds": seconds,
        "steps_per_s": total as f64 / seconds,
        "db_bytes": database_bytes(&options.db),
        "peak_rss_bytes": peak_rss_bytes()?,
        "idle_tasks": idle_tasks,
        "block_ms": block_ms.collect::<Vec<_>>(),
    });
    println!("{report}");
    Ok(())
}

async fn open(options: &Options) -> anyhow::Result<Arc<dyn EventStore>> {
    if options.db.starts_with("postgres://") {
        return Ok(Arc::new(PostgresStore::connect(&options.db).await?));
    }
    ensure_fresh(&options.db)?;
    let level = if options.normal { Synchronous::Normal } else { Synchronous::Full };
    Ok(Arc::new(SqliteStore::options().synchronous(level).open(&options.db).await?))
}

async fn converse(runtime: Runtime, number: usize) -> Result<String, Error> {
    let session = runtime.session(format!("session-{number}")).await?;
    Ok(session.prompt(PROMPT).await?.outcome().await?.text)
}
