//! Events in their stored form, which needs no knowledge of their type.

use std::borrow::Cow;

use abide_schema::{Seq, Timestamp};
use serde::{Deserialize, Serialize, ser::Error};
use serde_json::value::RawValue;

/// The types that [`EventStore::latest`](crate::ports::EventStore::latest) is asked for. A store
/// indexes only these, so that an ordinary step touches no index by type.
pub const LOOKUP_TYPES: [&str; 3] = [
    "session.next.todo.updated.1",
    "session.next.compaction.ended.1",
    "session.next.compaction.failed.1",
];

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
