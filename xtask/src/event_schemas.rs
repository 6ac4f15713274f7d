//! Holds each stored event type to its committed JSON Schema.

use std::fs;

use abide_domain::EventBody;
use anyhow::{Context, Result, ensure};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::snapshot;

/// Writes the schemas that have changed or, with `check`, fails if any has.
pub(crate) fn run(check: bool) -> Result<()> {
    let folder = crate::root().join("crates/domain/schemas");
    for entry in fs::read_dir(&folder).context("cannot list crates/domain/schemas")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let known = EventBody::KINDS.contains(&name.trim_end_matches(".json"));
        ensure!(
            known,
            "the event type of {name} is gone: restore it, so that old logs can be read"
        );
    }
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let all = settings.into_generator().into_root_schema_for::<EventBody>().to_value();
    for kind in EventBody::KINDS {
        let schema = schema_of(kind, &all).with_context(|| format!("{kind} has no schema"))?;
        let stale = format!(
            "the schema of {kind} has changed: if stored events still fit it, run `cargo xtask \
             migrations`, and otherwise give the event a new version"
        );
        snapshot::hold(
            &folder.join(format!("{kind}.json")),
            &format!("{schema:#}\n"),
            check,
            &stale,
        )?;
    }
    println!("migrations: {} event types have their recorded schemas", EventBody::KINDS.len());
    Ok(())
}

/// The schema of a record's `data`, from that of the whole enum.
fn schema_of(kind: &str, all: &Value) -> Option<Value> {
    let variant =
        all["oneOf"].as_array()?.iter().find(|it| it["properties"].get(kind).is_some())?;
    let mut schema =
        json!({ "$schema": all["$schema"], "title": kind, "description": variant["description"] });
    schema.as_object_mut()?.extend(variant["properties"][kind].as_object()?.clone());
    Some(schema)
}
