//! The `abide` command: configuration, the terminal, and the one place that picks adapters.

mod commands;
mod config;
mod database;
mod draft;
mod drive;
mod error;
mod folders;
mod input;
mod listing;
mod money;
mod options;
mod recorder;
mod resolver;
mod settings;
mod signals;
mod telemetry;
mod terminal;
mod time;
mod toolbox;
mod view;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

use crate::{
    commands::Command,
    error::{Error, Exit, Result},
};

const EXIT_CODES: &str = "Exit codes: 0 done, 1 failed, 2 usage or configuration, 3 conflict, \
    4 waiting for a person, a callback or a timer, 5 parked, 130 interrupted, 143 terminated.";

/// Runs LLM agent sessions that survive crashes. Begin with `abide demo`.
#[derive(Parser)]
#[command(name = "abide", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| error.report()).into()
}

fn run(command: Command) -> Result<Exit> {
    let exporter = telemetry::Exporter::from_env()?;
    terminal::install_logger(command.logs_json(), exporter.as_ref())?;
    // The command has this thread to itself, so a slow terminal holds up no session.
    let executor = tokio::runtime::Runtime::new()
        .map_err(|error| Error::failed(format!("cannot start threads: {error}")))?;
    executor.block_on(command.run())
}
