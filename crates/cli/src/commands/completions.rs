//! `abide completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{
    Cli,
    error::{Exit, Result},
    terminal,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub(crate) fn run(self) -> Result<Exit> {
        // The generator panics if a write fails, so it gets no pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "abide", &mut script);
        terminal::write(&String::from_utf8_lossy(&script).into())?;
        Ok(Exit::Done)
    }
}
