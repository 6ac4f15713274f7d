//! One file for each command.

mod acp;
mod answer;
mod backup;
mod chat;
mod compact;
mod completions;
mod delete;
mod demo;
mod diff;
mod export;
mod fork;
mod import;
mod interrupt;
mod log;
mod next_request;
mod rebuild;
mod requests;
mod resume;
mod retry;
mod revert;
mod run;
mod schedule;
mod serve;
mod sessions;
mod show;
mod token;
mod usage;
mod verify;

use crate::error::{Exit, Result};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Watch a session survive kill -9; needs no key or network
    Demo(demo::Args),
    /// Talk with an agent, and steer it while it works
    Chat(chat::Args),
    /// Send a prompt, and drive its session until it has an outcome
    Run(run::Args),
    /// Finish the work that a crash, an answer or --no-resume has left
    Resume(resume::Args),
    /// Run a session's failed last turn again, without repeating the prompt
    Retry(retry::Args),
    /// Have a session prompt itself at recurring times
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// Stop a session, whichever process runs it
    Interrupt(interrupt::Args),
    /// List the pending approvals and questions
    Requests(requests::Args),
    /// Let a tool call run
    Approve(answer::Approve),
    /// Refuse a tool call, or decline a question
    Deny(answer::Deny),
    /// Answer a question
    Answer(answer::Reply),
    /// List the sessions, newest first
    Sessions(sessions::Args),
    /// Print a session's transcript
    Show(show::Args),
    /// Print a session's events
    Log(log::Args),
    /// Print the body that a session would send to its model next; it sends nothing
    NextRequest(next_request::Args),
    /// Replace a session's older history with a summary; the log keeps everything
    Compact(compact::Args),
    /// Print the changes that a session has made to files, as a unified diff
    Diff(diff::Args),
    /// Go back to an earlier message, and with --files restore the files too
    Revert(revert::Args),
    /// Copy a conversation into a new session
    Fork(fork::Args),
    /// Print a session and its blobs as JSON Lines
    Export(export::Args),
    /// Store an exported session, a list of chat messages, or opencode's sessions; it starts no work
    Import(import::Args),
    /// Delete a session and its sub-agents for good
    Delete(delete::Delete),
    /// Delete the finished sessions that are older than a duration
    Prune(delete::Prune),
    /// Copy a SQLite database, even while it is in use
    Backup(backup::Args),
    /// Compare the stored tables with a replay of the log
    Verify(verify::Args),
    /// Compute the stored tables again from the log
    Rebuild(rebuild::Args),
    /// Serve the HTTP API and the inspector page, and run every session that is due
    Serve(serve::Args),
    /// Be an editor's agent, by the Agent Client Protocol on standard input and output
    Acp(acp::Args),
    /// Make a scoped token for the server, signed with ABIDE_SIGNING_KEY
    Token(token::Args),
    /// Add up tokens and money by model, tenant or day
    Usage(usage::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn logs_json(&self) -> bool {
        matches!(self, Self::Serve(args) if args.json)
    }

    pub(crate) async fn run(self) -> Result<Exit> {
        match self {
            Self::Demo(args) => args.run().await,
            Self::Chat(args) => args.run().await,
            Self::Run(args) => args.run().await,
            Self::Resume(args) => args.run().await,
            Self::Retry(args) => args.run().await,
            Self::Schedule(command) => command.run().await,
            Self::Interrupt(args) => args.run().await,
            Self::Requests(args) => args.run().await,
            Self::Approve(args) => args.run().await,
            Self::Deny(args) => args.run().await,
            Self::Answer(args) => args.run().await,
            Self::Sessions(args) => args.run().await,
            Self::Show(args) => args.run().await,
            Self::Log(args) => args.run().await,
            Self::NextRequest(args) => args.run().await,
            Self::Compact(args) => args.run().await,
            Self::Diff(args) => args.run().await,
            Self::Revert(args) => args.run().await,
            Self::Fork(args) => args.run().await,
            Self::Export(args) => args.run().await,
            Self::Import(args) => args.run().await,
            Self::Delete(args) => args.run().await,
            Self::Prune(args) => args.run().await,
            Self::Backup(args) => args.run().await,
            Self::Verify(args) => args.run().await,
            Self::Rebuild(args) => args.run().await,
            Self::Serve(args) => args.run().await,
            Self::Acp(args) => args.run().await,
            Self::Token(args) => args.run(),
            Self::Usage(args) => args.run().await,
            Self::Completions(args) => args.run(),
        }
    }
}
