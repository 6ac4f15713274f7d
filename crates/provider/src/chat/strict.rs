//! Fits a conversation to servers that take only some call ids, or only some orders of roles.

use std::collections::HashMap;

use abide_schema::Blob;
use serde_json::{Value, json};

use super::request::Message;
use crate::{history::UsedIds, wire::Object};

const SHORT_ID_LENGTH: usize = 9;
/// What the model says where a server needs its turn between a result and the user's.
const ACKNOWLEDGEMENT: &str = "I have read the results.";

/// An id depends only on the calls before it, so it is the same in every later request.
pub(super) fn shorten_call_ids(messages: &mut [Message], used: &mut UsedIds) {
    let mut renamed = HashMap::new();
    for message in messages {
        match message {
            Message::Assistant { tool_calls, .. } => {
                for call in tool_calls {
                    let mut id = call.id.clone();
                    while !(is_short(&id) && used.insert(&id)) {
                        id = short_hash(&format!("{}/{id}", call.id));
                    }
                    renamed.insert(std::mem::replace(&mut call.id, id.clone()), id);
                }
            }
            Message::Tool { tool_call_id, .. } => {
                if let Some(id) = renamed.remove(tool_call_id) {
                    *tool_call_id = id;
                }
            }
            Message::User { .. } => {}
        }
    }
}

fn is_short(id: &str) -> bool {
    id.len() == SHORT_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn short_hash(text: &str) -> String {
    let hash = Blob::new(text.as_bytes()).id().to_string();
    hash.chars().rev().take(SHORT_ID_LENGTH).collect()
}

/// Joins consecutive user messages, and gives the model a turn between a result and the user's.
pub(super) fn alternate_roles(messages: Vec<Message>, follows_results: bool) -> Vec<Message> {
    let mut ordered = Vec::with_capacity(messages.len());
    for message in messages {
        let after_result =
            ordered.last().map_or(follows_results, |it| matches!(it, Message::Tool { .. }));
        match (ordered.last_mut(), message) {
            (Some(Message::User { content: earlier }), Message::User { content }) => {
                *earlier = join(earlier.take(), content);
            }
            (_, user @ Message::User { .. }) if after_result => {
                ordered.push(Message::Assistant {
                    content: Some(ACKNOWLEDGEMENT.to_owned()),
                    thoughts: Object::new(),
                    tool_calls: Vec::new(),
                });
                ordered.push(user);
            }
            (_, other) => ordered.push(other),
        }
    }
    ordered
}

fn join(first: Value, second: Value) -> Value {
    let parts = |content| match content {
        Value::Array(parts) => parts,
        text => vec![json!({"type": "text", "text": text})],
    };
    match (first, second) {
        (Value::String(first), Value::String(second)) => (first + "\n\n" + &second).into(),
        (first, second) => parts(first).into_iter().chain(parts(second)).collect(),
    }
}
