//! `abide schedule`: prompts that a session sends itself at recurring times.

use abide_runner::{Schedule, Scope, SessionId};
use jiff::tz::TimeZone;
use serde_json::json;

use crate::{
    database::DatabaseOption,
    drive::Plan,
    error::{Error, Exit, Result},
    options::{JsonOption, SessionOptions},
    signals::Signals,
    terminal, view,
};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Add a schedule, or replace the one of this name; it creates the session if need be
    Set(Box<Set>),
    /// List a session's schedules
    List(Target),
    /// Remove a schedule
    Remove(Remove),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Target {
    /// The session
    session: SessionId,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Set {
    #[command(flatten)]
    target: Target,
    /// The schedule's name
    name: String,
    /// The text of each prompt
    text: String,
    /// When it fires, such as "0 9 * * MON-FRI"
    #[arg(long, value_name = "EXPRESSION")]
    cron: String,
    /// The time zone that it is read in, such as Europe/Paris [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    #[command(flatten)]
    options: SessionOptions,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Remove {
    #[command(flatten)]
    target: Target,
    /// The schedule's name
    name: String,
}

impl Command {
    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Set(args) => args.run().await,
            Self::List(target) => target.list().await,
            Self::Remove(args) => args.run().await,
        }
        .map(|()| Exit::Done)
    }
}

impl Set {
    async fn run(self) -> Result<()> {
        let Self { target: Target { session, db, format }, name, text, cron, timezone, options } =
            self;
        let timezone = timezone
            .or_else(|| TimeZone::system().iana_name().map(Into::into))
            .ok_or_else(|| Error::usage("this machine's time zone has no name: give --timezone"))?;
        // Checked first, so that a mistake leaves no empty session behind.
        abide_runner::check_schedule(&name, &cron, &timezone, &text)?;
        let (database, plan) = Plan::to_prompt(&db, Some(&session), &options, false).await?;
        let local = plan.start(&database, Scope::Nothing).await?;
        let set = local.ask(local.session.set_schedule(&name, &cron, &timezone, text)).await;
        local.stop(&mut Signals::catch()?).await;
        let schedule = database.close_after(set).await?;
        if format.json {
            return terminal::json(&schedule);
        }
        let next = view::time(schedule.next);
        terminal::note(format!(
            "{name} next fires at {next}, local time. `abide serve` runs schedules."
        ));
        Ok(())
    }
}

impl Target {
    async fn list(self) -> Result<()> {
        let read =
            self.db.inspect(async |it| Ok(it.find(&self.session).await?.schedules().await?));
        let schedules: Vec<Schedule> = read.await?;
        if self.format.json {
            return terminal::json(&schedules);
        }
        if schedules.is_empty() {
            terminal::note("The session has no schedule. `abide schedule set` adds one.");
        }
        schedules.iter().try_for_each(|schedule| terminal::print(view::schedule(schedule)))
    }
}

impl Remove {
    async fn run(self) -> Result<()> {
        let Self { target: Target { session, db, format }, name } = self;
        db.inspect(async |it| Ok(it.find(&session).await?.remove_schedule(&name).await?)).await?;
        if format.json {
            return terminal::json(&json!({ "removed": name }));
        }
        terminal::note(format!("Removed {name}."));
        Ok(())
    }
}
