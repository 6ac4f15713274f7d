//! `abide run`: one prompt, to its outcome.

use std::{io, path::PathBuf};

use abide_runner::{
    Blob, Delivery, Image, Prompt, PromptId, Receipt, Scope, SessionId, check_prompt,
};
use abide_tools::fit_image;

use crate::{
    database::DatabaseOption,
    drive::{Foreground, Output, Plan, Report, SessionRuntime},
    error::{Error, Exit, Result},
    input,
    options::{JsonOption, SessionOptions},
    signals::Signals,
    terminal::{self, Safe, style},
};

const MAX_SCHEMA_BYTES: usize = 1 << 20;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to ask; - reads it from standard input
    prompt: String,
    /// Create or adopt this session [default: a new one]
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// The prompt's idempotency key: sent again to its session, it is not run again
    #[arg(long, value_name = "ID")]
    id: Option<PromptId>,
    /// Wait for the current work to finish, instead of steering it
    #[arg(long)]
    queue: bool,
    /// Only admit the prompt; `abide resume SESSION` runs it
    #[arg(long)]
    no_resume: bool,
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
        let runs = !self.no_resume;
        let (database, plan) =
            Plan::to_prompt(&self.db, self.session.as_ref(), &self.options, runs).await?;
        let mut signals = Signals::catch()?;
        let local =
            plan.start(&database, if runs { Scope::Requested } else { Scope::Nothing }).await?;
        let result = self.drive(&local, &mut signals, draft).await;
        local.stop(&mut signals).await;
        database.close_after(result).await
    }

    async fn drive(
        &self,
        local: &SessionRuntime,
        signals: &mut Signals,
        draft: Draft,
    ) -> Result<Exit> {
        let session = &local.session;
        let json = self.format.json;
        if self.no_resume {
            let receipt = self.send(local, draft).await?;
            let id = receipt.id();
            let name = session.id();
            terminal::note(format!("Admitted {id}. `abide resume {name}` runs it."));
            return Report::admitted(session, &receipt).await?.deliver(json);
        }
        let output = match (json, &draft.prompt.output_schema) {
            (true, _) => Output::Nothing,
            (false, Some(_)) => Output::Progress,
            (false, None) => Output::Live,
        };
        let foreground = Foreground::start(local, signals, output).await?;
        let receipt = self.send(local, draft).await?;
        if self.session.is_none() && !json {
            terminal::note(Safe::styled(style::FAINT, format!("Session {}", session.id())));
        }
        let report = foreground.prompt(&receipt).await?;
        if let Some(value) = report.value.as_ref().filter(|_| !json) {
            terminal::json(value)?;
        }
        report.deliver(json)
    }

    async fn send(&self, local: &SessionRuntime, draft: Draft) -> Result<Receipt> {
        let Draft { prompt, blobs } = draft;
        let delivery = if self.queue { Delivery::Queue } else { Delivery::Steer };
        let mut builder =
            local.session.prompt(prompt.text).delivery(delivery).resume(!self.no_resume);
        if let Some(id) = &self.id {
            builder = builder.id(id);
        }
        if let Some(schema) = prompt.output_schema {
            builder = builder.output_schema(schema);
        }
        for (image, blob) in prompt.images.into_iter().zip(blobs) {
            builder = builder.image(image.media_type, blob.bytes());
        }
        local.ask(builder).await
    }

    fn draft(&self) -> Result<Draft> {
        let mut prompt = Prompt::new(match self.prompt.as_str() {
            "-" => input::text("the prompt", io::stdin(), Prompt::MAX_BYTES)?.trim_end().to_owned(),
            text => text.to_owned(),
        });
        if let Some(path) = &self.output_schema {
            let text = input::file_text("the output schema", path, MAX_SCHEMA_BYTES)?;
            prompt.output_schema = Some(serde_json::from_str(&text).map_err(|error| {
                Error::usage(format!("the output schema {} is not JSON: {error}", path.display()))
            })?);
        }
        let mut blobs = Vec::new();
        for path in &self.image {
            let bytes = input::file_bytes("the image", path, Blob::MAX_BYTES)?;
            let (media_type, blob) = fit_image(bytes).map_err(|error| {
                Error::usage(format!("cannot attach {}: {error}", path.display()))
            })?;
            prompt.images.push(Image::new(&blob, media_type));
            blobs.push(blob);
        }
        check_prompt(&prompt)?;
        Ok(Draft { prompt, blobs })
    }
}

/// A prompt that any session would accept, with the bytes of its images.
struct Draft {
    prompt: Prompt,
    blobs: Vec<Blob>,
}
