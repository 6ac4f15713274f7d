//! Has the released program store sessions in every state, on both stores and as exports, and has
//! today's open them and carry them on.

mod kills;
mod program;
mod sessions;

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::program::Program;
use crate::{crash, postgres::Cluster};

/// What the released program showed before the upgrade.
struct Stored {
    list: Value,
    sessions: BTreeMap<&'static str, StoredSession>,
}

struct StoredSession {
    shown: Value,
    log: String,
    export: String,
}

pub(super) fn check(released: &Path, current: &Path) -> Result<()> {
    let cluster = Cluster::create()?;
    let url = cluster.url();
    // Each store's exports are imported into a new database of the other kind.
    let new_schema = format!("{url}&schema=imported");
    for (name, database, other) in
        [("SQLite", "abide.db", &*new_schema), ("PostgreSQL", &*url, "imported.db")]
    {
        let folder = tempfile::tempdir()?;
        let old = Program { binary: released, folder: folder.path(), database };
        let new = Program { binary: current, ..old };
        let model = sessions::start_model()?;
        sessions::store(old, &model)?;
        let stored = read(old)?;

        let kills = match name {
            "SQLite" => kills::on_sqlite(old, new, &stored)?,
            _ => kills::on_postgres(&cluster, old, new, &stored)?,
        };
        check_database(old, new, &stored).with_context(|| format!("on {name}"))?;
        check_exports(Program { database: other, ..new }, &stored)
            .with_context(|| format!("with the exports from {name}"))?;
        crash::check::requests(&model.received())?;
        println!(
            "compat: {} released sessions on {name}, and their exports, open whole and go on, after {kills} kills in the migration",
            stored.sessions.len()
        );
    }
    Ok(())
}

fn read(old: Program) -> Result<Stored> {
    let mut sessions = BTreeMap::new();
    for (id, status) in sessions::ALL {
        let shown = old.json(&["show", id])?;
        ensure!(shown["status"] == status, "{id} should be {status}: {shown}");
        let log = old.run(0, &["log", id, "--json"])?;
        sessions.insert(id, StoredSession { shown, log, export: old.run(0, &["export", id])? });
    }
    Ok(Stored { list: old.json(&["sessions"])?, sessions })
}

fn check_database(old: Program, new: Program, stored: &Stored) -> Result<()> {
    new.run(0, &["verify"])?;
    ensure_kept(&stored.list, &new.json(&["sessions"])?, "the list")?;
    for (id, before) in &stored.sessions {
        ensure!(new.run(0, &["log", id, "--json"])? == before.log, "the log of {id} differs");
        ensure_kept(&before.shown, &new.json(&["show", id])?, id)?;
    }
    let refusal = String::from_utf8(old.command(&["sessions"]).output()?.stderr)?;
    ensure!(refusal.contains("upgrade Abide"), "the released program says: {refusal}");

    sessions::carry_on(new)?;
    prompt_each(new)
}

fn check_exports(new: Program, stored: &Stored) -> Result<()> {
    let runs = || Vec::from_iter(stored.sessions.keys().map(|id| sessions::effects(new, id)));
    let runs_before = runs();
    for (id, before) in &stored.sessions {
        fs::write(new.folder.join("export.jsonl"), &before.export)?;
        new.run(0, &["import", "export.jsonl", "--keep-setup"])?;
        let log = new.run(0, &["log", id, "--json"])?;
        ensure!(log.starts_with(&before.log), "the import of {id} lacks some of its events");
    }
    prompt_each(new)?;
    ensure!(runs() == runs_before, "an import has run a command again");
    Ok(())
}

fn prompt_each(new: Program) -> Result<()> {
    for (id, _) in sessions::ALL {
        let session = format!("--session={id}");
        sessions::ensure_done(new, &["run", "Go on", &session, "--token-budget=1000000"])?;
    }
    new.run(0, &["verify"]).map(drop)
}

/// Today's program may add fields and fill those that were null. It must show the rest unchanged.
fn ensure_kept(old: &Value, new: &Value, place: &str) -> Result<()> {
    match (old, new) {
        (Value::Null, _) => Ok(()),
        (Value::Object(fields), _) => fields
            .iter()
            .try_for_each(|(key, old)| ensure_kept(old, &new[key], &format!("{place}.{key}"))),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).try_for_each(|(old, new)| ensure_kept(old, new, place))
        }
        _ => {
            ensure!(old == new, "{place} was {old}, and is {new}");
            Ok(())
        }
    }
}

fn wait_until(what: &str, mut has_happened: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !has_happened()? {
        ensure!(start.elapsed() < Duration::from_secs(60), "it never happened that {what}");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
