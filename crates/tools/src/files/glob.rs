//! The `glob` tool.

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{ToolOutput, ToolSpec};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Roots, blocking::blocking, filter::Filter, findings::Findings, reading_spec, walk::walk,
};
use crate::input::parse;

const MAX_FILES: usize = 500;

const DESCRIPTION: &str =
    "Lists the files that match a glob, sorted by path. It skips what git ignores.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// Such as `src/**/*.rs`. Without a `/` it matches names at any depth.
    pattern: String,
    /// The folder to search. Default: the session's directory.
    path: Option<String>,
}

/// Finds files by their paths.
#[derive(Debug)]
pub struct Glob {
    spec: ToolSpec,
    roots: Roots,
}

impl Glob {
    /// A search that stays inside `roots`.
    pub fn new(roots: Roots) -> Self {
        Self { spec: reading_spec::<Input>("glob", DESCRIPTION), roots }
    }
}

impl Default for Glob {
    fn default() -> Self {
        Self::new(Roots::default())
    }
}

#[async_trait]
impl Tool for Glob {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { pattern, path } = parse(&self.spec, input)?;
        let roots = self.roots.clone();
        blocking(context, move |call| {
            let filter = Filter::new(&pattern)?;
            let place = roots.locate(&call.context, path.as_deref().unwrap_or("."))?;
            let mut found = Findings::new(MAX_FILES);
            let notes = walk(call, &place, Some(&filter), &mut |file| {
                found.push(&place.prefix.join(file).to_string_lossy());
                Ok(found.flow())
            });
            Ok(found.finish(&notes.map_err(|error| place.error(error))?).into())
        })
        .await
    }
}
