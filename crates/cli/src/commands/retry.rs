//! `abide retry`.

use abide_runner::{PromptId, Retry, Scope, SessionId};

use crate::{
    database::{DatabaseOption, IfMissing},
    drive::{Attempt, Foreground, Output, Plan, Report, SessionRuntime},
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
        let json = self.format.json;
        let mut attempt = Attempt { session: self.session.clone(), id: self.id.clone(), json };
        let start = async {
            let database = self.db.open(IfMissing::Empty).await?;
            let plan =
                Plan::to_continue(&database, &self.session, &self.options, self.options.resolver())
                    .await?;
            let signals = Signals::catch()?;
            Ok((plan.start(&database, Scope::Requested).await?, database, signals))
        };
        let (local, database, mut signals) = start.await.map_err(|error| attempt.failed(error))?;
        let report = self.drive(&local, &mut signals, &mut attempt).await;
        let result = report.map_err(|error| attempt.failed(error)).and_then(|it| it.deliver(json));
        local.stop(&mut signals).await;
        database.close_after(result).await
    }

    async fn drive(
        &self,
        local: &SessionRuntime,
        signals: &mut Signals,
        attempt: &mut Attempt,
    ) -> Result<Report> {
        let foreground = Foreground::start(local, signals, Output::of(self.format)).await?;
        let receipt = local.ask(self.id.iter().fold(local.session.retry(), Retry::id)).await?;
        attempt.id = Some(receipt.id().clone());
        foreground.prompt(&receipt).await
    }
}
