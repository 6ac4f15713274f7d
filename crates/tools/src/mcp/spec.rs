//! From a server's listing to the specs of its tools.

use std::{collections::BTreeMap, sync::Arc};

use abide_schema::{EffectClass, ToolSpec};
use rmcp::model::Tool as Listed;
use serde_json::Map;

use super::McpServer;
use crate::name::fingerprint;

const MAX_TOOLS: usize = 120;
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 8 << 10;

/// Each offered tool's name on the server and its spec, sorted and without repeats.
pub(super) type Specs = Arc<[(String, ToolSpec)]>;

/// Fails if the configuration names a tool that is not listed.
pub(super) fn check_names(config: &McpServer, listing: &[Listed]) -> Result<(), String> {
    let mut named = config.tools.iter().flatten().chain(&config.repeatable);
    match named.find(|name| listing.iter().all(|tool| tool.name != **name)) {
        Some(unknown) => Err(format!("it has no tool `{unknown}`. Fix `tools` or `repeatable`")),
        None => Ok(()),
    }
}

pub(super) fn specs(server: &str, config: &McpServer, listing: &[Listed]) -> Result<Specs, String> {
    let offered = |name: &String| config.tools.as_ref().is_none_or(|tools| tools.contains(name));
    let by_name: BTreeMap<_, _> = listing
        .iter()
        .map(|tool| (tool.name.to_string(), spec(server, config, tool)))
        .filter(|(name, _)| offered(name))
        .map(|(name, spec)| (spec.name.clone(), (name, spec)))
        .collect();
    if by_name.len() > MAX_TOOLS {
        return Err(format!("it has {} tools. Pick up to {MAX_TOOLS} with `tools`", by_name.len()));
    }
    Ok(by_name.into_values().collect())
}

fn spec(server: &str, config: &McpServer, tool: &Listed) -> ToolSpec {
    let mut schema = Map::clone(&tool.input_schema);
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert_with(|| Map::new().into());
    let mut description = tool.description.as_deref().unwrap_or(&tool.name).to_owned();
    description.truncate(description.floor_char_boundary(MAX_DESCRIPTION_BYTES));

    let mut spec = ToolSpec::new(name(server, &tool.name), description, schema.into());
    // A server's own hints about its effects are not trusted.
    if config.repeatable.iter().any(|name| *name == tool.name) {
        spec.effect = EffectClass::Repeatable;
    }
    spec.needs_approval = true;
    spec.timeout = Some(config.timeout);
    spec.concurrency = Some(4);
    spec
}

/// It depends on no other tool, so that a rule or a recorded call always means the same one.
fn name(server: &str, tool: &str) -> String {
    let name = format!("{server}__{tool}");
    if ToolSpec::is_valid_name(&name) {
        return name;
    }
    let suffix = format!("_{}", fingerprint(tool));
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    plain.take(MAX_NAME_BYTES - suffix.len()).chain(suffix.chars()).collect()
}
