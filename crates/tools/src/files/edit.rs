//! The `edit` tool.

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Roots, blocking::blocking, changing_spec, replace::replace, save::Target};
use crate::input::parse;

const DESCRIPTION: &str = "Replaces `old` with `new` in a text file. `old` must match exactly \
    one place, indentation included, without the line numbers that `read` adds.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// The file.
    path: String,
    /// The text to replace.
    old: String,
    /// The text to put in its place.
    new: String,
    /// Replace every match. Default false.
    all: Option<bool>,
}

/// Replaces text in a file, keeping its line ends, BOM and permissions. It asks by default.
#[derive(Debug)]
pub struct Edit {
    spec: ToolSpec,
    roots: Roots,
}

impl Edit {
    /// An editor that stays inside the session's directory and out of the read-only `roots`.
    pub fn new(roots: Roots) -> Self {
        Self { spec: changing_spec::<Input>("edit", DESCRIPTION), roots }
    }
}

impl Default for Edit {
    fn default() -> Self {
        Self::new(Roots::default())
    }
}

#[async_trait]
impl Tool for Edit {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { path, old, new, all } = parse(&self.spec, input)?;
        let roots = self.roots.clone();
        blocking(context, move |call| {
            let place = roots.locate(&call.context, &path)?;
            let file = Target::take(call, &place).map_err(|error| place.error(error))?;
            let bytes = file.read().map_err(|error| place.error(error))?;
            let edited = replace(&bytes, &old, &new, all.unwrap_or(false))
                .map_err(|refusal| ToolError::new(format!("{path} is unchanged: {refusal}")))?;
            file.save(edited.text.as_bytes()).map_err(|error| place.error(error))?;
            Ok(match (edited.count, edited.first_line) {
                (1, line) => format!("Edited {path} at line {line}."),
                (count, line) => format!("Edited {path} in {count} places, from line {line}."),
            }
            .into())
        })
        .await
    }
}
