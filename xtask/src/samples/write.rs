//! Makes a sample: simulated sessions that hold every event type, and two with unfinished work.

use std::{collections::BTreeSet, fs, path::Path};

use abide_runner::{EventBody, Record, Runtime, Scope, SessionQuery};
use abide_store_sqlite::SqliteStore;
use abide_testkit::{Fault, FaultStore, ManualClock, Reply, ScriptedProvider, Trigger, simulate};
use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use serde_json::json;

use super::{APPROVAL, CRASHED, DATABASE, folder, prefix, tools};
use crate::{block_on, release};

const SEEDS: u64 = 200;

/// Writes a sample of the current format, beside any that have been released.
pub(crate) fn write() -> Result<()> {
    let frozen = fs::read_to_string(crate::root().join(release::FROZEN_FILES))?;
    let mut names = (1..).map(|number| format!("{}{number}", prefix()));
    let name =
        names.find(|name| !frozen.contains(&format!("/{name}/"))).context("no name is free")?;
    let logs = logs_with_every_type()?;
    let sample = folder().join(name);
    if sample.exists() {
        fs::remove_dir_all(&sample)?;
    }
    fs::create_dir_all(&sample)?;
    block_on(fill(&sample, &logs))?;
    println!("wrote {}", sample.canonicalize()?.display());
    Ok(())
}

fn logs_with_every_type() -> Result<Vec<Vec<Record>>> {
    let mut candidates = Vec::new();
    for seed in 0..SEEDS {
        candidates.extend(simulate(seed)?.logs.into_values());
    }
    let mut missing = BTreeSet::from_iter(EventBody::KINDS.iter().copied());
    let mut chosen = Vec::new();
    while !missing.is_empty() {
        let gain = |log: &&Vec<Record>| {
            missing.iter().filter(|kind| log.iter().any(|record| record.kind == **kind)).count()
        };
        let best = candidates.iter().max_by_key(gain).filter(|log| gain(log) > 0);
        let best = best.with_context(|| format!("the simulation never writes {missing:?}"))?;
        missing.retain(|kind| best.iter().all(|record| record.kind != *kind));
        chosen.push(best.clone());
    }
    Ok(chosen)
}

async fn fill(sample: &Path, logs: &[Vec<Record>]) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let store = SqliteStore::open(scratch.path().join(DATABASE)).await?;
    let process = FaultStore::new(store.clone());
    let model =
        ScriptedProvider::new(["deploy", "charge"].map(|it| Reply::new().call(it, json!({}))));
    let builder = Runtime::builder(process.clone()).provider(model).tools(tools());
    let runtime = builder.clock(ManualClock::new()).start().await?;
    for log in logs {
        runtime.replay(log).await?;
    }

    let session = runtime.session(APPROVAL).await?;
    let prompt = session.prompt("Deploy this").id("first").image("image/png", *b"a picture");
    ensure!(prompt.await?.settled().await?.is_none(), "the call did not wait for approval");
    process.once(Trigger::Event("tool.success"), Fault::CrashBefore);
    runtime.session(CRASHED).await?.prompt("Charge the card").id("first").await?;
    process.crashed().await;
    runtime.abort().await;

    let reader = Runtime::builder(store.clone()).scope(Scope::Nothing).start().await?;
    for info in reader.sessions(&SessionQuery::default()).await? {
        let id = &info.profile.id;
        let export: String = reader.find(id).await?.export().await?.try_collect().await?;
        fs::write(sample.join(format!("{id}.jsonl")), export)?;
    }
    Ok(store.backup(sample.join(DATABASE)).await?)
}
