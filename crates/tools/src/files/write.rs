//! The `write` tool.

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{MAX_FILE_BYTES, Roots, blocking::blocking, changing_spec, save::Target};
use crate::input::{invalid, parse};

const DESCRIPTION: &str = "Creates a file, with its folders, or replaces all of one. To change \
    part of a file, use `edit`.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The file.
    path: String,
    /// Its whole new content.
    content: String,
}

/// Creates or replaces a file, atomically. It asks by default.
#[derive(Debug)]
pub struct Write {
    spec: ToolSpec,
    roots: Roots,
}

impl Write {
    /// A writer that stays inside the session's directory and out of the read-only `roots`.
    pub fn new(roots: Roots) -> Self {
        Self { spec: changing_spec::<Input>("write", DESCRIPTION), roots }
    }
}

impl Default for Write {
    fn default() -> Self {
        Self::new(Roots::default())
    }
}

#[async_trait]
impl Tool for Write {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { path, content } = parse(&self.spec, input)?;
        if content.len() > MAX_FILE_BYTES {
            return Err(invalid(format!("`content` is over {MAX_FILE_BYTES} bytes. Split it.")));
        }
        let roots = self.roots.clone();
        blocking(context, move |call| {
            let place = roots.locate(&call.context, &path)?;
            let replaced = Target::create(call, &place)
                .and_then(|file| file.save(content.as_bytes()))
                .map_err(|error| place.error(error))?;
            let verb = if replaced { "Replaced" } else { "Created" };
            Ok(format!("{verb} {path} ({} bytes).", content.len()).into())
        })
        .await
    }
}
