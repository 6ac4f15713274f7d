//! The file of `abide export`.

use abide_runner::{Error, Runtime, Scope, Session, SessionQuery, Status, Trust};
use abide_testkit::{ManualClock, MemoryStore};
use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use serde_json::json;

/// A file is refused and leaves nothing, or gives a sound session that can be exported again.
pub(crate) fn check(file: &[u8]) -> Result<()> {
    crate::block_on(async {
        check_import(file, Trust::Own).await?;
        check_import(renumbered(file).as_bytes(), Trust::Own).await?;
        check_import(renumbered(file).as_bytes(), Trust::default()).await
    })
}

/// Repairs the numbering and the end marker, so that events can be dropped, repeated and swapped
/// and still reach the rules.
fn renumbered(file: &[u8]) -> String {
    let mut lines = vec![json!({ "format": "abide.session", "version": 1 })];
    let records = String::from_utf8_lossy(file);
    let records =
        records.lines().filter_map(|it| serde_json::from_str::<serde_json::Value>(it).ok());
    for (seq, mut record) in records.filter(|it| it.get("seq").is_some()).enumerate() {
        record["seq"] = seq.into();
        lines.push(record);
    }
    lines.push(json!({ "end": { "events": lines.len() - 1, "blobs": 0 } }));
    lines.iter().map(|line| format!("{line}\n")).collect()
}

async fn check_import(file: &[u8], trust: Trust) -> Result<()> {
    let runtime = start().await?;
    match runtime.import_file(file, trust).await {
        Ok(copied) => check_session(&copied.session).await,
        Err(error) => {
            ensure!(matches!(error, Error::InvalidFile { .. }), "the refusal is {error:?}");
            let stored = runtime.sessions(&SessionQuery::default()).await?;
            ensure!(stored.is_empty(), "a refused file left {stored:?}");
            Ok(())
        }
    }
}

async fn check_session(session: &Session) -> Result<()> {
    let info = session.info().await?;
    ensure!(info.status != Status::Running, "an import has started work: {info:?}");
    let finding = session.verify().await?;
    ensure!(finding.is_none(), "an import differs from its log: {finding:?}");
    let export: String = session.export().await?.try_collect().await?;
    let copy = start().await?.import_file(export.as_bytes(), Trust::Own).await?.session;
    ensure!(copy.transcript().await? == session.transcript().await?, "a second copy differs");
    Ok(())
}

async fn start() -> Result<Runtime> {
    let builder = Runtime::builder(MemoryStore::new()).scope(Scope::Nothing);
    Ok(builder.clock(ManualClock::new()).entropy(|| 0).start().await?)
}
