//! `abide interrupt`.

use abide_runner::{Scope, SessionId, Status};

use crate::{
    database::{DatabaseOption, IfMissing},
    error::{Exit, Result},
    options::JsonOption,
    terminal, view,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let database = self.db.open(IfMissing::Empty).await?;
        // If its owner is dead, this process settles what was open. That needs no model.
        let interrupt = database.lend(Scope::Requested, async |runtime| {
            let session = runtime.find(&self.session).await?;
            session.interrupt().await?;
            Ok(session.info().await?)
        });
        let info = interrupt.await?;
        if self.format.json {
            terminal::json(&info)?
        } else if info.status == Status::Running {
            terminal::note(format!("The interrupt is recorded, and {} is stopping.", self.session))
        } else {
            terminal::note(format!("Session {} is {}.", self.session, view::status(&info)))
        }
        Ok(Exit::Done)
    }
}
