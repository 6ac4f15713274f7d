//! `abide demo`: kills a real process in the middle of a tool, and lets another carry on.

mod model;

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use abide_runner::{Rule, Runtime, Scope, Session};
use abide_store_sqlite::SqliteStore;
use abide_tools::Builtins;
use model::{LEDGER, Scripted};
use tokio::process::{Child, Command};

use crate::{
    drive::Watch,
    error::{Error, Exit, Result},
    signals::Signals,
    terminal::{self, Safe, style},
    view::{call, count, narrator::Piece},
};

const SESSION: &str = "demo";
const PROMPT: &str = "Charge the card for order 7.";
const PROMPT_ID: &str = "order-7";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Be one of the demo's workers, in this folder.
    #[arg(long, hide = true)]
    worker: Option<PathBuf>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        if let Some(folder) = &self.worker {
            return work(folder).await;
        }
        let mut signals = Signals::catch()?;
        let folder = tempfile::Builder::new().prefix("abide-demo-").tempdir().map_err(|error| {
            Error::usage(format!("cannot make a temporary folder ({error}): check TMPDIR"))
        })?;
        let store = open(folder.path()).await?;
        let builder = Runtime::builder(store.clone()).scope(Scope::Nothing);
        let runtime = builder.poll_interval(POLL_INTERVAL).start().await?;
        let result = tokio::select! {
            biased;
            stop = signals.next() => Ok(stop.into()),
            result = present(&runtime, folder.path()) => result,
        };
        // An open store would report the deletion of its folder as an error.
        runtime.shutdown(Duration::ZERO).await;
        store.close().await?;
        result
    }
}

/// A worker asks for nothing: it does what the database says is owed.
async fn work(folder: &Path) -> Result<Exit> {
    let builder = Runtime::builder(open(folder).await?).provider(Scripted);
    let runtime = builder.tools(Builtins::new().tools()).rule(Rule::allow("bash")).start().await?;
    runtime.find(SESSION).await?.settled().await?;
    runtime.shutdown(Duration::ZERO).await;
    Ok(Exit::Done)
}

/// All that is shown of the workers is read from their log.
async fn present(runtime: &Runtime, folder: &Path) -> Result<Exit> {
    let session = runtime.session(SESSION).directory(folder).await?;
    let mut watch = Watch::start(runtime, &session).await?;
    terminal::print("The model is a script. The processes, the tools and the database are real.")?;

    heading("1. A prompt is stored, and a worker process takes it up.")?;
    terminal::print(format!("> {PROMPT}"))?;
    let receipt = session.prompt(PROMPT).id(PROMPT_ID).await?;
    let mut first = spawn_worker(folder)?;
    tokio::select! {
        charged = narrate_until_charged(&mut watch, folder) => charged?,
        _ = first.wait() => return Err(Error::failed("the first worker ended before its kill")),
    }

    heading("2. The card is charged, but the command has not returned. The worker is killed.")?;
    terminal::print(format!("$ kill -9 {}", first.id().unwrap_or_default()))?;
    first.kill().await.map_err(Error::failed)?;

    heading("3. A new worker starts. Nobody tells it what to do.")?;
    if !spawn_worker(folder)?.wait().await.map_err(Error::failed)?.success() {
        return Err(Error::failed("the second worker failed"));
    }
    narrate_rest(&mut watch, &session).await?;
    let answer = receipt.try_outcome().await?;

    heading("4. The sender, who never heard back, sends the same prompt again.")?;
    let retry = session.prompt(PROMPT).id(PROMPT_ID).await?;
    let again = retry.try_outcome().await?;
    let text = again.as_ref().map_or("", |outcome| &outcome.text);
    terminal::print(format!("> {PROMPT}\n{text}"))?;

    heading("5. What came of it:")?;
    let charges = ledger(folder).lines().count();
    let checks = [
        (charges == 1, format!("the ledger has {}", count(charges, "charge"))),
        (
            !retry.is_new() && answer.is_some() && again == answer,
            "the repeated prompt got the stored answer".into(),
        ),
        (
            runtime.verify().await?.findings.is_empty(),
            "a replay of the log gives the same state".into(),
        ),
    ];
    for (holds, check) in &checks {
        let (style, mark) = if *holds { (style::GOOD, "ok") } else { (style::BAD, "FAILED") };
        terminal::print(Safe::styled(style, mark).plain(format!("  {check}")))?;
    }
    terminal::print("\nWith a real model: abide chat --model anthropic/NAME")?;
    Ok(if checks.iter().all(|(holds, _)| *holds) { Exit::Done } else { Exit::Failed })
}

async fn narrate_until_charged(watch: &mut Watch, folder: &Path) -> Result<()> {
    let mut has_shown_call = false;
    while !has_shown_call || ledger(folder).is_empty() {
        if let Ok(pieces) = tokio::time::timeout(POLL_INTERVAL, watch.next()).await {
            let pieces = pieces?;
            has_shown_call |= pieces.iter().any(|piece| matches!(piece, Piece::Note(_)));
            show(pieces)?;
        }
    }
    terminal::print(call::output(&ledger(folder)))
}

async fn narrate_rest(watch: &mut Watch, session: &Session) -> Result<()> {
    let head = session.info().await?.head;
    while watch.head < head {
        show(watch.next().await?)?;
    }
    Ok(())
}

fn show(pieces: Vec<Piece>) -> Result<()> {
    pieces.into_iter().try_for_each(|piece| match piece {
        Piece::Text(text) => terminal::write(&text),
        Piece::Note(lines) => terminal::print(lines),
    })
}

fn heading(text: &str) -> Result<()> {
    terminal::print(Safe::from("\n").with(style::STRONG, text))
}

/// It is empty until the first charge creates it.
fn ledger(folder: &Path) -> String {
    std::fs::read_to_string(folder.join(LEDGER)).unwrap_or_default()
}

async fn open(folder: &Path) -> Result<SqliteStore> {
    Ok(SqliteStore::open(folder.join("demo.db")).await?)
}

fn spawn_worker(folder: &Path) -> Result<Child> {
    let spawn = |program| {
        let mut command = Command::new(program);
        command
            .args(["demo", "--worker"])
            .arg(folder)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
    };
    let worker = std::env::current_exe().and_then(spawn);
    worker.map_err(|error| Error::failed(format!("cannot start a worker: {error}")))
}
