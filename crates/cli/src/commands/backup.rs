//! `abide backup`.

use std::path::PathBuf;

use abide_runner::StoreError;
use serde_json::json;

use crate::{
    database::{Backend, DatabaseOption, IfMissing},
    error::{Error, Exit, Result},
    options::JsonOption,
    terminal,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The copy, which must not exist yet
    file: PathBuf,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.db.refuse_tenant()?;
        let database = self.db.open(IfMissing::Fail).await?;
        let result = match &database.backend {
            Backend::Sqlite(store) => store.backup(&self.file).await.map_err(|error| match error {
                StoreError::Refused(cause) => Error::Usage(cause),
                other => other.into(),
            }),
            Backend::Postgres(_) => Err(Error::usage("this is for SQLite; use `pg_dump`")),
        };
        database.close_after(result).await?;
        let file = self.file.display().to_string();
        if self.format.json {
            terminal::json(&json!({"file": file}))?
        } else {
            terminal::note(format!("Wrote {file}. Give it as --db to use it."))
        }
        Ok(Exit::Done)
    }
}
