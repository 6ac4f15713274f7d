//! `abide import --opencode`: one session after another, each whole or not at all.

use std::path::Path;

use abide_opencode::{Converted, Database};
use abide_runner::{Rejection, Runtime, Scope, Trust};
use serde::Serialize;
use serde_json::json;

use crate::{
    database::{DatabaseOption, IfMissing},
    error::{Error, Exit, Result},
    options::JsonOption,
    terminal,
    view::count,
};

const DIFFERS: &str = "it differs from the session of this id that is already here; to replace \
    that, `abide delete` it and import again";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Imported,
    Unchanged,
    Skipped,
}

/// What became of one session.
#[derive(Serialize)]
struct Entry {
    session: String,
    status: Status,
    /// What of it was left out, or why all of it was.
    skipped: Vec<String>,
}

pub(super) async fn import(
    path: &Path,
    trust: Trust,
    db: &DatabaseOption,
    format: JsonOption,
) -> Result<Exit> {
    let refused = |error| Error::usage(format!("cannot import {}: {error}", path.display()));
    let source = Database::open(path).map_err(refused)?;
    let ids = source.sessions().map_err(refused)?;
    let total = ids.len();
    terminal::note(format!("Reading {} of schema {}.", count(total, "session"), source.version()));

    let import_all = async |runtime: &Runtime| {
        let mut entries = Vec::new();
        for session in ids {
            let (status, skipped) = import_one(&source, &session, runtime, trust).await?;
            let entry = Entry { session, status, skipped };
            entry.announce(entries.len() + 1, total);
            entries.push(entry);
        }
        Ok(entries)
    };
    let entries = db.open(IfMissing::Create).await?.lend(Scope::Nothing, import_all).await?;

    let number = |status| entries.iter().filter(|entry| entry.status == status).count();
    let [imported, unchanged, skipped] =
        [Status::Imported, Status::Unchanged, Status::Skipped].map(number);
    if format.json {
        terminal::json(&json!({"schema": source.version(), "sessions": entries}))?
    } else {
        terminal::print(format!(
            "Imported {}; {unchanged} already here, {skipped} skipped.",
            count(imported, "session")
        ))?
    }
    Ok(if skipped == 0 { Exit::Done } else { Exit::Failed })
}

/// A fault of the session skips it. A fault of the store ends the command.
async fn import_one(
    source: &Database,
    id: &str,
    runtime: &Runtime,
    trust: Trust,
) -> Result<(Status, Vec<String>)> {
    use abide_runner::Error::InvalidLog;
    let Converted { log, blobs, skipped, .. } = match source.read(id, runtime.pool()) {
        Ok(converted) => converted,
        Err(error) => return Ok((Status::Skipped, vec![error.to_string()])),
    };
    let skipped = skipped.iter().map(ToString::to_string).collect();
    Ok(match runtime.import(&log, blobs, trust).await {
        Ok(copied) if copied.new_events == 0 => (Status::Unchanged, skipped),
        Ok(_) => (Status::Imported, skipped),
        Err(InvalidLog { cause: Rejection::Conflict(_), .. }) => {
            (Status::Skipped, vec![DIFFERS.into()])
        }
        Err(InvalidLog { cause, .. }) => (Status::Skipped, vec![cause.to_string()]),
        Err(error) => return Err(error.into()),
    })
}

impl Entry {
    fn announce(&self, number: usize, total: usize) {
        let (status, prefix) = match self.status {
            Status::Imported => ("imported", "left out: "),
            Status::Unchanged => ("already here", "left out: "),
            Status::Skipped => ("skipped", ""),
        };
        terminal::note(format!("[{number}/{total}] {}: {status}", self.session));
        self.skipped.iter().for_each(|what| terminal::note(format!("  {prefix}{what}")));
    }
}
