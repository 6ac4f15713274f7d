//! Rewrites the unions that schemars makes into the forms that client generators understand.
//!
//! Every value stays as valid or invalid as it was.

use serde_json::{Map, Value, json};

const COMPONENTS: &str = "#/components/schemas/";

/// A union of constants becomes an `enum`. Each variant of a tagged union becomes a whole schema with
/// a name of its own, such as `MessageUser`, and the union gets a discriminator.
pub(super) fn normalize(schemas: &mut Map<String, Value>) {
    let original = schemas.clone();
    for (name, union) in &original {
        let Some(variants) = union["oneOf"].as_array() else { continue };
        if variants.iter().all(|variant| variant["const"].is_string()) {
            schemas.insert(name.clone(), enumeration(union, variants));
        } else if let Some(tags) = variants.iter().map(tag).collect::<Option<Vec<_>>>() {
            let mut union = union.clone();
            let mut references = Vec::new();
            for (variant, (field, value)) in variants.iter().zip(tags) {
                let variant_name = format!("{name}{}", pascal_case(value));
                let reference = format!("{COMPONENTS}{variant_name}");
                let taken = schemas.insert(variant_name, whole(&union, variant, &original));
                debug_assert!(taken.is_none(), "two schemas are named {reference}");
                union["discriminator"]["propertyName"] = field.into();
                union["discriminator"]["mapping"][value] = reference.clone().into();
                references.push(json!({ "$ref": reference }));
            }
            union["oneOf"] = references.into();
            schemas.insert(name.clone(), union);
        }
    }
}

/// An `enum` cannot describe its values one by one, so they are listed in its description.
fn enumeration(union: &Value, variants: &[Value]) -> Value {
    let mut description = format!("{}\n", union["description"].as_str().unwrap_or_default());
    for variant in variants {
        if let (Some(value), Some(meaning)) =
            (variant["const"].as_str(), variant["description"].as_str())
        {
            description.push_str(&format!("\n- `{value}`: {}", meaning.replace('\n', " ")));
        }
    }
    let values = Vec::from_iter(variants.iter().map(|variant| &variant["const"]));
    json!({ "description": description.trim(), "type": "string", "enum": values })
}

/// The field that tells a variant from the others, and its value.
fn tag(variant: &Value) -> Option<(&str, &str)> {
    let mut fields = variant["properties"].as_object()?.iter();
    fields.find_map(|(name, field)| Some((name.as_str(), field["const"].as_str()?)))
}

/// The variant with the fields that it shares with the others, and those of a schema that it refers to.
fn whole(union: &Value, variant: &Value, schemas: &Map<String, Value>) -> Value {
    let referred =
        variant["$ref"].as_str().and_then(|to| schemas.get(to.strip_prefix(COMPONENTS)?));
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for part in [union].into_iter().chain(referred).chain([variant]) {
        properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
        for field in part["required"].as_array().into_iter().flatten() {
            if !required.contains(field) {
                required.push(field.clone());
            }
        }
    }
    let mut whole = json!({ "type": "object", "properties": properties, "required": required });
    for keyword in ["description", "additionalProperties"] {
        if let Some(value) = variant.get(keyword) {
            whole[keyword] = value.clone();
        }
    }
    whole
}

/// Such as `StepEnded1` for `session.next.step.ended.1`.
fn pascal_case(tag: &str) -> String {
    let words = tag.trim_start_matches("session.next.").split(['.', '-', '_']);
    let capitalized = |word: &str| {
        let mut letters = word.chars();
        String::from_iter(
            letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters),
        )
    };
    words.map(capitalized).collect()
}
