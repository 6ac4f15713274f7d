//! `abide resume`: one session with all its pending input, or the work that is already requested.

use abide_runner::{Scope, SessionId, SessionQuery, Status};

use super::sessions;
use crate::{
    database::{Database, DatabaseOption, IfMissing, POOL},
    drive::{Foreground, Output, Plan, SessionRuntime},
    error::{Exit, Result},
    folders,
    options::{JsonOption, SessionOptions},
    signals::Signals,
    terminal::{self, Safe, style},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run all its pending input, and unpark it [default: only finish the work that is already
    /// requested, in this directory's sessions]
    session: Option<SessionId>,
    /// Finish the requested work of every directory
    #[arg(long, conflicts_with_all = ["session", "dir"])]
    all: bool,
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
        let mut signals = Signals::catch()?;
        let result = match &self.session {
            Some(id) => self.resume_tree(&database, id, &mut signals).await,
            None => self.resume_unfinished(&database, &mut signals).await,
        };
        database.close_after(result).await
    }

    /// A sub-agent goes on with the session that began it.
    async fn resume_tree(
        &self,
        db: &Database,
        id: &SessionId,
        signals: &mut Signals,
    ) -> Result<Exit> {
        let root =
            db.start(db.runtime(Scope::Nothing)).await?.find(id).await?.root().await?.id().clone();
        if root != *id {
            terminal::note(format!("{id} is a sub-agent, so this command applies to {root}."));
        }
        self.resume(db, &root, signals).await
    }

    /// One session's trouble does not stop the others. The first trouble gives the exit code.
    async fn resume_unfinished(&self, database: &Database, signals: &mut Signals) -> Result<Exit> {
        let unfinished = self.unfinished(database).await?;
        if unfinished.is_empty() {
            let place = if self.all { "" } else { " in this directory; --all looks everywhere" };
            terminal::note(format!("There is no unfinished work{place}."));
        }
        let mut first_trouble = None;
        for id in &unfinished {
            if !self.format.json {
                terminal::note(Safe::styled(style::FAINT, format!("Session {id}")));
            }
            let exit = self.resume(database, id, signals).await.unwrap_or_else(|e| e.report());
            if let Some(stop) = signals.last() {
                return Ok(stop.into());
            }
            first_trouble = first_trouble.or(Some(exit).filter(|exit| *exit != Exit::Done));
        }
        Ok(first_trouble.unwrap_or(Exit::Done))
    }

    /// Those that can go on come first, so that none waits behind a question.
    async fn unfinished(&self, database: &Database) -> Result<Vec<SessionId>> {
        let here =
            (!self.all).then(|| folders::working(self.options.dir.as_deref())).transpose()?;
        let runtime = database.start(database.runtime(Scope::Nothing)).await?;
        let mut ids = Vec::new();
        for status in [Status::Running, Status::Waiting, Status::Parked] {
            for info in sessions::list(&runtime, SessionQuery::default().status(status), usize::MAX)
                .await?
                .into_iter()
                .rev()
            {
                let profile = &info.profile;
                let near = here.is_none() || profile.setup.directory == here;
                if near && profile.pool == POOL {
                    let root = runtime.find(&profile.id).await?.root().await?;
                    // A child whose root has finished has only to note that its outcome has arrived.
                    let is_awaited =
                        profile.caller.is_none() || !root.info().await?.children.is_empty();
                    let id = if is_awaited { root.id() } else { &profile.id };
                    if !ids.contains(id) {
                        ids.push(id.clone());
                    }
                }
            }
        }
        Ok(ids)
    }

    async fn resume(&self, db: &Database, id: &SessionId, signals: &mut Signals) -> Result<Exit> {
        let local =
            Plan::to_continue(db, id, &self.options).await?.start(db, Scope::Requested).await?;
        let result = self.drive(&local, signals).await;
        local.stop(signals).await;
        result
    }

    async fn drive(&self, local: &SessionRuntime, signals: &mut Signals) -> Result<Exit> {
        let output = if self.format.json { Output::Nothing } else { Output::Live };
        let foreground = Foreground::start(local, signals, output).await?;
        if self.session.is_some() {
            local.ask(local.session.wake()).await?;
        }
        foreground.all_work().await?.deliver(self.format.json)
    }
}
