//! Lists what a JSON Schema promises, one line for each fact, so that two versions can be compared
//! however each is laid out.

use std::collections::BTreeSet;

use serde_json::Value;

/// No type of ours is recursive, so this only stops a mistake.
const MAX_DEPTH: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Surface {
    /// Each field, type and constant that a value can have.
    allowed: BTreeSet<String>,
    /// Each field that a value must have, with the path of its object.
    required: BTreeSet<(String, String)>,
}

impl Surface {
    /// Adds the facts of `schema`, whose references lead into `root`, under `path`.
    pub(crate) fn add(&mut self, path: &str, schema: &Value, root: &Value) {
        self.walk(path, schema, root, 0);
    }

    /// Adds a fact that is no part of a schema, such as a route.
    pub(crate) fn allow(&mut self, fact: String) {
        self.allowed.insert(fact);
    }

    pub(crate) fn require(&mut self, path: &str, field: &str) {
        self.required.insert((path.into(), field.into()));
    }

    pub(crate) fn len(&self) -> usize {
        self.allowed.len()
    }

    /// Why a value that was valid for `old` may not be valid for this one.
    pub(crate) fn breaks_for_writers(&self, old: &Self) -> Vec<String> {
        let added = self.required.difference(&old.required);
        let added = added.filter(|(object, _)| old.allowed.contains(object));
        let added = added.map(|(object, field)| format!("{object}.{field} has become required"));
        self.gone(old).chain(added).collect()
    }

    /// Why a program that reads values of `old` may miss something in this one.
    pub(crate) fn breaks_for_readers(&self, old: &Self) -> Vec<String> {
        let dropped = old.required.difference(&self.required);
        let dropped = dropped.map(|(object, field)| format!("{object}.{field} may now be absent"));
        self.gone(old).chain(dropped).collect()
    }

    fn gone<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = String> {
        old.allowed.difference(&self.allowed).map(|fact| format!("{fact} is gone"))
    }

    fn walk(&mut self, path: &str, schema: &Value, root: &Value, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        let parts = parts(schema, root);
        let path = &match parts.iter().find_map(|part| tag(part)) {
            Some(tag) => format!("{path}<{tag}>"),
            None => path.to_owned(),
        };
        self.allowed.insert(path.clone());
        for part in parts {
            let types = list(&part["type"]).filter_map(Value::as_str);
            self.allowed.extend(types.map(|name| format!("{path}: {name}")));
            let constants = list(&part["enum"]).chain(part.get("const"));
            self.allowed.extend(constants.map(|constant| format!("{path} = {constant}")));
            for field in list(&part["required"]).filter_map(Value::as_str) {
                self.require(path, field);
            }
            for (name, field) in part["properties"].as_object().into_iter().flatten() {
                self.walk(&format!("{path}.{name}"), field, root, depth + 1);
            }
            for items in [&part["items"], &part["additionalProperties"]] {
                if items.is_object() {
                    self.walk(&format!("{path}[]"), items, root, depth + 1);
                }
            }
            for variant in list(&part["oneOf"]).chain(list(&part["anyOf"])) {
                self.walk(path, variant, root, depth + 1);
            }
        }
    }
}

/// The schema itself, and those that it refers to or is composed of.
fn parts<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().and_then(|to| root.pointer(to.trim_start_matches('#')));
    let others = referred.into_iter().chain(list(&schema["allOf"]));
    [schema].into_iter().chain(others.flat_map(|other| parts(other, root))).collect()
}

/// The constant that tells one variant of a union from the others.
fn tag(schema: &Value) -> Option<&str> {
    schema["properties"].as_object()?.values().find_map(|field| field["const"].as_str())
}

/// An array's items, or the one value that stands in its place.
fn list(value: &Value) -> impl Iterator<Item = &Value> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter(|item| !item.is_null())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn surface(schema: &Value) -> Surface {
        let mut surface = Surface::default();
        surface.add("it", schema, schema);
        surface
    }

    fn variant(tag: &str, field: &str) -> Value {
        json!({ "properties": { "type": { "const": tag }, field: { "type": "string" } } })
    }

    #[test]
    fn additions_and_another_layout_break_nothing() {
        let old = json!({ "properties": { "a": { "oneOf": [{ "const": "x" }] } } });
        let new = json!({
            "properties": { "a": { "$ref": "#/$defs/A" }, "b": { "required": ["c"] } },
            "$defs": { "A": { "enum": ["x", "y"] } },
        });
        assert_eq!(surface(&new).breaks_for_writers(&surface(&old)), [""; 0]);
        assert_eq!(surface(&new).breaks_for_readers(&surface(&old)), [""; 0]);
    }

    #[test]
    fn a_field_that_leaves_one_variant_is_a_break() {
        let old = json!({ "oneOf": [variant("one", "text"), variant("two", "text")] });
        let new = json!({ "oneOf": [variant("one", "text"), variant("two", "words")] });
        let breaks = surface(&new).breaks_for_readers(&surface(&old));
        assert_eq!(breaks, ["it<two>.text is gone", "it<two>.text: string is gone"]);
    }

    #[test]
    fn requiring_a_field_breaks_writers_and_no_longer_doing_so_breaks_readers() {
        let (loose, strict) = (surface(&json!({})), surface(&json!({ "required": ["a"] })));
        assert_eq!(strict.breaks_for_writers(&loose), ["it.a has become required"]);
        assert_eq!(loose.breaks_for_readers(&strict), ["it.a may now be absent"]);
    }
}
