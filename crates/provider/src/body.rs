//! A request's bytes. The history is most of them, so it is written straight from each protocol's
//! own types, and only the few other fields are a JSON tree.

use abide_schema::FailureKind;
use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;

use crate::{fault::Fault, model::Model, wire::Object};

/// Entries are joined into chunks of about this size, so that adding one copies little, and sending
/// all takes few writes.
const CHUNK_BYTES: usize = 64 << 10;

/// All of a body but the conversation, in the order in which it is sent. So a request begins with
/// the bytes of the one before.
pub(crate) struct Frame {
    /// The fields that never change.
    pub(crate) fields: Object,
    pub(crate) history_field: &'static str,
    /// An entry that comes before the conversation's.
    pub(crate) first_entry: Option<Value>,
    /// The fields that can differ from one request to the next.
    pub(crate) varying: Object,
}

/// The JSON of a conversation's entries, each after a comma. A clone shares the bytes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Entries(Vec<Bytes>);

impl Entries {
    pub(crate) fn extend(&mut self, entries: &[impl Serialize]) -> Result<(), Fault> {
        if entries.is_empty() {
            return Ok(());
        }
        let unfilled = self.0.pop_if(|last| last.len() < CHUNK_BYTES);
        let mut chunk = unfilled.map(Vec::from).unwrap_or_default();
        for entry in entries {
            chunk.push(b',');
            write(&mut chunk, entry)?;
        }
        chunk.shrink_to_fit();
        self.0.push(chunk.into());
        Ok(())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }
}

impl Frame {
    /// The whole body, in pieces.
    pub(crate) fn around(
        self,
        model: &Model,
        Entries(mut entries): Entries,
    ) -> Result<Vec<Bytes>, Fault> {
        let Self { mut fields, history_field, first_entry, varying } = self;
        fields.insert(history_field.into(), Value::Null);
        fields.extend(varying);
        merge(&mut fields, &model.options.extra_body);
        let place = fields.keys().position(|key| key == history_field).unwrap_or_default();

        let mut head = vec![b'{'];
        for (key, value) in fields.iter().take(place) {
            write_field(&mut head, key, value)?;
            head.push(b',');
        }
        write(&mut head, &history_field)?;
        head.extend(b":[");
        match (first_entry, entries.first_mut()) {
            (Some(entry), _) => write(&mut head, &entry)?,
            (None, Some(after_comma)) => *after_comma = after_comma.slice(1..),
            (None, None) => {}
        }
        let mut tail = vec![b']'];
        for (key, value) in fields.iter().skip(place + 1) {
            tail.push(b',');
            write_field(&mut tail, key, value)?;
        }
        tail.push(b'}');
        Ok([head.into()].into_iter().chain(entries).chain([tail.into()]).collect())
    }
}

fn write_field(json: &mut Vec<u8>, key: &str, value: &Value) -> Result<(), Fault> {
    write(json, &key)?;
    json.push(b':');
    write(json, value)
}

fn write(json: &mut Vec<u8>, value: &impl Serialize) -> Result<(), Fault> {
    serde_json::to_writer(json, value).map_err(|error| {
        Fault::new(FailureKind::Unknown, "was not asked, because the request is not JSON")
            .detail(error.to_string())
    })
}

fn merge(fields: &mut Object, extra: &Object) {
    for (key, value) in extra {
        match (fields.get_mut(key), value) {
            (_, Value::Null) => drop(fields.shift_remove(key)),
            (Some(Value::Object(ours)), Value::Object(theirs)) => merge(ours, theirs),
            (Some(Value::Array(ours)), Value::Array(theirs)) => ours.extend_from_slice(theirs),
            _ => drop(fields.insert(key.clone(), value.clone())),
        }
    }
}
