//! JSON Schemas in the forms that servers take. The runtime validates against the original.

mod output;
mod tool;

pub(crate) use output::{anthropic_format, openai_format};
use serde_json::Value;
pub(crate) use tool::parameters;

/// What `schema`'s `$ref` points to, if that is within `root`.
fn target<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || crate::wire::elements(&schema["type"]).iter().any(|it| it == name)
}
