//! `abide show`.

use abide_runner::{Input, Message, Request, SessionId, SessionInfo};
use serde::Serialize;

use crate::{
    database::DatabaseOption,
    error::{Exit, Result},
    options::JsonOption,
    terminal::{self, Safe, style},
    view,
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
        let Self { info, messages, inbox, requests } = self;
        let profile = &info.profile;
        terminal::print(
            Safe::styled(style::STRONG, &profile.id).plain(format!(" is {}", view::status(info))),
        )?;
        let directory = profile.setup.directory.as_ref().map(|path| path.display().to_string());
        let tokens = Some(view::tokens(&info.usage));
        let facts = [profile.agent.clone(), profile.model.clone(), directory, tokens];
        terminal::print(Safe::styled(
            style::FAINT,
            Vec::from_iter(facts.into_iter().flatten()).join(", "),
        ))?;

        let first_dropped = messages.iter().find(|it| info.revert.is_some_and(|to| it.seq > to));
        for message in messages {
            if first_dropped.is_some_and(|first| first.seq == message.seq) {
                let notice = format!(
                    "\nA revert is staged, which drops the messages below: `abide revert {} \
                     --commit`, or `--clear`.",
                    profile.id
                );
                terminal::print(Safe::styled(style::NOTICE, notice))?;
            }
            terminal::print("")?;
            view::message::describe(message).into_iter().try_for_each(terminal::print)?;
        }
        for input in inbox {
            let heading = Safe::styled(style::STRONG, "\npending")
                .with(style::FAINT, format!(" {}\n", input.id));
            terminal::print(heading.plain(input.prompt.text.trim_end()))?;
        }
        for request in requests {
            terminal::print(Safe::from("\n").then(view::request::describe(request)))?;
            terminal::print(format!("Answer with {}.", view::request::commands(request)))?;
        }
        Ok(())
    }
}
