//! A request's bytes. The history is most of them, so it is written straight from each protocol's
//! own types, and only the few other fields are a JSON tree.

use abide_schema::FailureKind;
use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

use crate::{fault::Fault, model::Model, wire::Object};

/// In the order in which it is sent, so that a request begins with the bytes of the one before.
pub(crate) struct Body<Entry> {
    /// The fields that never change.
    pub(crate) fields: Object,
    pub(crate) history_field: &'static str,
    pub(crate) history: Vec<Entry>,
    /// The fields that can differ from one request to the next.
    pub(crate) varying: Object,
}

impl<Entry: Serialize> Body<Entry> {
    pub(crate) fn encode(self, model: &Model) -> Result<Vec<u8>, Fault> {
        let Self { mut fields, history_field, history, varying } = self;
        fields.insert(history_field.into(), Value::Null);
        fields.extend(varying);
        merge(&mut fields, &model.options.extra_body);

        let mut json = serde_json::Serializer::new(Vec::new());
        let written = json.serialize_map(None).and_then(|mut object| {
            for (key, value) in &fields {
                if key == history_field {
                    object.serialize_entry(key, &history)?
                } else {
                    object.serialize_entry(key, value)?
                }
            }
            object.end()
        });
        written.map(|()| json.into_inner()).map_err(|error| {
            Fault::new(FailureKind::Unknown, "was not asked, because the request is not JSON")
                .detail(error.to_string())
        })
    }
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
