//! The time from starting a process to its first request, in a long session that `kill -9` cut off.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::Arc,
    time::Instant,
};

use abide_benchmarks::{Echo, Model, PROMPT, ensure_fresh};
use abide_runner::{Blobs, Provider, ProviderRequest, ResponseStream, Runtime, tool_fn};
use abide_store_sqlite::SqliteStore;
use anyhow::{Context, ensure};
use clap::Parser;
use serde_json::json;

#[derive(Parser)]
struct Options {
    #[arg(long)]
    steps: usize,
    /// A new file.
    #[arg(long)]
    db: String,
    /// Be one of the two processes that are measured.
    #[arg(long, hide = true)]
    child: bool,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    if options.child {
        return child(options);
    }
    ensure_fresh(&options.db)?;
    run_until("in the last tool")?;
    let restart_ms = run_until("going on")?;
    println!("{}", json!({ "restart_ms": restart_ms }));
    Ok(())
}

/// Starts a child, kills it once it has said `line`, and returns how long that took to come.
fn run_until(line: &str) -> anyhow::Result<f64> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args().skip(1)).arg("--child").stdout(Stdio::piped());
    let began = Instant::now();
    let mut child = command.spawn()?;
    let said = BufReader::new(child.stdout.take().context("no pipe")?).lines().next();
    let elapsed = began.elapsed();
    child.kill()?;
    child.wait()?;
    ensure!(said.transpose()?.as_deref() == Some(line), "the child did not say {line:?}");
    Ok(elapsed.as_secs_f64() * 1000.0)
}

struct Announcing(Model, usize);

impl Provider for Announcing {
    fn origin(&self) -> &str {
        self.0.origin()
    }

    fn stream(&self, request: ProviderRequest, blobs: Arc<dyn Blobs>) -> ResponseStream {
        if request.message_count() > self.1 {
            println!("going on");
        }
        self.0.stream(request, blobs)
    }
}

#[tokio::main]
async fn child(Options { steps, db, .. }: Options) -> anyhow::Result<()> {
    let echo = tool_fn("echo", "Return 1 KiB of text.", move |_, input: Echo| async move {
        if input.step + 1 == steps {
            println!("in the last tool");
            std::future::pending::<()>().await;
        }
        Ok(input.result())
    });
    let builder = Runtime::builder(SqliteStore::open(db).await?).tool(echo);
    let runtime = builder.provider(Announcing(Model::new(steps), steps)).start().await?;
    runtime.session("long").await?.prompt(PROMPT).id("only").await?.outcome().await?;
    Ok(())
}
