//! `abide diff`.

use std::io::{self, IsTerminal};

use abide_runner::SessionId;
use anstyle::Style;
use futures_util::TryStreamExt;

use crate::{
    database::DatabaseOption,
    error::{Exit, Result},
    terminal::{self, Safe, style},
    view::patch,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "It shows what write and edit did, and not what shell commands did.")]
pub(crate) struct Args {
    /// The session
    session: SessionId,
    #[command(flatten)]
    db: DatabaseOption,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        self.db
            .inspect(async |runtime| {
                let mut changes = runtime.find(&self.session).await?.changed_files().await?;
                let mut is_empty = true;
                while let Some(change) = changes.try_next().await? {
                    let patch = patch::unified(&change);
                    is_empty &= patch.is_empty();
                    print(&patch)?;
                }
                if is_empty {
                    terminal::note(format!(
                        "{} has changed no file with write or edit.",
                        self.session
                    ));
                }
                Ok(Exit::Done)
            })
            .await
    }
}

/// A patch that goes to a file or a program must be exact, or it would not apply.
fn print(patch: &str) -> Result<()> {
    if !io::stdout().is_terminal() {
        return terminal::write_exact(patch);
    }
    patch.lines().try_for_each(|line| {
        let style = match line.chars().next() {
            Some('-') => style::BAD,
            Some('+') => style::GOOD,
            Some('@') => style::CALL,
            _ => Style::new(),
        };
        terminal::print(Safe::styled(style, line))
    })
}
