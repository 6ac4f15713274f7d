//! A call's arguments: mending what a model got wrong, and refusing what cannot be mended.
//!
//! Models send `"2"` for 2, and a list as a string of JSON. A value is changed only if the schema
//! forbids its type and leaves it one meaning, so valid arguments stay as they are.

use abide_schema::ToolSpec;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Map, Value};

use crate::text::{MAX_JSON_DEPTH, clip};

/// Bounds the search through references and unions, which can be circular.
const MAX_ALTERNATIVES: usize = 256;
const MAX_CAUSE_BYTES: usize = 600;
/// Above this, a float may stand for several integers.
const LARGEST_EXACT_FLOAT: f64 = (1_u64 << 53) as f64;

/// Gives the values in `input` the types that the tool's schema wants. Returns whether it changed any.
pub fn mend_arguments(tool: &ToolSpec, input: &mut Value) -> bool {
    let mut mender = Mender { root: &tool.input_schema, changed: false };
    if let Some(fields) = input.as_object_mut().filter(|_| tool.blank_is_absent) {
        let count = fields.len();
        let is_blank = |value: &Value| *value == "" || value.as_f64() == Some(0.0) || *value == "0";
        fields.retain(|name, value| {
            !(is_optional(mender.root, name) && is_blank(value) && !is_text(tool, name, value))
        });
        mender.changed = fields.len() < count;
    }
    mender.mend(input, &[mender.root], MAX_JSON_DEPTH);
    mender.changed
}

/// `"0"` can be the name of a file.
fn is_text(tool: &ToolSpec, name: &str, value: &Value) -> bool {
    *value == "0" && permits(&tool.input_schema["properties"][name], "string")
}

/// On a mismatch, says what is wrong in words for the model. A schema that cannot be compiled
/// leaves the check to the tool.
pub fn check_arguments(tool: &ToolSpec, input: &Value) -> Result<(), String> {
    let options = jsonschema::options().should_validate_formats(false);
    let Ok(validator) = options.build(&tool.input_schema) else { return Ok(()) };
    validator.validate(input).map_err(|error| {
        let fault = match error.kind() {
            // In the words of a typed tool's own check, which released programs look for.
            ValidationErrorKind::Required { property: Value::String(name) } => {
                format!("missing field `{name}`")
            }
            _ => error.to_string(),
        };
        let cause = match error.instance_path().as_str() {
            "" => fault,
            path => format!("at `{path}`, {fault}"),
        };
        format!("The arguments are not valid: {}.", clip(&cause, MAX_CAUSE_BYTES))
    })
}

/// Whether the schema has this argument, and does not require it.
pub(crate) fn is_optional(schema: &Value, name: &str) -> bool {
    let mut required = schema["required"].as_array().into_iter().flatten();
    schema["properties"].get(name).is_some() && required.all(|other| other != name)
}

struct Mender<'a> {
    root: &'a Value,
    changed: bool,
}

impl<'a> Mender<'a> {
    /// `value` is valid if it fits any of `schemas`.
    fn mend(&mut self, value: &mut Value, schemas: &[&'a Value], levels: usize) {
        let Some(mut schemas) = self.alternatives(schemas).filter(|_| levels > 0) else { return };
        let fits = |value: &Value| schemas.iter().any(|schema| permits(schema, type_of(value)));
        if !fits(value)
            && let Some(meant) = reinterpret(value).filter(fits)
        {
            *value = meant;
            self.changed = true;
        }
        schemas.retain(|schema| permits(schema, type_of(value)));
        match value {
            Value::Object(fields) => self.mend_fields(fields, &schemas, levels - 1),
            Value::Array(items) if schemas.iter().all(|it| it.get("prefixItems").is_none()) => {
                let schemas = Vec::from_iter(schemas.iter().map(|schema| &schema["items"]));
                items.iter_mut().for_each(|item| self.mend(item, &schemas, levels - 1));
            }
            _ => {}
        }
    }

    fn mend_fields(
        &mut self,
        fields: &mut Map<String, Value>,
        schemas: &[&'a Value],
        levels: usize,
    ) {
        // Of a union of objects, only the members that could hold these fields have a say.
        let schemas = Vec::from_iter(schemas.iter().copied().filter(|it| could_hold(it, fields)));
        fields.retain(|name, value| {
            let of_field = Vec::from_iter(schemas.iter().map(|schema| field_schema(schema, name)));
            self.mend(value, &of_field, levels);
            let forbids_null = |all: Vec<&Value>| !all.iter().any(|it| permits(it, "null"));
            let stands_for_absent = value.is_null()
                && !schemas.is_empty()
                && schemas.iter().all(|schema| is_optional(schema, name))
                && self.alternatives(&of_field).is_some_and(forbids_null);
            self.changed |= stands_for_absent;
            !stands_for_absent
        });
    }

    /// The schemas with their references followed and their unions opened. `None` if that fails.
    fn alternatives(&self, schemas: &[&'a Value]) -> Option<Vec<&'a Value>> {
        let mut open = schemas.to_vec();
        let mut plain = Vec::new();
        for _ in 0..MAX_ALTERNATIVES {
            let Some(schema) = open.pop() else { return Some(plain) };
            let members = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
            match (schema["$ref"].as_str(), members, &schema["allOf"][0]) {
                _ if schema.get("properties").is_some() => plain.push(schema),
                (Some(reference), ..) => {
                    open.push(self.root.pointer(reference.strip_prefix('#')?)?)
                }
                (None, Some(members), _) => open.extend(members),
                (None, None, first @ Value::Object(_)) if schema.get("type").is_none() => {
                    open.push(first);
                }
                _ => plain.push(schema),
            }
        }
        None
    }
}

fn could_hold(schema: &Value, fields: &Map<String, Value>) -> bool {
    let mut required = schema["required"].as_array().into_iter().flatten();
    let has_other_tag = |(name, value): (&String, &Value)| {
        let tag = &schema["properties"][name]["const"];
        tag.is_string() && tag != value
    };
    required.all(|name| name.as_str().is_some_and(|name| fields.contains_key(name)))
        && !fields.iter().any(has_other_tag)
}

/// `null` stands for a schema that permits anything.
fn field_schema<'a>(object: &'a Value, name: &str) -> &'a Value {
    match object["properties"].get(name) {
        Some(schema) => schema,
        None if object.get("patternProperties").is_some() => &Value::Null,
        None => &object["additionalProperties"],
    }
}

/// 2.0 counts as a number and not as an integer, since most tools read it so.
fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn permits(schema: &Value, kind: &str) -> bool {
    let covers = |named: &str| named == kind || (named == "number" && kind == "integer");
    let is_like =
        |literal: &Value| covers(if literal.is_number() { "number" } else { type_of(literal) });
    match (&schema["type"], &schema["enum"], schema.get("const")) {
        (Value::String(named), ..) => covers(named),
        (Value::Array(named), ..) => named.iter().filter_map(Value::as_str).any(covers),
        (_, Value::Array(literals), _) => literals.iter().any(is_like),
        (_, _, literal) => literal.is_none_or(is_like),
    }
}

/// The one other thing that `value` can stand for.
fn reinterpret(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => match text.trim() {
            "True" => Some(true.into()),
            "False" => Some(false.into()),
            json => match serde_json::from_str(json).ok()? {
                Value::Number(number) if number.is_f64() => {
                    let float = number.as_f64().filter(|it| it.abs() < LARGEST_EXACT_FLOAT)?;
                    Some(whole(float).unwrap_or(number.into()))
                }
                parsed => Some(parsed),
            },
        },
        // A fraction is not turned into text, because 1.10 would become "1.1".
        Value::Number(number) if number.is_f64() => whole(number.as_f64()?),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

fn whole(float: f64) -> Option<Value> {
    (float.fract() == 0.0 && float.abs() < LARGEST_EXACT_FLOAT).then(|| (float as i64).into())
}

#[cfg(test)]
mod tests;
