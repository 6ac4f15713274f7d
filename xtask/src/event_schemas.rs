//! Holds each stored event type to its committed JSON Schema.
//!
//! Released schemas never change. Those of format 1 are at the top, and the folder of each later
//! format has the types that were new or had grown in it. A schema must accept all that the last
//! released one did.

use std::{fs, path::Path};

use abide_domain::EventBody;
use anyhow::{Context, Result, ensure};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{release, schema_surface::Surface, snapshot};

/// Writes the schemas that have changed or, with `check`, fails if any has.
pub(crate) fn run(check: bool) -> Result<()> {
    let released = crate::root().join("crates/domain/schemas");
    let folder_of = |format| released.join(format!("format-{format}"));
    let current = folder_of(release::FORMAT + 1);
    let newest_first =
        Vec::from_iter((2..=release::FORMAT).rev().map(folder_of).chain([released.clone()]));
    let listings = newest_first.iter().map(fs::read_dir).collect::<Result<Vec<_>, _>>();
    for entry in listings.context("cannot list crates/domain/schemas")?.into_iter().flatten() {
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
        let has_changed = match newest_first.iter().map(|it| it.join(&file)).find(|it| it.exists())
        {
            Some(released) => check_against_release(kind, &schema, &released)?,
            None => true,
        };
        let content = if has_changed { format!("{schema:#}\n") } else { String::new() };
        let stale = format!("the schema of {kind} has changed: run `cargo xtask migrations`");
        snapshot::hold(&current.join(file), &content, check, &stale)?;
    }
    println!("migrations: {} event types have their recorded schemas", EventBody::KINDS.len());
    Ok(())
}

/// Returns whether the schema differs from the released one in `file`.
fn check_against_release(kind: &str, schema: &Value, file: &Path) -> Result<bool> {
    let released: Value = serde_json::from_str(&snapshot::read(file)?)?;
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
