//! `abide compact`.

use abide_runner::{
    Compacted, FailureKind, Outcome, OutcomeStatus, Scope, SessionId, Status, Verdict,
};

use crate::{
    database::{DatabaseOption, IfMissing},
    drive::{Foreground, Output, Plan, SessionRuntime},
    error::{Error, Exit, Result},
    options::{JsonOption, SessionOptions},
    signals::Signals,
    terminal,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The session
    session: SessionId,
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
        let plan =
            Plan::to_continue(&database, &self.session, &self.options, self.options.resolver())
                .await?;
        let mut signals = Signals::catch()?;
        let local = plan.start(&database, Scope::Requested).await?;
        let result = self.drive(&local, &mut signals).await;
        local.stop(&mut signals).await;
        database.close_after(result).await
    }

    async fn drive(&self, local: &SessionRuntime, signals: &mut Signals) -> Result<Exit> {
        let output = if self.format.json { Output::Nothing } else { Output::Live };
        let mut foreground = Foreground::start(local, signals, output).await?;
        let compacted = foreground.during(local.ask(local.session.compact())).await?.transpose()?;
        match compacted {
            Some(Compacted::Summarized) if self.format.json => {
                terminal::json(&local.session.info().await?).map(|()| Exit::Done)
            }
            Some(Compacted::Summarized) => Ok(Exit::Done),
            Some(Compacted::Failed(error)) if error.kind == FailureKind::Interrupted => {
                let verdict = Verdict::new(OutcomeStatus::Interrupted, None, None);
                let outcome = Outcome::new(verdict, String::new(), None);
                foreground.report(Some(outcome), None).await?.deliver(self.format.json)
            }
            Some(Compacted::Failed(error)) => {
                Err(Error::failed(format!("the history stays as it was, with no summary: {error}")))
            }
            Some(Compacted::NotYet)
                if matches!(
                    local.session.info().await?.status,
                    Status::Waiting | Status::Parked
                ) =>
            {
                terminal::note("The history is summarized once the session goes on.");
                foreground.report(None, None).await?.deliver(self.format.json)
            }
            _ => foreground.report(None, None).await?.deliver(self.format.json),
        }
    }
}
