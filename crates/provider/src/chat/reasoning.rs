//! Reasoning, which each server puts in a field of its own and wants back in that same field.

use abide_schema::StreamItem;
use serde_json::{Value, json};

use crate::{
    opaque,
    wire::{Items, Object, elements, filled, present, push_delta},
};

const ID: &str = "reasoning:0";
/// The fields that hold plain text.
const FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// OpenRouter's blocks, with signatures or encrypted data.
const DETAILS: &str = "reasoning_details";

/// The reasoning since the last text or call.
#[derive(Default)]
pub(super) struct Reasoning {
    text: String,
    field: Option<&'static str>,
    details: Vec<Object>,
}

impl Reasoning {
    pub(super) fn take_delta(&mut self, delta: &Value, out: &mut Items) {
        let found = FIELDS.into_iter().find_map(|field| Some((field, filled(&delta[field])?)));
        if let Some((field, text)) = found {
            self.field = Some(field);
            self.push(text, out);
        }
        for fragment in elements(&delta[DETAILS]) {
            self.add_detail(present(fragment.clone()));
        }
    }

    pub(super) fn push(&mut self, text: &str, out: &mut Items) {
        if self.text.is_empty() && !text.is_empty() {
            out.push(StreamItem::ReasoningStart { id: ID.into() });
        }
        self.text += text;
        push_delta(out, ID, text);
    }

    /// Ends the part, because what it led to begins.
    pub(super) fn end(&mut self, out: &mut Items) {
        let Self { text, field, details } = std::mem::take(self);
        if text.is_empty() && details.is_empty() {
            return;
        }
        if text.is_empty() {
            out.push(StreamItem::ReasoningStart { id: ID.into() });
        }
        let opaque = if details.is_empty() {
            field.map(|field| json!({"field": field}))
        } else {
            let mut details = json!({DETAILS: details});
            opaque::elide(&mut details, &text);
            Some(details)
        };
        out.push(StreamItem::End { id: ID.into(), opaque });
    }

    /// Takes a signature that has no reasoning of its own. At the end of an answer it is for the
    /// text or calls before it, and as a part it would count as reasoning that led nowhere.
    pub(super) fn take_signature(&mut self) -> Object {
        let is_bare = self.text.is_empty() && !self.details.is_empty();
        let details = is_bare.then(|| std::mem::take(&mut self.details));
        present(json!({DETAILS: details}))
    }

    /// Text and summaries come in fragments; encrypted blocks come whole.
    fn add_detail(&mut self, fragment: Object) {
        let continues = |last: &&mut Object| {
            let same = |key| last.get(key) == fragment.get(key);
            let is_signed = last.get("signature").and_then(filled).is_some();
            let adds_text = fragment.get("text").and_then(filled).is_some();
            same("type") && same("index") && !last.contains_key("data") && !(is_signed && adds_text)
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            return self.details.push(fragment);
        };
        for (key, value) in fragment {
            match (key.as_str(), last.get_mut(&key), value) {
                ("text" | "summary", Some(Value::String(text)), Value::String(more)) => {
                    *text += &more
                }
                (_, Some(_), value) if value == "" => {}
                (_, _, value) => drop(last.insert(key, value)),
            }
        }
    }
}

/// Adds the reasoning in a part's opaque data to the fields of its message.
pub(super) fn replay(stored: Value, text: &str, message: &mut Object) {
    if let Some(field) = FIELDS.into_iter().find(|field| stored["field"] == *field) {
        let earlier = message.get(field).and_then(Value::as_str).unwrap_or_default();
        message.insert(field.into(), json!(format!("{earlier}{text}")));
    } else if let Some(stored) = opaque::restore(stored, text).filter(|it| it[DETAILS].is_array()) {
        let earlier = message.get(DETAILS).map(elements).unwrap_or_default();
        message.insert(DETAILS.into(), [earlier, elements(&stored[DETAILS])].concat().into());
    }
}
