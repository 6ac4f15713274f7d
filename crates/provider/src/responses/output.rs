//! Rebuilds the output items of an earlier response, in the form in which the server takes them back.

use abide_domain::Block;
use abide_schema::ToolSpec;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    history::UsedIds,
    opaque::{self, extend},
    wire::{Object, elements, filled, take},
};

#[derive(Serialize)]
pub(super) struct Output {
    /// Absent from an item that is kept whole.
    #[serde(flatten)]
    canonical: Option<Canonical>,
    /// An object, which has the item's id.
    #[serde(flatten)]
    kept: Value,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Canonical {
    Message { role: &'static str, status: &'static str, content: [Text; 1] },
    FunctionCall { call_id: String, name: String, arguments: String },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "output_text")]
struct Text {
    text: String,
    annotations: Vec<Value>,
}

/// The items of one response. `used` has the ids of those before it.
///
/// The server ties reasoning to the items after it by their ids, and refuses either without the
/// other. So an item keeps its id only behind its reasoning, and encrypted reasoning is sent only
/// before an item with an id.
pub(super) fn replay(blocks: Vec<Block>, used: &mut UsedIds) -> Vec<Output> {
    let mut linked = Vec::with_capacity(blocks.len());
    let mut thoughts = Vec::<Output>::new();
    let mut behind_reasoning = false;
    for mut item in blocks.into_iter().filter_map(Output::of) {
        if !item.valid_id().is_some_and(|id| used.insert(id)) {
            item.remove_id();
        }
        if item.kind() == "reasoning" {
            thoughts.push(item);
            continue;
        }
        if !thoughts.is_empty() {
            behind_reasoning = thoughts.iter().all(|thought| thought.can_precede(&item));
            linked.extend(thoughts.drain(..).filter(|_| behind_reasoning));
        }
        match item.kind() {
            _ if behind_reasoning => {}
            "message" | "function_call" | "web_search_call" => item.remove_id(),
            // These are not valid without their ids. The answer that they led to stays.
            other if other.ends_with("_call") => continue,
            _ => {}
        }
        linked.push(item);
    }
    linked
}

impl Output {
    fn of(block: Block) -> Option<Self> {
        let whole = match block {
            Block::Text { text, mut opaque, .. } => {
                let annotations = opaque.as_mut().map(|kept| take(kept, "annotations"));
                let annotations = elements(&annotations.unwrap_or_default()).to_vec();
                let content = [Text { text, annotations }];
                let message =
                    Canonical::Message { role: "assistant", status: "completed", content };
                return Some(Self::new(message, opaque));
            }
            Block::Call { id, name, input, opaque, .. } => {
                let arguments = Value::from(input).to_string();
                let call = Canonical::FunctionCall { call_id: id, name, arguments };
                return Some(Self::new(call, opaque));
            }
            Block::Reasoning { text, opaque, .. } => {
                let stored = opaque.and_then(|stored| opaque::restore(stored, &text));
                extend(json!({"type": "reasoning", "summary": []}), stored)
            }
            Block::Hosted { id, input, result, .. } => {
                let mut call = Object::from_iter([("id".to_owned(), id.into())]);
                call.extend(input);
                extend(call.into(), Some(result?))
            }
            Block::Opaque(item) => item,
            _ => return None,
        };
        whole.is_object().then_some(Self { canonical: None, kept: whole })
    }

    fn new(canonical: Canonical, opaque: Option<Value>) -> Self {
        Self { canonical: Some(canonical), kept: opaque::fields(opaque).into() }
    }

    fn kind(&self) -> &str {
        match self.canonical {
            Some(Canonical::Message { .. }) => "message",
            Some(Canonical::FunctionCall { .. }) => "function_call",
            None => self.kept["type"].as_str().unwrap_or_default(),
        }
    }

    /// An id has the alphabet and the length of a tool's name.
    fn valid_id(&self) -> Option<&str> {
        let prefix = if self.kind() == "function_call" { "fc" } else { "" };
        filled(&self.kept["id"]).filter(|id| ToolSpec::is_valid_name(id) && id.starts_with(prefix))
    }

    fn remove_id(&mut self) {
        if let Value::Object(fields) = &mut self.kept {
            fields.shift_remove("id");
        }
    }

    /// Nothing is stored on the server, so reasoning must bring its content.
    fn can_precede(&self, item: &Self) -> bool {
        match filled(&self.kept["encrypted_content"]) {
            Some(_) => self.kept["id"].is_string() && item.kept["id"].is_string(),
            None => !elements(&self.kept["content"]).is_empty(),
        }
    }
}
