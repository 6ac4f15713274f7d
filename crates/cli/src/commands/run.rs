//! `abide run`: one prompt, to its outcome.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use abide_runner::{Clock, Delivery, Prompt, PromptId, Receipt, Scope, SystemClock, Timestamp};

use crate::{
    database::DatabaseOption,
    draft::{Draft, STDIN},
    drive::{Attempt, Foreground, Output, Plan, Report, SessionRuntime, new_id},
    error::{Error, Exit, Result},
    input,
    options::{JsonOption, SessionChoice, SessionOptions},
    signals::Signals,
    terminal::{self, Safe, hint::SAME_PLACE, style},
    view,
};

const MAX_SCHEMA_BYTES: usize = 1 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to ask; - reads it from standard input
    prompt: String,
    #[command(flatten)]
    session: SessionChoice,
    /// The prompt's idempotency key: sent again to its session, it is not run again
    #[arg(long, value_name = "ID")]
    id: Option<PromptId>,
    /// Wait for the current work to finish, instead of steering it
    #[arg(long)]
    queue: bool,
    /// Only admit the prompt; `abide resume SESSION` runs it
    #[arg(long)]
    no_resume: bool,
    /// Admit the prompt for this long from now, such as 2h, and return
    #[arg(long = "in", value_name = "DURATION", value_parser = humantime::parse_duration)]
    delay: Option<Duration>,
    /// Admit the prompt for this time, such as "2030-01-31 09:00" (local) or RFC 3339, and return
    #[arg(long, value_name = "TIME", value_parser = crate::time::parse, conflicts_with = "delay")]
    at: Option<Timestamp>,
    /// Attach a text file or a PDF; - is standard input; repeatable
    #[arg(long, value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Attach a PNG or JPEG; repeatable
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Demand an answer that matches this JSON Schema, and print only that
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    #[command(flatten)]
    db: DatabaseOption,
    #[command(flatten)]
    format: JsonOption,
    #[command(flatten)]
    options: SessionOptions,
}

impl Args {
    pub(crate) async fn run(self) -> Result<Exit> {
        let draft = self.draft()?;
        let json = self.format.json;
        let session = self.session.resolve(&self.db, &self.options).await?.unwrap_or_else(new_id);
        let mut attempt = Attempt { session, id: self.id.clone(), json };
        let start = async {
            let runs = !self.no_resume && draft.prompt.at.is_none();
            let (database, plan) =
                Plan::to_prompt(&self.db, Some(&attempt.session), &self.options, runs).await?;
            let signals = Signals::catch()?;
            let scope = if runs { Scope::Requested } else { Scope::Nothing };
            Ok((plan.start(&database, scope).await?, database, signals))
        };
        let (local, database, mut signals) = start.await.map_err(|error| attempt.failed(error))?;
        let report = self.drive(&local, &mut signals, draft, &mut attempt).await;
        let result = report.map_err(|error| attempt.failed(error)).and_then(|it| it.deliver(json));
        local.stop(&mut signals).await;
        database.close_after(result).await
    }

    async fn drive(
        &self,
        local: &SessionRuntime,
        signals: &mut Signals,
        draft: Draft,
        attempt: &mut Attempt,
    ) -> Result<Report> {
        let session = &local.session;
        let json = self.format.json;
        if self.no_resume || draft.prompt.at.is_some() {
            let receipt = self.send(local, draft).await?;
            let id = attempt.id.insert(receipt.id().clone());
            let name = session.id();
            terminal::note(match receipt.input().prompt.at {
                Some(at) if self.no_resume => format!(
                    "Admitted {id}, on hold. After `abide resume {name}{SAME_PLACE}` it runs at {}.",
                    view::time(at)
                ),
                Some(at) => format!(
                    "Admitted {id} for {}. A server runs it then, or a later `abide resume {name}{SAME_PLACE}`.",
                    view::time(at)
                ),
                None => format!("Admitted {id}. `abide resume {name}{SAME_PLACE}` runs it."),
            });
            return Report::admitted(session, &receipt).await;
        }
        let output = match (json, &draft.prompt.output_schema) {
            (true, _) => Output::Nothing,
            (false, Some(_)) => Output::Progress,
            (false, None) => Output::Live,
        };
        let foreground = Foreground::start(local, signals, output).await?;
        let receipt = self.send(local, draft).await?;
        attempt.id = Some(receipt.id().clone());
        if !self.session.is_named() && !json {
            terminal::note(Safe::styled(style::FAINT, format!("Session {}", session.id())));
        }
        let report = foreground.prompt(&receipt).await?;
        if let Some(value) = report.value.as_ref().filter(|_| !json) {
            terminal::json(value)?;
        }
        Ok(report)
    }

    async fn send(&self, local: &SessionRuntime, draft: Draft) -> Result<Receipt> {
        let delivery = if self.queue { Delivery::Queue } else { Delivery::Steer };
        let mut builder =
            draft.into_builder(&local.session).delivery(delivery).resume(!self.no_resume);
        if let Some(id) = &self.id {
            builder = builder.id(id);
        }
        local.ask(builder).await
    }

    fn draft(&self) -> Result<Draft> {
        self.check_stdin()?;
        let mut prompt = Prompt::new(match self.prompt.as_str() {
            STDIN => {
                input::text("the prompt", io::stdin(), Prompt::MAX_BYTES)?.trim_end().to_owned()
            }
            text => text.to_owned(),
        });
        prompt.at = self.at.or(self.delay.map(|delay| SystemClock.now() + delay));
        if let Some(path) = &self.output_schema {
            let text = input::file_text("the output schema", path, MAX_SCHEMA_BYTES)?;
            prompt.output_schema = Some(serde_json::from_str(&text).map_err(|error| {
                Error::usage(format!("the output schema {} is not JSON: {error}", path.display()))
            })?);
        }
        let mut draft = Draft::new(prompt)?;
        self.file.iter().try_for_each(|path| draft.attach_file(path))?;
        self.image.iter().try_for_each(|path| draft.attach_image(path))?;
        Ok(draft)
    }

    fn check_stdin(&self) -> Result<()> {
        let files = self.file.iter().map(PathBuf::as_path);
        let names = files.chain([Path::new(&self.prompt)]);
        match names.filter(|name| name.as_os_str() == STDIN).count() {
            // It is not read unasked, because a script may be keeping it for its next command.
            0 if input::is_piped() && !self.names_stdin_by_path() => {
                terminal::note(Safe::styled(style::NOTICE, "warning: ").plain(
                    "standard input is not read. To send it with the prompt, add `--file -`.",
                ));
                Ok(())
            }
            0 | 1 => Ok(()),
            _ => Err(Error::usage("standard input can be read only once: give `-` once")),
        }
    }

    fn names_stdin_by_path(&self) -> bool {
        let mut paths = self.file.iter().chain(&self.image).chain(&self.output_schema);
        paths.any(|path| path == Path::new("/dev/stdin"))
    }
}
