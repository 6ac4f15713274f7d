//! Attached files. Only what the database itself holds is read: a path or an address in it is
//! never followed.

use abide_schema::Blob;
use base64::{Engine, engine::general_purpose::STANDARD};
use rusqlite::{Connection, OptionalExtension};
use serde::Deserialize;

use crate::{error::Fault, rows::has_table};

#[derive(Deserialize)]
pub(crate) struct File {
    /// A `data:` URL, `media:` and the hash of a row of `blob`, or a place outside the database.
    #[serde(default, alias = "uri")]
    url: String,
    /// Base64, in a prompt of opencode 2.
    data: Option<String>,
    #[serde(default)]
    pub(crate) mime: String,
    pub(crate) name: Option<String>,
}

pub(crate) enum Bytes {
    Found(Vec<u8>),
    TooLarge,
    Absent,
}

impl File {
    /// Whether opencode shows it to the model as text.
    pub(crate) fn is_text(&self) -> bool {
        self.mime == "text/plain" || self.mime == "application/x-directory"
    }

    /// Whether it has the form that opencode 2 gives to a prompt's files.
    pub(crate) fn is_of_version_2(&self) -> bool {
        self.data.is_some() || self.url.starts_with("media:")
    }

    pub(crate) fn bytes(&self, connection: &Connection) -> Result<Bytes, Fault> {
        if let Some(hash) = self.url.strip_prefix("media:") {
            return stored(connection, hash);
        }
        let in_url = || Some(self.url.strip_prefix("data:")?.split_once(";base64,")?.1);
        let base64 = self.data.as_deref().or_else(in_url);
        Ok(match base64.and_then(|base64| STANDARD.decode(base64).ok()) {
            Some(bytes) if bytes.len() > Blob::MAX_BYTES => Bytes::TooLarge,
            Some(bytes) => Bytes::Found(bytes),
            None => Bytes::Absent,
        })
    }
}

fn stored(connection: &Connection, hash: &str) -> Result<Bytes, Fault> {
    const QUERY: &str =
        "SELECT iif(octet_length(data) > ?, NULL, CAST(data AS BLOB)) FROM blob WHERE hash = ?";
    if !has_table(connection, "blob")? {
        return Ok(Bytes::Absent);
    }
    let row = connection.query_row(QUERY, (Blob::MAX_BYTES as i64, hash), |row| row.get(0));
    Ok(match row.optional()? {
        Some(Some(bytes)) => Bytes::Found(bytes),
        Some(None) => Bytes::TooLarge,
        None => Bytes::Absent,
    })
}
