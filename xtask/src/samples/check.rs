//! Opens, verifies and resumes a copy of each sample, and imports its exports.

use std::{collections::BTreeSet, fs, path::Path, time::Duration};

use abide_runner::{
    Answer, CallState, EventBody, FailureKind, MessageBody, OutcomeStatus, Record, Runtime,
    RuntimeBuilder, Scope, SessionQuery, Status, Trust,
};
use abide_store_sqlite::SqliteStore;
use abide_testkit::{LogChecker, ScriptedProvider};
use anyhow::{Context, Result, ensure};

use super::{APPROVAL, CRASHED, DATABASE, folder, prefix, tools};
use crate::block_on;

const ALL: usize = i32::MAX as usize;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub(crate) fn check() -> Result<()> {
    let mut kinds = BTreeSet::new();
    let mut has_current_format = false;
    for entry in fs::read_dir(folder()).context("cannot list xtask/samples")? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let records =
            block_on(async { tokio::time::timeout(TIME_LIMIT, use_sample(&entry.path())).await? });
        let records = records.with_context(|| format!("the sample {name} is no longer usable"))?;
        println!("migrations: {name} ({} events) verifies, imports and resumes", records.len());
        kinds.extend(records.into_iter().map(|record| record.kind));
        has_current_format |= name.starts_with(&prefix());
    }
    ensure!(has_current_format, "the current format has no sample: run `cargo xtask sample`");
    let missing: Vec<_> = EventBody::KINDS.iter().filter(|kind| !kinds.contains(**kind)).collect();
    ensure!(missing.is_empty(), "no sample holds {missing:?}: run `cargo xtask sample`");
    Ok(())
}

/// Returns the events that it held.
async fn use_sample(sample: &Path) -> Result<Vec<Record>> {
    let scratch = tempfile::tempdir()?;
    let path = scratch.path().join(DATABASE);
    fs::copy(sample.join(DATABASE), &path)?;
    let store = SqliteStore::open(path).await?;
    let reader = Runtime::builder(store.clone()).scope(Scope::Nothing).start().await?;
    verify(&reader).await?;
    let records = import_exports(sample, &reader).await?;
    resume(Runtime::builder(store)).await?;
    verify(&reader).await?;
    Ok(records)
}

async fn verify(runtime: &Runtime) -> Result<()> {
    let findings = runtime.verify().await?.findings;
    ensure!(findings.is_empty(), "it differs from a replay: {findings:?}");
    for info in runtime.sessions(&SessionQuery::default()).await? {
        let session = runtime.find(&info.profile.id).await?;
        let mut checker = LogChecker::default();
        session.transcript().await?;
        for record in session.events(0, ALL).await? {
            checker.feed(&record.decode()?)?;
        }
    }
    Ok(())
}

/// Each session's export gives the events that the database has, and starts no work.
async fn import_exports(sample: &Path, database: &Runtime) -> Result<Vec<Record>> {
    let target = Runtime::builder(SqliteStore::in_memory().await?).scope(Scope::Nothing);
    let target = target.start().await?;
    let mut records = Vec::new();
    for info in database.sessions(&SessionQuery::default()).await? {
        let id = &info.profile.id;
        let stored = database.find(id).await?.events(0, ALL).await?;
        let export = fs::read(sample.join(format!("{id}.jsonl")))?;
        let session = target.import_file(&*export, Trust::Own).await?.session;
        let imported = session.events(0, stored.len()).await?;
        let agree = imported.iter().map(Record::decode).eq(stored.iter().map(Record::decode));
        ensure!(agree, "the export of {id} has other events than the database");
        let at_rest = matches!(session.info().await?.status, Status::Idle | Status::Failed);
        ensure!(at_rest, "the import of {id} owes work");
        records.extend(stored);
    }
    verify(&target).await?;
    Ok(records)
}

async fn resume(builder: RuntimeBuilder) -> Result<()> {
    let model = ScriptedProvider::responding(|_| "Resumed".into());
    let runtime = builder.provider(model).tools(tools()).start().await?;
    let request = runtime.find(APPROVAL).await?.requests().await?.pop();
    runtime.answer(request.context("the approval is gone")?.id, Answer::Allow, "xtask").await?;
    let approved = finish(&runtime, APPROVAL).await?;
    ensure!(matches!(approved, CallState::Completed { .. }), "the approved call is {approved:?}");
    let cut_off = finish(&runtime, CRASHED).await?;
    let unknown = matches!(&cut_off, CallState::Failed { error } if error.kind == FailureKind::UnknownOutcome);
    ensure!(unknown, "the call that the crash cut off is {cut_off:?}");
    runtime.shutdown(TIME_LIMIT).await;
    Ok(())
}

/// Awaits the session's answer, and returns what became of its call.
async fn finish(runtime: &Runtime, id: &str) -> Result<CallState> {
    let session = runtime.find(id).await?;
    let outcome = session.outcome("first").await?;
    ensure!(outcome.status == OutcomeStatus::Completed, "{id} has ended as {outcome:?}");
    let call = session.transcript().await?.into_iter().find_map(|message| match message.body {
        MessageBody::Assistant(step) => step.calls().next().cloned(),
        _ => None,
    });
    Ok(call.with_context(|| format!("{id} has lost its call"))?.state)
}
