//! Steps a second, through the public API, the real runner and an `unsafe` tool.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use abide_runner::{Error, EventStore, Runtime, tool_fn};
use anyhow::ensure;
use serde_json::json;
use tokio::{sync::Barrier, task::JoinSet};

use crate::{Echo, FINAL, Model, PROMPT, database_bytes, peak_rss_bytes};

/// How many steps each entry of `block_ms` covers.
const BLOCK: usize = 100;

/// What to run.
#[derive(Debug, clap::Args)]
pub struct Workload {
    /// How many steps each session takes.
    #[arg(long)]
    steps: usize,
    /// How many sessions run at once.
    #[arg(long, default_value_t = 1)]
    sessions: usize,
    /// Have each tool call wait until every session is in the middle of that step.
    #[arg(long)]
    together: bool,
}

/// Runs the workload on `store`, checks that it was done, and prints the peers' JSON line. `file`
/// is the database's, if it has one.
pub async fn measure(
    workload: Workload,
    store: impl EventStore,
    variant: &str,
    file: Option<&str>,
) -> anyhow::Result<()> {
    let Workload { steps, sessions, together } = workload;
    let model = Model::new(steps);
    let tool_runs = Arc::new(AtomicUsize::new(0));
    let runs = tool_runs.clone();
    let barrier = together.then(|| Arc::new(Barrier::new(sessions)));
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
    let runtime = Runtime::builder(store).provider(model.clone()).tool(echo).start().await?;

    let began = Instant::now();
    let conversations: JoinSet<_> = (0..sessions).map(|n| converse(runtime.clone(), n)).collect();
    let answers = conversations.join_all().await;
    let seconds = began.elapsed().as_secs_f64();

    for answer in answers {
        ensure!(answer? == FINAL, "a session gave the wrong answer");
    }
    let requests = model.requests();
    let total = steps * sessions;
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
        "variant": variant,
        "steps": steps,
        "sessions": sessions,
        "seconds": seconds,
        "steps_per_s": total as f64 / seconds,
        "db_bytes": file.map_or(0, database_bytes),
        "peak_rss_bytes": peak_rss_bytes()?,
        "idle_tasks": idle_tasks,
        "block_ms": block_ms.collect::<Vec<_>>(),
    });
    println!("{report}");
    Ok(())
}

async fn converse(runtime: Runtime, number: usize) -> Result<String, Error> {
    let session = runtime.session(format!("session-{number}")).await?;
    Ok(session.prompt(PROMPT).await?.outcome().await?.text)
}
