//! `abide chat`: a conversation in which the person can type at any time.

mod conversation;
mod editor;
mod keys;
mod layout;
mod line;
mod mentions;
mod raw_terminal;
mod screen;
mod shell;
mod undo;
mod wrap;

use std::io::{self, IsTerminal};

use abide_runner::{Scope, Status};
use conversation::Conversation;

use crate::{
    database::DatabaseOption,
    drive::{Plan, SessionRuntime, TERMINATION_GRACE},
    error::{Error, Exit, Result},
    options::{SessionChoice, SessionOptions},
    signals::Signals,
    terminal::{self, hint::SAME_PLACE},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    session: SessionChoice,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    options: SessionOptions,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Err(Error::usage("a chat needs a terminal: in a script, use `abide run -`"));
        }
        let id = self.session.resolve(&self.db, &self.options).await?;
        let (database, plan) = Plan::to_prompt(&self.db, id.as_ref(), &self.options, true).await?;
        let mut signals = Signals::catch()?;
        let local = plan.start(&database, Scope::Requested).await?;
        let result = converse(&local, &mut signals, id.is_none()).await;
        local.stop(&mut signals).await;
        database.close_after(result).await
    }
}

async fn converse(local: &SessionRuntime, signals: &mut Signals, is_unnamed: bool) -> Result<Exit> {
    let result = async { Conversation::start(local).await?.run(signals).await }.await;
    let session = &local.session;
    if is_unnamed && session.info().await?.title.is_none() && session.transcript().await?.is_empty()
    {
        session.delete().await?;
        return result;
    }
    tokio::select! {
        () = local.runtime.shutdown(TERMINATION_GRACE) => {}
        _ = signals.next() => {}
    }
    let id = session.id();
    if session.info().await?.status == Status::Running {
        terminal::note(format!("Work is unfinished. `abide resume {id}{SAME_PLACE}` finishes it."));
    }
    terminal::note(format!("`abide chat --session {id}{SAME_PLACE}` continues this conversation."));
    result
}
