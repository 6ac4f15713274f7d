//! `abide retry`.

use abide_runner::{PromptId, Retry, Scope, SessionId};

use crate::{
    database::{DatabaseOption, IfMissing},
    drive::{Foreground, Output, Plan, SessionRuntime},
    error::{Exit, Result},
    options::{JsonOption, SessionOptions},
    signals::Signals,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    /// The retry's idempotency key: sent again, it is not run again
    #[arg(long, value_name = "ID")]
    id: Option<PromptId>,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
    #[command(flatten)]
    options: SessionOptions,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let database = self.db.open(IfMissing::Empty).await?;
        let plan = Plan::to_continue(&database, &self.session, &self.options).await?;
        let mut signals = Signals::catch()?;
        let local = plan.start(&database, Scope::Requested).await?;
        let result = self.drive(&local, &mut signals).await;
        local.stop(&mut signals).await;
        database.close_after(result).await
    }

    async fn drive(&self, local: &SessionRuntime, signals: &mut Signals) -> Result<Exit> {
        let output = if self.format.json { Output::Nothing } else { Output::Live };
        let foreground = Foreground::start(local, signals, output).await?;
        let receipt = local.ask(self.id.iter().fold(local.session.retry(), Retry::id)).await?;
        foreground.prompt(&receipt).await?.deliver(self.format.json)
    }
}
