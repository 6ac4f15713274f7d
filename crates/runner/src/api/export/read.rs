//! Reading an export. Each line is checked as it arrives, and nothing is stored before the end.

use abide_domain::{LogCheck, Rejection, Trust};
use abide_schema::Blob;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio::io::AsyncRead;

use super::{BlobLine, Counts, EndLine, FORMAT, Header, VERSION, lines::Lines};
use crate::{Copied, Error, Runtime, api::copy::CopyMode};

/// How much of a parser's complaint is shown. It may quote a whole line.
const MAX_CAUSE_CHARACTERS: usize = 200;

impl Runtime {
    /// The largest file to import. That is one transaction, so all of it is in memory at once.
    pub const MAX_IMPORT_BYTES: usize = 1 << 30;

    /// As [`import`](Self::import), for what [`Session::export`](crate::Session::export) wrote.
    ///
    /// A line may have up to 64 MiB, and the file up to 1 GiB. One that is cut off, too new, or
    /// differs from the stored session is [`Error::InvalidFile`], and nothing is stored.
    pub async fn import_file(
        &self,
        file: impl AsyncRead + Unpin,
        trust: Trust,
    ) -> Result<Copied, Error> {
        self.copy_file(file, CopyMode::Import(trust)).await
    }

    pub(crate) async fn copy_file(
        &self,
        file: impl AsyncRead + Unpin,
        how: CopyMode,
    ) -> Result<Copied, Error> {
        let mut lines = Lines::new(file);
        let mut content = Content::default();
        if let Err(cause) = content.read(&mut lines).await {
            return Err(Error::InvalidFile { line: lines.number(), cause });
        }
        let Content { log, event_lines, blobs } = content;
        self.copy_in(log, blobs, how).await.map_err(|error| match error {
            Error::InvalidLog { index, cause } => {
                Error::InvalidFile { line: event_lines.get(index).copied().unwrap_or(1), cause }
            }
            other => other,
        })
    }
}

#[derive(Default)]
struct Content {
    log: LogCheck,
    /// Where each event stood.
    event_lines: Vec<usize>,
    blobs: Vec<Blob>,
}

/// Which kind of line it is. With neither key, it is an event.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Keys {
    blob: Option<IgnoredAny>,
    end: Option<IgnoredAny>,
}

impl Content {
    async fn read(&mut self, lines: &mut Lines<impl AsyncRead + Unpin>) -> Result<(), Rejection> {
        check_header(lines.next().await?)?;
        let end = loop {
            let line = lines.next().await?.ok_or_else(cut_off)?;
            match parse(&line)? {
                Keys { end: Some(_), .. } => break parse::<EndLine>(&line)?.end,
                Keys { blob: Some(_), .. } => self.blobs.push(decode_blob(parse(&line)?)?),
                Keys { .. } => {
                    self.log.feed(&parse(&line)?)?;
                    self.event_lines.push(lines.number());
                }
            }
        };
        let events = self.event_lines.len() as u64;
        let blobs = self.blobs.len();
        if end != (Counts { events, blobs }) {
            return Err(invalid(format!(
                "the end marker counts {} events and {} blobs, and the file has {events} and \
                 {blobs}; export the session again",
                end.events, end.blobs
            )));
        }
        match lines.next().await? {
            Some(_) => Err(invalid("this follows the end marker; a file holds one session")),
            None => Ok(()),
        }
    }
}

fn check_header(line: Option<String>) -> Result<(), Rejection> {
    let line = line.ok_or_else(|| invalid("the file is empty; export the session again"))?;
    match serde_json::from_str(&line).ok().filter(|header: &Header| header.format == FORMAT) {
        Some(Header { version: VERSION, .. }) => Ok(()),
        Some(Header { version, .. }) if version > VERSION => Err(invalid(format!(
            "the file has format version {version}, and this Abide reads {VERSION}; upgrade Abide"
        ))),
        _ => Err(invalid(format!(
            r#"this is not an Abide export, which begins with {{"format":"{FORMAT}","version":{VERSION}}}"#
        ))),
    }
}

fn decode_blob(BlobLine { blob: id, base64 }: BlobLine) -> Result<Blob, Rejection> {
    let bytes = STANDARD
        .decode(base64)
        .map_err(|error| invalid(format!("the blob is not base64: {error}")))?;
    let blob = Blob::new(bytes);
    abide_domain::check_blob("blob", &blob)?;
    Some(blob)
        .filter(|blob| *blob.id() == id)
        .ok_or_else(|| invalid("the blob does not match its hash; export the session again"))
}

fn parse<T: DeserializeOwned>(line: &str) -> Result<T, Rejection> {
    serde_json::from_str(line).map_err(|error| {
        if error.is_eof() {
            return cut_off();
        }
        // The parser sees one line at a time, so its own line number is always 1.
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        let cause: String = cause.chars().take(MAX_CAUSE_CHARACTERS).collect();
        invalid(format!("this is no event, blob or end marker: {cause}"))
    })
}

fn cut_off() -> Rejection {
    invalid("the file is truncated: it stops before its end marker; copy or export it again")
}

fn invalid(message: impl Into<String>) -> Rejection {
    Rejection::Invalid(message.into())
}
