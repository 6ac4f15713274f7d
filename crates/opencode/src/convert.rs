//! One session's log in the making, and what it leaves out.

use std::fmt;

use abide_domain::{LogBuilder, Record, check_prompt};
use abide_schema::{
    Blob, Call, CallState, Delivery, Failure, FailureKind, Image, Part, Profile, Prompt, Timestamp,
    ToolOutput,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::{
    Error,
    rows::Row,
    shapes::{Content, File, Span, ToolState},
};

/// An import is one transaction, so all of a session is in memory at once.
const MAX_SESSION_BYTES: usize = 256 << 20;
/// About what the events around one piece of content take.
const OVERHEAD_BYTES: usize = 512;
const OTHER_FILES: &str = "attachments that are not images in the database";

/// One opencode session, ready to import.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Converted {
    /// Its events.
    pub log: Vec<Record>,
    /// Its images and long outputs.
    pub blobs: Vec<Blob>,
    /// What of its history the log leaves out.
    pub skipped: Vec<Skipped>,
}

/// One kind of thing that a log leaves out.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// Which kind, in words.
    pub what: &'static str,
    /// How many there were.
    pub count: usize,
    /// The id of the first one's row.
    pub first: String,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, the first in {:?})", self.what, self.count, self.first)
    }
}

pub(crate) struct Converter {
    pub(crate) log: LogBuilder,
    skipped: Vec<Skipped>,
    bytes: usize,
}

impl Converter {
    pub(crate) fn new(profile: Profile, time: Timestamp) -> Result<Self, Error> {
        let log = LogBuilder::new(profile, time).map_err(Error::invalid)?;
        Ok(Self { log, skipped: Vec::new(), bytes: 0 })
    }

    pub(crate) fn skip(&mut self, what: &'static str, row: &str) {
        match self.skipped.iter_mut().find(|skipped| skipped.what == what) {
            Some(skipped) => skipped.count += 1,
            None => self.skipped.push(Skipped { what, count: 1, first: row.into() }),
        }
    }

    /// Counts content that will be kept against the session's limit.
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes + OVERHEAD_BYTES;
        let fits = self.bytes <= MAX_SESSION_BYTES;
        fits.then_some(()).ok_or(Error::TooLarge { limit: MAX_SESSION_BYTES })
    }

    /// Adds a prompt to the transcript, or with a delivery to the inbox.
    pub(crate) fn prompt(
        &mut self,
        row: &Row,
        text: String,
        files: &[File],
        pending: Option<Delivery>,
    ) -> Result<(), Error> {
        self.spend(text.len())?;
        let mut prompt = Prompt::new("(no text)");
        for file in files {
            prompt.images.extend(self.image(row, file)?);
            if check_prompt(&prompt).is_err() {
                prompt.images.pop();
                self.skip("images that a prompt cannot hold", row.id);
            }
        }
        if !text.trim().is_empty() {
            prompt.text = text;
        }
        let added = row.id.parse().is_ok_and(|id| match pending {
            Some(delivery) => self.log.pending(id, prompt, delivery, row.time).is_ok(),
            None => self.log.prompt(id, prompt, row.time).is_ok(),
        });
        if !added {
            self.skip("prompts that are too long, or whose id is invalid or taken", row.id);
        }
        Ok(())
    }

    pub(crate) fn text(&mut self, row: &Row, text: String, time: Span) -> Result<(), Error> {
        self.part(row, text.len(), Part::text(text), time)
    }

    pub(crate) fn reasoning(&mut self, row: &Row, text: String, time: Span) -> Result<(), Error> {
        self.part(row, text.len(), Part::reasoning(text), time)
    }

    pub(crate) fn call(
        &mut self,
        row: &Row,
        (id, name): (String, String),
        mut tool: ToolState,
        time: Span,
    ) -> Result<(), Error> {
        let arguments = match tool.input.take() {
            Value::String(text) => text,
            input => input.to_string(),
        };
        let state = match tool.status.as_str() {
            "pending" | "streaming" => CallState::Pending,
            "completed" => CallState::Completed { output: self.output(row, tool)? },
            "error" => {
                let message = tool.error.map(|error| Failure::from(error).message);
                let message = message.unwrap_or_default();
                self.spend(message.len())?;
                CallState::Failed { error: Failure::new(FailureKind::Tool, message) }
            }
            _ => CallState::Running,
        };
        let bytes = id.len() + name.len() + arguments.len();
        let mut call = Call::new(id, name, arguments);
        call.state = state;
        self.part(row, bytes, Part::Call(call), time)
    }

    pub(crate) fn finish(self) -> Result<Converted, Error> {
        let (log, blobs) = self.log.finish().map_err(Error::invalid)?;
        Ok(Converted { log, blobs, skipped: self.skipped })
    }

    fn part(&mut self, row: &Row, bytes: usize, part: Part, time: Span) -> Result<(), Error> {
        self.spend(bytes)?;
        let (start, end) = time.or(row.time);
        self.log.part(part, start, end);
        Ok(())
    }

    fn output(&mut self, row: &Row, tool: ToolState) -> Result<ToolOutput, Error> {
        let mut texts = Vec::from_iter(tool.output);
        let mut files = tool.attachments;
        if tool.content.is_empty() && !tool.structured.is_null() {
            texts.push(tool.structured.to_string());
        }
        for content in tool.content {
            match content {
                Content::Text { text } => texts.push(text),
                Content::File(file) => files.push(file),
                Content::Unknown => self.skip(OTHER_FILES, row.id),
            }
        }
        let mut output = ToolOutput::from(texts.join("\n"));
        self.spend(output.text.len())?;
        for file in &files {
            output.images.extend(self.image(row, file)?);
        }
        Ok(output)
    }

    /// Only what the database itself holds: a path or an address in it is never followed.
    fn image(&mut self, row: &Row, file: &File) -> Result<Option<Image>, Error> {
        let data = file.url.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
        let bytes = data
            .filter(|_| file.mime.starts_with("image/"))
            .and_then(|(_, base64)| STANDARD.decode(base64).ok());
        match bytes {
            None => self.skip(OTHER_FILES, row.id),
            Some(bytes) if bytes.len() > Blob::MAX_BYTES => self.skip("oversized images", row.id),
            Some(bytes) => {
                self.spend(bytes.len())?;
                let blob = Blob::new(bytes);
                let image = Image::new(&blob, file.mime.clone());
                self.log.attach(blob);
                return Ok(Some(image));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_refused_once_it_passes_the_limit() {
        let profile = Profile::new("s".parse().unwrap(), "pool");
        let mut converter = Converter::new(profile, Timestamp::EPOCH).unwrap();
        assert_eq!(converter.spend(MAX_SESSION_BYTES - OVERHEAD_BYTES), Ok(()));
        assert_eq!(converter.spend(1), Err(Error::TooLarge { limit: MAX_SESSION_BYTES }));
    }
}
