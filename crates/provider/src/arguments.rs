//! Follows a call's arguments as they stream, to tell when it is safe to run.

use std::collections::HashSet;

use abide_schema::{Finish, StreamItem};
use serde_json::Value;

use crate::{
    opaque,
    wire::{Items, Object, push_delta},
};

/// A call whose start has been announced.
pub(crate) struct OpenCall {
    id: String,
    name: String,
    arguments: Nesting,
    ended: bool,
    kept: Object,
}

impl OpenCall {
    pub(crate) fn start(id: String, name: &str, hosted: bool, out: &mut Items) -> Self {
        out.push(StreamItem::CallStart { id: id.clone(), name: name.to_owned(), hosted });
        Self {
            id,
            name: name.to_owned(),
            arguments: Nesting::default(),
            ended: false,
            kept: Object::new(),
        }
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Adds to what the provider needs back with the call.
    pub(crate) fn keep(&mut self, fields: Object) {
        self.kept.extend(fields);
    }

    /// Adds to the arguments, unless the call has ended.
    pub(crate) fn push(&mut self, text: &str, out: &mut Items) {
        if !self.ended {
            text.bytes().for_each(|byte| self.arguments.push(byte));
            push_delta(out, &self.id, text);
        }
    }

    /// Whether no argument text has come.
    pub(crate) fn is_blank(&self) -> bool {
        self.arguments.significant_bytes == 0
    }

    /// Whether the arguments have closed their outermost bracket, so that nothing can be missing.
    pub(crate) fn is_whole(&self) -> bool {
        self.arguments.closed
    }

    /// Whether the arguments are whole and more than `{}`.
    pub(crate) fn is_whole_and_filled(&self) -> bool {
        self.is_whole() && self.arguments.significant_bytes > "{}".len()
    }

    /// Lets the call run.
    pub(crate) fn end(&mut self, out: &mut Items) {
        if !std::mem::replace(&mut self.ended, true) {
            let id = self.id.clone();
            let name = self.name.clone();
            let opaque = opaque::unless_empty(std::mem::take(&mut self.kept));
            out.push(StreamItem::CallEnd { id, name, opaque });
        }
    }

    /// Ends the call, unless the reason that the response stopped may have cut it off.
    pub(crate) fn settle(&mut self, finish: Finish, out: &mut Items) {
        if self.is_whole() || matches!(finish, Finish::Stop | Finish::ToolCalls | Finish::Pause) {
            self.end(out);
        }
    }
}

/// The brackets of a JSON text. Whether it is valid is for the runtime to say.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
    significant_bytes: usize,
}

impl Nesting {
    fn push(&mut self, byte: u8) {
        if !byte.is_ascii_whitespace() {
            self.significant_bytes += 1;
            self.closed = false;
        }
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => {
                self.closed = self.depth == 1;
                self.depth = self.depth.saturating_sub(1);
            }
            _ => {}
        }
    }
}

/// Gives each call of a response an id of its own, since servers omit and repeat them.
#[derive(Default)]
pub(crate) struct CallIds(HashSet<String>);

impl CallIds {
    pub(crate) fn assign(&mut self, given: Option<&str>) -> String {
        let mut id = given.map_or_else(|| format!("call_{}", self.0.len()), str::to_owned);
        while !self.0.insert(id.clone()) {
            id = format!("{id}_{}", self.0.len());
        }
        id
    }
}

/// Arguments as text. Some servers send them as an object.
pub(crate) fn argument_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_whole_only_at_their_last_bracket() {
        let text = r#"{"a": "} \" \\", "b": [{"c": "é]"}, {}]}"#;
        let mut nesting = Nesting::default();
        for (index, byte) in text.bytes().enumerate() {
            nesting.push(byte);
            assert_eq!(nesting.closed, index == text.len() - 1, "at byte {index}");
        }
    }
}
