//! A session's events as requests see them, a page at a time.

use std::{borrow::Cow, sync::Arc};

use abide_runner::{EventBody, Record, Seq, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer, ser::Error};
use serde_json::{Value, json};

use super::Reply;
use crate::{
    extract::{Params, Readable},
    json::Json,
    page::{self, Page, Paging},
};

/// An event as requests see it: without the settings of a set-up, which may hold a credential.
pub(crate) struct EventView(pub(super) Arc<Record>);

/// The field that holds the set-up, if this event has one. Every version of it is treated alike.
pub(super) fn setup_field(record: &Record) -> Option<&'static str> {
    match record.kind.rsplit_once('.')?.0 {
        "session.next.created" => Some("profile"),
        "session.next.configured" => Some("setup"),
        _ => None,
    }
}

impl Serialize for EventView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Some(holder) = setup_field(&self.0) else { return self.0.serialize(serializer) };
        let mut event = serde_json::to_value(&self.0).map_err(S::Error::custom)?;
        if let Some(Value::Object(setup)) = event["data"].get_mut(holder) {
            setup.shift_remove("settings");
        }
        event.serialize(serializer)
    }
}

impl JsonSchema for EventView {
    fn schema_name() -> Cow<'static, str> {
        "Event".into()
    }

    /// [`EventBody`] is `{<type>: <data>}`, which a record spells as two fields.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let bodies = EventBody::json_schema(generator).to_value();
        let kinds = bodies["oneOf"].as_array().into_iter().flatten().filter_map(|body| {
            let (kind, data) = body["properties"].as_object()?.iter().next()?;
            let properties = json!({ "type": { "const": kind }, "data": data });
            Some(json!({ "description": body["description"], "properties": properties }))
        });
        json_schema!({
            "description": "One fact about a session.",
            "type": "object",
            "required": ["seq", "type", "time", "data"],
            "properties": {
                "seq": generator.subschema_for::<Seq>(),
                "type": { "type": "string" },
                "time": generator.subschema_for::<Timestamp>(),
                "data": { "type": "object", "additionalProperties": true },
            },
            "oneOf": kinds.collect::<Vec<_>>(),
        })
    }
}

pub(crate) async fn list(
    Readable(session, info): Readable,
    Params(Paging { cursor, limit }): Params<Paging>,
) -> Reply<Page<EventView>> {
    let limit = limit.get()?;
    let from = cursor.map_or(0, |seq| seq.saturating_add(1));
    let records = session.events_within(from, limit + 1, page::MAX_BYTES).await?;
    let stopped_early = records.last().is_some_and(|last| last.seq < info.head);
    let events = records.into_iter().map(|record| EventView(Arc::new(record))).collect();
    Ok(Json(Page::read(events, limit, stopped_early, |event| event.0.seq)))
}
