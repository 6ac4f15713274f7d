//! Events in their stored form, which needs no knowledge of their type.

use std::borrow::Cow;

use abide_schema::{Seq, Timestamp};
use serde::{Deserialize, Serialize, ser::Error};
use serde_json::value::RawValue;

use crate::{Event, EventBody};

/// The types that [`EventStore::latest`](crate::ports::EventStore::latest) is asked for. A store
/// indexes only these, so that an ordinary step touches no index by type.
pub const LOOKUP_TYPES: &[&str] = &[TODO_UPDATED, COMPACTION_ENDED, COMPACTION_FAILED];
/// One of [`LOOKUP_TYPES`].
pub const TODO_UPDATED: &str = "session.next.todo.updated.1";
/// One of [`LOOKUP_TYPES`].
pub const COMPACTION_ENDED: &str = "session.next.compaction.ended.1";
/// One of [`LOOKUP_TYPES`].
pub const COMPACTION_FAILED: &str = "session.next.compaction.failed.1";

/// A stored event. Its JSON form is `{seq, type, time, data}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Its position in the log.
    pub seq: Seq,
    /// `session.next.<name>.<version>`.
    #[serde(rename = "type")]
    pub kind: Cow<'static, str>,
    /// When it was decided.
    pub time: Timestamp,
    /// A JSON object, as text. NUL is escaped in it, as JSON demands.
    #[serde(serialize_with = "embed", deserialize_with = "extract")]
    pub data: String,
}

fn embed<S: serde::Serializer>(json: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str::<&RawValue>(json).map_err(S::Error::custom)?.serialize(serializer)
}

fn extract<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    serde_json::Value::deserialize(deserializer).map(|value| value.to_string())
}

/// An event that cannot be read or written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CodecError {
    /// A newer version of Abide wrote it.
    #[error("event {seq} has the type {kind:?}, which needs a newer version of Abide")]
    #[non_exhaustive]
    UnknownType {
        /// The event.
        seq: Seq,
        /// Its type.
        kind: String,
    },
    /// Its data does not fit its type.
    #[error("event {seq} is malformed: {cause}")]
    #[non_exhaustive]
    Malformed {
        /// The event.
        seq: Seq,
        /// What does not fit.
        cause: String,
    },
}

impl Record {
    /// Its type without the prefix and the version, such as `tool.called`.
    pub fn name(&self) -> &str {
        let versioned = self.kind.strip_prefix("session.next.").unwrap_or(&self.kind);
        versioned.rsplit_once('.').map_or(versioned, |(name, _)| name)
    }

    /// The typed event.
    pub fn decode(&self) -> Result<Event, CodecError> {
        let Self { seq, kind, time, data } = self;
        if !EventBody::KINDS.contains(&kind.as_ref()) {
            return Err(CodecError::UnknownType { seq: *seq, kind: kind.to_string() });
        }
        match serde_json::from_str(&["{\"", kind, "\":", data, "}"].concat()) {
            Ok(body) => Ok(Event { seq: *seq, time: *time, body }),
            Err(error) => {
                // The parser's position is within the wrapper, and would mislead.
                let place = format!(" at line {} column {}", error.line(), error.column());
                let cause = error.to_string().trim_end_matches(&place).to_owned();
                Err(CodecError::Malformed { seq: *seq, cause })
            }
        }
    }
}

impl Event {
    /// The stored form. It fails only on a path that is not Unicode.
    pub fn encode(&self) -> Result<Record, CodecError> {
        let kind = self.body.kind();
        let mut data = serde_json::to_string(&self.body)
            .map_err(|error| CodecError::Malformed { seq: self.seq, cause: error.to_string() })?;
        // serde writes `{"<kind>":<data>}`.
        data.pop();
        data.drain(..kind.len() + r#"{"":"#.len());
        data.shrink_to_fit();
        Ok(Record { seq: self.seq, kind: kind.into(), time: self.time, data })
    }
}
