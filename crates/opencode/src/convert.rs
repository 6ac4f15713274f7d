//! One session's log in the making, and what it leaves out.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use abide_domain::{LogBuilder, Record, check_prompt};
use abide_schema::{
    Blob, Call, CallState, Delivery, Failure, FailureKind, Image, Part, Profile, Prompt, Seq,
    Timestamp, ToolOutput,
};
use rusqlite::Connection;
use serde_json::Value;

use crate::{
    Error,
    error::Fault,
    files::{Bytes, File},
    rows::Row,
    shapes::{Content, Problem, Span, ToolState},
};

/// An import is one transaction, so all of a session is in memory at once.
const MAX_SESSION_BYTES: usize = 256 << 20;
/// About what the events around one piece of content take.
const OVERHEAD_BYTES: usize = 512;
const LONG_TEXTS: &str = "attached texts that a prompt cannot hold";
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

pub(crate) struct Converter<'db> {
    pub(crate) log: LogBuilder,
    /// The ids of the user's shell commands in the log.
    pub(crate) shells: HashSet<String>,
    /// For the files that messages refer to.
    connection: &'db Connection,
    /// Where each message begins in the log.
    starts: HashMap<String, Seq>,
    skipped: Vec<Skipped>,
    bytes: usize,
}

impl<'db> Converter<'db> {
    pub(crate) fn new(
        connection: &'db Connection,
        profile: Profile,
        time: Timestamp,
    ) -> Result<Self, Error> {
        let log = LogBuilder::new(profile, time).map_err(Error::invalid)?;
        Ok(Self {
            log,
            shells: HashSet::new(),
            connection,
            starts: HashMap::new(),
            skipped: Vec::new(),
            bytes: 0,
        })
    }

    /// Notes that this message begins here, for a compaction that names it.
    pub(crate) fn mark(&mut self, message: &Row) -> Result<(), Error> {
        self.count(message.id.len())?;
        self.starts.insert(message.id.to_owned(), self.log.length());
        Ok(())
    }

    pub(crate) fn start_of(&self, message: &str) -> Option<Seq> {
        self.starts.get(message).copied()
    }

    pub(crate) fn skip(&mut self, what: &'static str, row: &str) {
        match self.skipped.iter_mut().find(|skipped| skipped.what == what) {
            Some(skipped) => skipped.count += 1,
            None => self.skipped.push(Skipped { what, count: 1, first: row.into() }),
        }
    }

    /// Counts content that will be kept against the session's limit.
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.count(bytes + OVERHEAD_BYTES)
    }

    fn count(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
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

    /// Adds a paragraph to a prompt's text, unless the prompt would then be refused as too long.
    pub(crate) fn append(&mut self, row: &Row, prompt: &mut String, paragraph: &str) {
        let separator = if prompt.is_empty() { "" } else { "\n\n" };
        if prompt.len() + separator.len() + paragraph.len() > Prompt::MAX_BYTES {
            self.skip(LONG_TEXTS, row.id);
        } else {
            prompt.extend([separator, paragraph]);
        }
    }

    pub(crate) fn append_file(
        &mut self,
        row: &Row,
        prompt: &mut String,
        file: &File,
    ) -> Result<(), Error> {
        match self.bytes_of(file)? {
            Bytes::Found(bytes) => {
                let name = file.name.as_deref().unwrap_or("a file");
                let text = String::from_utf8_lossy(&bytes);
                self.append(row, prompt, &format!("Contents of {name}:\n{text}"));
            }
            Bytes::TooLarge => self.skip(LONG_TEXTS, row.id),
            Bytes::Absent => self.skip(OTHER_FILES, row.id),
        }
        Ok(())
    }

    pub(crate) fn synthetic(&mut self, row: &Row, text: String) -> Result<(), Error> {
        self.spend(text.len())?;
        self.log.synthetic(text, row.time);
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
                // opencode 2 shows the model what a call had written when it failed.
                if !tool.error.as_ref().is_some_and(Problem::is_of_version_2) {
                    tool.content.clear();
                }
                let mut texts = Vec::from_iter(tool.error.map(|it| Failure::from(it).message));
                for content in tool.content {
                    match content {
                        Content::Text { text } => texts.push(text),
                        _ => self.skip("attachments of failed calls", row.id),
                    }
                }
                let message = texts.join("\n");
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

    fn bytes_of(&self, file: &File) -> Result<Bytes, Error> {
        file.bytes(self.connection).map_err(|Fault(error)| error)
    }

    fn image(&mut self, row: &Row, file: &File) -> Result<Option<Image>, Error> {
        let is_image = file.mime.starts_with("image/");
        let bytes = if is_image { self.bytes_of(file)? } else { Bytes::Absent };
        match bytes {
            Bytes::Absent => self.skip(OTHER_FILES, row.id),
            Bytes::TooLarge => self.skip("oversized images", row.id),
            Bytes::Found(bytes) => {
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
        let connection = Connection::open_in_memory().unwrap();
        let mut converter = Converter::new(&connection, profile, Timestamp::EPOCH).unwrap();
        assert_eq!(converter.spend(MAX_SESSION_BYTES - OVERHEAD_BYTES), Ok(()));
        assert_eq!(converter.spend(1), Err(Error::TooLarge { limit: MAX_SESSION_BYTES }));
    }
}
