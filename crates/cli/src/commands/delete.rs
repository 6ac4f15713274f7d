//! `abide delete` and `abide prune`.

use std::time::Duration;

use abide_runner::{Pruned, Runtime, Scope, SessionId};
use serde_json::json;

use crate::{
    database::{Backend, DatabaseOption, IfMissing},
    error::{Error, Exit, Result},
    options::JsonOption,
    terminal,
    view::count,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Delete {
    /// The session
    session: SessionId,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Prune {
    /// How long ago a session's last event must be, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// List the sessions that would go, and delete none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
struct Options {
    /// Leave the freed space in the SQLite file, for new sessions. Giving it back rewrites the
    /// file, and running sessions wait meanwhile
    #[arg(long)]
    no_vacuum: bool,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

impl Delete {
    pub(crate) async fn run(self) -> Result<Exit> {
        let Self { session, options } = &self;
        options
            .delete(async |runtime| {
                runtime.find(session).await?.delete().await?;
                if options.format.json {
                    terminal::json(&json!({"deleted": [session]}))?
                } else {
                    terminal::note(format!("Deleted {session}."))
                }
                Ok(true)
            })
            .await
    }
}

impl Prune {
    pub(crate) async fn run(self) -> Result<Exit> {
        use abide_runner::Prune::{Delete, DryRun};
        let prune = async |runtime: &Runtime| {
            let mode = if self.dry_run { DryRun } else { Delete };
            let pruned = runtime.prune(self.older_than, mode).await?;
            self.report(&pruned)?;
            Ok(!self.dry_run && !pruned.deleted.is_empty())
        };
        self.options.delete(prune).await
    }

    fn report(&self, Pruned { deleted, kept, .. }: &Pruned) -> Result<()> {
        if self.options.format.json {
            return terminal::json(
                &json!({"dryRun": self.dry_run, "deleted": deleted, "kept": kept}),
            );
        }
        deleted.iter().try_for_each(terminal::print)?;
        kept.iter().for_each(|id| {
            terminal::note(format!(
                "Kept {id}: it is not finished, has a schedule, or cannot be read."
            ))
        });
        let verb = if self.dry_run { "Would delete" } else { "Deleted" };
        terminal::note(format!("{verb} {}.", count(deleted.len(), "session")));
        Ok(())
    }
}

impl Options {
    /// Gives the space back if `work` says that it has deleted something.
    async fn delete(&self, work: impl AsyncFnOnce(&Runtime) -> Result<bool>) -> Result<Exit> {
        let database = self.db.open(IfMissing::Empty).await?;
        let handle = database.clone();
        let delete = async |runtime: &Runtime| {
            // PostgreSQL vacuums by itself.
            if work(runtime).await?
                && !self.no_vacuum
                && let Backend::Sqlite(store) = handle.backend
            {
                store.vacuum().await.map_err(|error| {
                    Error::failed(format!("the freed space stays in the file, because {error}"))
                })?;
            }
            Ok(Exit::Done)
        };
        database.lend(Scope::Nothing, delete).await
    }
}
