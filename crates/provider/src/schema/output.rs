//! The schema of an answer, for a protocol's native structured output.
//!
//! Servers enforce only a subset of JSON Schema. A limit such as `pattern` is left out, since the
//! prompt states it and the runtime checks it. A schema whose shape is beyond the subset is not
//! enforced at all, since the server could then forbid the right answer.

use serde_json::{Value, json};

use super::{has_type, target, tool::add_items};
use crate::wire::{Object, elements};

const SHAPE_KEYWORDS: &[&str] = &["type", "enum", "const", "title", "description"];
const OPENAI_LIMITS: &[&str] =
    &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"];
const BEYOND_SUBSET: &[&str] = &[
    "allOf",
    "if",
    "prefixItems",
    "patternProperties",
    "minProperties",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "$dynamicRef",
];
/// References are replaced by their targets, so a recursive schema reaches one of these bounds.
const MAX_DEPTH: usize = 10;
const MAX_SUBSCHEMAS: usize = 1000;

/// Anthropic's `output_config.format`.
pub(crate) fn anthropic_format(schema: &Value) -> Option<Value> {
    let schema = Subset::new(schema, &[]).root()?;
    Some(json!({"type": "json_schema", "schema": schema}))
}

/// The name, schema and strictness that both of OpenAI's protocols take. The root must be an object.
pub(crate) fn openai_format(schema: &Value) -> Option<Value> {
    let mut subset = Subset::new(schema, OPENAI_LIMITS);
    let (schema, strict) = match subset.root() {
        Some(closed) if !subset.has_optional => (closed, true),
        _ if schema["type"] == "object" => {
            let mut loose = schema.clone();
            add_items(&mut loose);
            (loose, false)
        }
        _ => return None,
    };
    Some(json!({"name": "answer", "schema": schema, "strict": strict}))
}

/// Rewrites a schema with closed objects and without references.
struct Subset<'a> {
    original: &'a Value,
    /// The limits that the server takes.
    limits: &'static [&'static str],
    subschemas: usize,
    has_optional: bool,
}

impl<'a> Subset<'a> {
    fn new(original: &'a Value, limits: &'static [&'static str]) -> Self {
        Self { original, limits, subschemas: 0, has_optional: false }
    }

    fn root(&mut self) -> Option<Value> {
        self.rewrite(self.original, 0).filter(|schema| schema["type"] == "object")
    }

    fn rewrite(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let keywords = schema.as_object()?;
        let has = |keyword: &str| keywords.contains_key(keyword);
        self.subschemas += 1;
        if depth > MAX_DEPTH
            || self.subschemas > MAX_SUBSCHEMAS
            || BEYOND_SUBSET.iter().any(|keyword| has(keyword))
        {
            return None;
        }
        let alternatives = keywords.get("anyOf").or(keywords.get("oneOf"));
        if (has("$ref") || alternatives.is_some()) && (has("properties") || has("required")) {
            return None;
        }
        if has("$ref") {
            return self.rewrite(target(schema, self.original)?, depth + 1);
        }
        if let Some(alternatives) = alternatives {
            let each = elements(alternatives).iter().map(|it| self.rewrite(it, depth + 1));
            return Some(json!({"anyOf": each.collect::<Option<Vec<_>>>()?}));
        }

        let mut kept = Object::new();
        for (keyword, value) in keywords {
            if SHAPE_KEYWORDS.iter().chain(self.limits).any(|known| known == keyword) {
                kept.insert(keyword.clone(), value.clone());
            }
        }
        if !has("type") {
            let mut values =
                elements(&schema["enum"]).iter().chain(keywords.get("const")).peekable();
            let is_text = values.peek().is_some() && values.all(Value::is_string);
            kept.insert("type".into(), is_text.then(|| json!("string"))?);
        }
        if has_type(schema, "array") {
            kept.insert("items".into(), self.rewrite(&schema["items"], depth + 1)?);
        }
        if has_type(schema, "object") {
            self.close(schema, &mut kept, depth)?;
        }
        Some(kept.into())
    }

    /// Forbids other properties than the listed ones, unless the schema asks for others.
    fn close(&mut self, schema: &Value, kept: &mut Object, depth: usize) -> Option<()> {
        let listed = schema["properties"].as_object().filter(|listed| !listed.is_empty())?;
        let required = elements(&schema["required"]);
        let is_listed = |name: &Value| name.as_str().is_some_and(|name| listed.contains_key(name));
        let asks_for_others =
            !matches!(schema["additionalProperties"], Value::Null | Value::Bool(false));
        if asks_for_others || !required.iter().all(is_listed) {
            return None;
        }
        self.has_optional |= required.len() < listed.len();
        let mut properties = Object::new();
        for (name, property) in listed {
            properties.insert(name.clone(), self.rewrite(property, depth + 1)?);
        }
        kept.insert("properties".into(), properties.into());
        kept.insert("required".into(), required.into());
        kept.insert("additionalProperties".into(), false.into());
        Some(())
    }
}
