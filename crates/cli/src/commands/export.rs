//! `abide export`.

use abide_runner::SessionId;
use futures_util::TryStreamExt;

use crate::{
    database::DatabaseOption,
    error::{Exit, Result},
    options::JsonOption,
    terminal,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    #[command(flatten)]
    db: DatabaseOption,
    /// An export is JSON with or without it.
    #[command(flatten)]
    _format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let export = self.db.inspect(async |runtime| {
            let mut lines = runtime.find(&self.session).await?.export().await?;
            while let Some(line) = lines.try_next().await? {
                terminal::json_text(line.trim_end())?;
            }
            Ok(Exit::Done)
        });
        export.await
    }
}
