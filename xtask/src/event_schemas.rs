//! Holds each stored event type to its committed JSON Schema.
//!
//! The schemas of format 1 never change. A type that is new, or that has grown since, has its
//! present schema in the folder of the current format, and that must accept all that the released
//! one did.

use std::{fs, path::Path};

use abide_domain::EventBody;
use anyhow::{Context, Result, ensure};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{schema_surface::Surface, snapshot};

/// Writes the schemas that have changed or, with `check`, fails if any has.
pub(crate) fn run(check: bool) -> Result<()> {
    let released = crate::root().join("crates/domain/schemas");
    let current = released.join(format!("format-{}", abide_store_sqlite::MIGRATIONS.len()));
    for entry in fs::read_dir(&released).context("cannot list crates/domain/schemas")? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let known = name.strip_suffix(".json").is_none_or(|kind| EventBody::KINDS.contains(&kind));
        ensure!(
            known,
            "the event type of {name} is gone: restore it, so that old logs can be read"
        );
    }
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let all = settings.into_generator().into_root_schema_for::<EventBody>().to_value();
    for kind in EventBody::KINDS {
        let schema = schema_of(kind, &all).with_context(|| format!("{kind} has no schema"))?;
        let file = format!("{kind}.json");
        let has_changed = check_against_release(kind, &schema, &released.join(&file))?;
        let content = if has_changed { format!("{schema:#}\n") } else { String::new() };
        let stale = format!("the schema of {kind} has changed: run `cargo xtask migrations`");
        snapshot::hold(&current.join(file), &content, check, &stale)?;
    }
    println!("migrations: {} event types have their recorded schemas", EventBody::KINDS.len());
    Ok(())
}

/// Returns whether the type is new, or differs from the released one in `file`.
fn check_against_release(kind: &str, schema: &Value, file: &Path) -> Result<bool> {
    let text = snapshot::read(file)?;
    if text.is_empty() {
        return Ok(true);
    }
    let released: Value = serde_json::from_str(&text)?;
    let [old, new] = [&released, schema].map(|schema| {
        let mut surface = Surface::default();
        surface.add("data", schema, schema);
        surface
    });
    let breaks = new.breaks_for_writers(&old);
    ensure!(
        breaks.is_empty(),
        "stored {kind} events may no longer be read ({}): give the event a new version",
        breaks.join("; ")
    );
    Ok(released != *schema)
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
