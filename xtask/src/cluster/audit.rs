//! Holds the stored sessions to what the clients were told and to what the commands did.

use abide_runner::{Message, Runtime, Scope};
use abide_store_postgres::PostgresStore;
use abide_testkit::LogChecker;
use anyhow::{Context, Result};

use super::report;
use crate::crash::check;

/// A session, and the prompts that a node has acknowledged for it.
pub(super) type Acknowledged = (String, &'static [&'static str]);

pub(super) fn sessions(database: &str, sent: &[Acknowledged], effects: &str) -> Result<()> {
    let messages = crate::block_on(async {
        let store = PostgresStore::connect(database).await?;
        let runtime = Runtime::builder(store).scope(Scope::Nothing).start().await?;
        let mut messages = Vec::new();
        for (id, prompts) in sent {
            let checked = session(&runtime, id, prompts).await;
            messages.extend(checked.with_context(|| format!("in the session {id}"))?);
        }
        anyhow::Ok(messages)
    })?;
    let cut_off = check::effects(effects, &messages)?;
    report(sent.len(), "sessions finished, each with a sound log");
    let prompts: usize = sent.iter().map(|(_, prompts)| prompts.len()).sum();
    report(prompts, "acknowledged prompts, each answered once");
    report(effects.lines().count(), "effects, none repeated");
    report(cut_off, "of them by a call that was cut off, and is recorded as unknown");
    Ok(())
}

async fn session(runtime: &Runtime, id: &str, prompts: &[&str]) -> Result<Vec<Message>> {
    let session = runtime.find(id).await?;
    let mut checker = LogChecker::default();
    let mut next = 0;
    loop {
        let page = session.events(next, 1000).await?;
        let Some(last) = page.last() else { break };
        next = last.seq + 1;
        page.iter().try_for_each(|record| anyhow::Ok(checker.feed(&record.decode()?)?))?;
    }
    checker.check_finished()?;
    let messages = session.transcript().await?;
    check::prompts(&Vec::from_iter(prompts.iter().map(ToString::to_string)), &messages)?;
    Ok(messages)
}
