//! `abide show`.

use abide_runner::{ErrorKind, Input, Message, Request, Schedule, SessionId, SessionInfo};
use serde::Serialize;

use crate::{
    database::DatabaseOption,
    drive::children,
    error::{Exit, Result},
    options::JsonOption,
    terminal::{self, Safe, hint::SAME_PLACE, style},
    view::{self, child::Descendant},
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

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    info: SessionInfo,
    messages: Vec<Message>,
    inbox: Vec<Input>,
    requests: Vec<Request>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    schedules: Vec<Schedule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    descendants: Vec<Descendant>,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let read = self.db.inspect(async |runtime| {
            let session = runtime.find(&self.session).await?;
            Ok(Shown {
                info: session.info().await?,
                messages: session.transcript().await?,
                inbox: session.inbox().await?,
                requests: session.requests().await?,
                schedules: match session.schedules().await {
                    // A newer release has written to the session, and the rest can still be shown.
                    Err(error) if error.kind() == ErrorKind::Unrunnable => Vec::new(),
                    schedules => schedules?,
                },
                descendants: children::all(runtime, &session).await?,
            })
        });
        let shown = read.await?;
        if self.format.json {
            terminal::json(&shown)?
        } else {
            shown.print()?
        }
        Ok(Exit::Done)
    }
}

impl Shown {
    fn print(&self) -> Result<()> {
        let Self { info, messages, inbox, requests, schedules, descendants } = self;
        let profile = &info.profile;
        terminal::print(
            Safe::styled(style::STRONG, &profile.id).plain(format!(" is {}", view::status(info))),
        )?;
        let directory = profile.setup.directory.as_ref().map(|path| path.display().to_string());
        let tokens = Some(view::tokens(&info.usage));
        let below = Some(info.child_usage).filter(|usage| usage.total() > 0);
        let below = below.map(|usage| {
            format!("in sub-agents ({}), in all ({})", view::tokens(&usage), view::spending(info))
        });
        let parent =
            profile.caller.as_ref().map(|caller| format!("sub-agent of {}", caller.session));
        let facts =
            [parent, profile.agent.clone(), profile.model.clone(), directory, tokens, below];
        terminal::print(Safe::styled(
            style::FAINT,
            Vec::from_iter(facts.into_iter().flatten()).join(", "),
        ))?;

        let first_dropped = messages.iter().find(|it| info.revert.is_some_and(|to| it.seq > to));
        for message in messages {
            if first_dropped.is_some_and(|first| first.seq == message.seq) {
                let notice = format!(
                    "\nA revert is staged, which drops the messages below: `abide revert {} \
                     --commit{SAME_PLACE}`, or `--clear`.",
                    profile.id
                );
                terminal::print(Safe::styled(style::NOTICE, notice))?;
            }
            terminal::print("")?;
            view::message::describe(message).into_iter().try_for_each(terminal::print)?;
        }
        if !descendants.is_empty() {
            terminal::print(Safe::styled(style::STRONG, "\nsub-agents"))?;
            descendants.iter().try_for_each(|it| terminal::print(it.describe()))?;
        }
        if !schedules.is_empty() {
            terminal::print(Safe::styled(style::STRONG, "\nschedules"))?;
            schedules.iter().try_for_each(|it| terminal::print(view::schedule(it)))?;
        }
        for input in inbox {
            let time =
                input.prompt.at.map(|at| format!(", for {}", view::time(at))).unwrap_or_default();
            let heading = Safe::styled(style::STRONG, "\npending")
                .with(style::FAINT, format!(" {}{time}\n", input.id));
            terminal::print(heading.plain(input.prompt.text.trim_end()))?;
        }
        for request in requests {
            terminal::print(Safe::from("\n").then(view::request::describe(request)))?;
            terminal::print(if view::request::has_expired(request) {
                format!("`abide resume {}{SAME_PLACE}` goes on without it.", profile.id)
            } else {
                format!("Answer with {}.", view::request::commands(request))
            })?;
        }
        Ok(())
    }
}
