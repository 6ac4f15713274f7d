//! `abide rebuild`.

use abide_runner::Scope;

use crate::{
    database::{DatabaseOption, IfMissing},
    error::{Exit, Result},
    options::JsonOption,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.db.refuse_tenant()?;
        let database = self.db.open(IfMissing::Fail).await?;
        let audit = database.lend(Scope::Nothing, async |it| Ok(it.rebuild().await?)).await?;
        super::verify::report("Rebuilt", &audit, self.format)
    }
}
