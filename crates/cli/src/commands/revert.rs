//! `abide revert`.

use abide_runner::{MessageQuery, Runtime, Seq, Session, SessionId};
use serde_json::json;

use crate::{
    database::DatabaseOption,
    error::{Error, Exit, Result},
    options::JsonOption,
    terminal::{self, hint::SAME_PLACE},
    view::{call, count, restore},
};

const FILES: &str =
    "Files are not restored without --files, and no other effect of a tool is undone.";

#[derive(Debug, clap::Args)]
#[command(after_help = FILES)]
#[command(group = clap::ArgGroup::new("action").required(true).multiple(true))]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    /// Stage going back to this message, as `abide show` numbers it; 0 keeps none
    #[arg(long, value_name = "MESSAGE", group = "action")]
    to: Option<Seq>,
    /// Carry out the staged revert, or with --to do both at once
    #[arg(long, group = "action")]
    commit: bool,
    /// As --commit, and also restore the files that write and edit have changed since
    #[arg(long, group = "action")]
    files: bool,
    /// Drop the staged revert
    #[arg(long, group = "action", conflicts_with_all = ["to", "commit", "files"])]
    clear: bool,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        if self.files {
            return self.revert_with_files().await;
        }
        let revert = async |runtime: &Runtime| {
            let session = runtime.find(&self.session).await?;
            Ok((self.revert(&session).await?, session.info().await?))
        };
        let (note, info) = self.db.inspect(revert).await?;
        terminal::note(note);
        if self.format.json {
            let session = &info.profile.id;
            let staged = info.revert;
            terminal::json(&json!({"session": session, "staged": staged, "filesRestored": false}))?;
        }
        Ok(Exit::Done)
    }

    async fn revert_with_files(&self) -> Result<Exit> {
        let revert = async |runtime: &Runtime| {
            let session = runtime.find(&self.session).await?;
            let to = self.to.or(session.info().await?.revert).ok_or_else(|| {
                Error::usage("name the last message to keep with --to, or give --to 0 to keep none")
            })?;
            Ok(session.revert_with_files(to).await?)
        };
        let restored = self.db.inspect(revert).await?;
        terminal::note(format!("Reverted {}. Its log keeps everything.", self.session));
        terminal::note(restore::describe(&restored));
        if self.format.json {
            let calls = restore::lasting_calls(&restored)
                .map(|it| json!({"tool": it.name, "input": call::parse(&it.arguments)}));
            terminal::json(&json!({
                "session": self.session,
                "staged": null,
                "filesRestored": true,
                "files": restored.files,
                "left": restored.left,
                "notUndone": Vec::from_iter(calls),
            }))?;
        }
        Ok(if restored.left.is_empty() { Exit::Done } else { Exit::Failed })
    }

    /// Returns what to tell the user.
    async fn revert(&self, session: &Session) -> Result<String> {
        let id = session.id();
        if self.clear {
            session.clear_revert().await?;
            return Ok(format!("Session {id} has no staged revert now."));
        }
        if let Some(to) = self.to {
            session.stage_revert(to).await?;
        }
        let after = session.info().await?.revert;
        if self.commit {
            session.commit_revert().await?;
            return Ok(format!("Reverted {id}. Its log keeps everything.\n{FILES}"));
        }
        let later = MessageQuery::default().after(after).limit(i32::MAX as usize);
        let later = count(session.messages(&later).await?.len(), "later message");
        Ok(format!(
            "Staged: {id} has {later}. It takes no prompt until `abide revert {id} --commit{SAME_PLACE}` or \
             `--clear`.\n{FILES}"
        ))
    }
}
