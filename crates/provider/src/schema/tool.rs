//! The schema of a tool's arguments. A server refuses a whole request for one that it dislikes.

use std::collections::HashSet;

use abide_schema::ToolSpec;
use serde_json::{Value, json};

use super::{has_type, target};
use crate::wire::{Object, elements, filled};

const REFUSED_AT_ROOT: &[&str] = &["oneOf", "anyOf", "allOf", "not", "enum"];
/// Keywords whose value is a schema, or a list of them.
const SUBSCHEMAS: &[&str] =
    &["items", "prefixItems", "additionalProperties", "oneOf", "anyOf", "allOf", "then", "else"];
/// Keywords whose value has schemas by name.
const NAMED_SUBSCHEMAS: &[&str] = &["properties", "patternProperties", "$defs", "definitions"];
const MAX_DEPTH: usize = 16;

/// An object's schema with no alternatives at its root, in which every array has `items`.
pub(crate) fn parameters(tool: &ToolSpec) -> Value {
    let original = &tool.input_schema;
    let mut schema = original.as_object().cloned().unwrap_or_default();
    schema.insert("type".into(), json!("object"));
    schema.entry("properties").or_insert_with(|| json!({}));

    let remove = |key: &&str| schema.shift_remove_entry(*key);
    let moved: Object = REFUSED_AT_ROOT.iter().filter_map(remove).collect();
    if !moved.is_empty() {
        Fields::of(original, original, &mut HashSet::new(), 0).write_to(&mut schema);
        let rule = format!("The arguments must also match this schema: {}", Value::from(moved));
        let description = match filled(&original["description"]) {
            Some(own) => format!("{own}\n\n{rule}"),
            None => rule,
        };
        schema.insert("description".into(), description.into());
    }
    let mut schema = schema.into();
    add_items(&mut schema);
    schema
}

pub(super) fn add_items(schema: &mut Value) {
    let lacks_items =
        has_type(schema, "array") && matches!(schema["items"], Value::Null | Value::Bool(true));
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(add_items),
        Value::Object(keywords) => {
            if lacks_items {
                keywords.insert("items".into(), json!({}));
            }
            for (keyword, value) in keywords {
                if SUBSCHEMAS.contains(&keyword.as_str()) {
                    add_items(value);
                } else if NAMED_SUBSCHEMAS.contains(&keyword.as_str())
                    && let Value::Object(named) = value
                {
                    named.values_mut().for_each(add_items);
                }
            }
        }
        _ => {}
    }
}

/// The properties that a schema has in any of its alternatives.
#[derive(Default)]
struct Fields<'a> {
    /// Each name, with the different schemas that it has.
    properties: Vec<(&'a str, Vec<&'a Value>)>,
    /// The names that every alternative requires.
    required: Vec<&'a Value>,
}

impl<'a> Fields<'a> {
    /// A reference is followed only once, since references can form a cycle.
    fn of(
        schema: &'a Value,
        root: &'a Value,
        followed: &mut HashSet<&'a str>,
        depth: usize,
    ) -> Self {
        let mut fields = Self::default();
        if depth > MAX_DEPTH {
            return fields;
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            fields.properties.push((name, vec![property]));
        }
        fields.required.extend(elements(&schema["required"]));

        let is_new = schema["$ref"].as_str().is_some_and(|reference| followed.insert(reference));
        let referred = target(schema, root).filter(|_| is_new);
        for part in referred.into_iter().chain(elements(&schema["allOf"])) {
            fields.add(Self::of(part, root, followed, depth + 1));
        }
        for keyword in ["oneOf", "anyOf"] {
            let each = elements(&schema[keyword]).iter();
            let each = each.map(|alternative| Self::of(alternative, root, followed, depth + 1));
            fields.add(each.reduce(Self::or).unwrap_or_default());
        }
        fields
    }

    fn or(mut self, mut other: Self) -> Self {
        self.required.retain(|name| other.required.contains(name));
        other.required.clear();
        self.add(other);
        self
    }

    fn add(&mut self, other: Self) {
        add_new(&mut self.required, other.required);
        for (name, schemas) in other.properties {
            match self.properties.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => add_new(known, schemas),
                None => self.properties.push((name, schemas)),
            }
        }
    }

    fn write_to(self, schema: &mut Object) {
        let properties = self.properties.into_iter().map(|(name, schemas)| match schemas[..] {
            [only] => (name.to_owned(), only.clone()),
            _ => (name.to_owned(), json!({"anyOf": schemas})),
        });
        schema.insert("properties".into(), Value::Object(properties.collect()));
        if !self.required.is_empty() {
            schema.insert("required".into(), json!(self.required));
        }
    }
}

fn add_new<'a>(known: &mut Vec<&'a Value>, more: Vec<&'a Value>) {
    for value in more {
        if !known.contains(&value) {
            known.push(value);
        }
    }
}
