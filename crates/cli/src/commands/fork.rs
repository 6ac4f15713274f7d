//! `abide fork`.

use abide_runner::{Seq, SessionId};

use crate::{
    database::DatabaseOption,
    drive,
    error::{Exit, Result},
    options::JsonOption,
    terminal,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    /// The last message to copy, as `abide show` numbers it [default: all]
    #[arg(long, value_name = "MESSAGE")]
    at: Option<Seq>,
    /// The new session's id [default: a new one]
    #[arg(long = "as", value_name = "ID")]
    id: Option<SessionId>,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let id = self.id.unwrap_or_else(drive::new_id);
        let fork = self.db.inspect(async |runtime| {
            let parent = runtime.find(&self.session).await?;
            Ok(parent.fork().at(self.at).id(id.as_str()).await?.info().await?)
        });
        let info = fork.await?;
        if self.format.json {
            terminal::json(&info)?;
        } else {
            let parent = &self.session;
            terminal::note(format!(
                "Forked {parent}. Both work on the same files: none is copied."
            ));
            terminal::print(&id)?;
        }
        Ok(Exit::Done)
    }
}
