//! `abide import`.

mod messages;
mod opencode;

use std::path::{Path, PathBuf};

use abide_runner::{Copied, Rejection, Runtime, Scope, SessionId, Trust};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use crate::{
    database::{DatabaseOption, IfMissing},
    error::{Error, Exit, Result},
    options::JsonOption,
    terminal,
    view::count,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What `abide export` wrote, or a Chat Completions `messages` array; - reads standard input
    file: PathBuf,
    /// The session to make of a `messages` array [default: a new one]
    #[arg(long, value_name = "ID", conflicts_with_all = ["opencode", "keep_setup"])]
    session: Option<SessionId>,
    /// FILE is a database of opencode 1 or 2: import all its sessions
    #[arg(long)]
    opencode: bool,
    /// Keep the file's directory, base URL, configuration, agent and allowed tools. Only for a
    /// file of your own
    #[arg(long)]
    keep_setup: bool,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let trust = if self.keep_setup { Trust::Own } else { Trust::Data };
        if self.opencode {
            return opencode::import(&self.file, trust, &self.db, self.format).await;
        }
        let mut file = BufReader::new(open(&self.file).await?);
        let unreadable =
            |error| Error::usage(format!("cannot read {}: {error}", self.file.display()));
        if messages::begins(file.fill_buf().await.map_err(unreadable)?) {
            return messages::import(file, self.session, &self.db, self.format).await;
        }
        if self.session.is_some() {
            return Err(Error::usage(
                "--session is for a JSON array of messages, and the file does not begin with `[`",
            ));
        }
        let database = self.db.open(IfMissing::Create).await?;
        let import = database.lend(Scope::Nothing, async |runtime| {
            let Copied { session, new_events, .. } = runtime.import_file(file, trust).await?;
            Ok((session.id().clone(), new_events))
        });
        let (id, new_events) = import.await?;
        if self.format.json {
            terminal::json(&json!({"session": id, "newEvents": new_events}))?;
            return Ok(Exit::Done);
        }
        terminal::note(match (new_events, trust) {
            (0, _) => format!("Session {id} is already here. Nothing has changed."),
            (_, Trust::Own) => format!("Imported {} into {id}.", count(new_events, "event")),
            _ => format!(
                "Imported {} into {id}, without the file's directory, base URL, configuration, \
                 agent or allowed tools.",
                count(new_events, "event")
            ),
        });
        terminal::print(&id)?;
        Ok(Exit::Done)
    }
}

async fn open(path: &Path) -> Result<Box<dyn AsyncRead + Unpin>> {
    if path == "-" {
        return Ok(Box::new(tokio::io::stdin()));
    }
    let unreadable = |error| Error::usage(format!("cannot read {}: {error}", path.display()));
    let file = tokio::fs::File::open(path).await.map_err(unreadable)?;
    let limit = Runtime::MAX_IMPORT_BYTES;
    if file.metadata().await.map_err(unreadable)?.len() > limit as u64 {
        return Err(Rejection::TooLarge { what: "file", limit }.into());
    }
    Ok(Box::new(file))
}
