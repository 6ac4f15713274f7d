//! The `grep` tool.

use abide_domain::ports::{Context, Tool, ToolError};
use abide_schema::{ToolOutput, ToolSpec};
use async_trait::async_trait;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    MAX_FILE_BYTES, Roots, blocking::blocking, filter::Filter, findings::Findings, reading_spec,
    roots::open_regular, walk::walk,
};
use crate::input::{invalid, parse};

const MAX_MATCHES: usize = 200;
const MAX_PATTERN_BYTES: usize = 10_000;
const EXCERPT_BYTES: usize = 300;

const DESCRIPTION: &str = "Searches files for a regular expression and returns each matching line \
    as path:line:text. It skips binary files and what git ignores.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Input {
    /// A regular expression for one line. Start it with `(?i)` to ignore case.
    pattern: String,
    /// The file or folder to search. Default: the session's directory.
    path: Option<String>,
    /// Search only the files that match this glob, such as `*.rs`.
    glob: Option<String>,
}

/// Finds lines by their text.
#[derive(Debug)]
pub struct Grep {
    spec: ToolSpec,
    roots: Roots,
}

impl Grep {
    /// A search that stays inside `roots`.
    pub fn new(roots: Roots) -> Self {
        Self { spec: reading_spec::<Input>("grep", DESCRIPTION), roots }
    }
}

impl Default for Grep {
    fn default() -> Self {
        Self::new(Roots::default())
    }
}

#[async_trait]
impl Tool for Grep {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, context: Context, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { pattern, path, glob } = parse(&self.spec, input)?;
        let roots = self.roots.clone();
        blocking(context, move |call| {
            let regex = compile(&pattern)?;
            let filter = glob.as_deref().map(Filter::new).transpose()?;
            let place = roots.locate(&call.context, path.as_deref().unwrap_or("."))?;
            let mut searcher = SearcherBuilder::new()
                .line_terminator(grep_matcher::LineTerminator::crlf())
                .binary_detection(BinaryDetection::quit(0))
                .heap_limit(Some(MAX_FILE_BYTES))
                .build();
            let mut found = Findings::new(MAX_MATCHES);
            let notes = walk(call, &place, filter.as_ref(), &mut |file| {
                let name = place.prefix.join(file);
                let sink = sinks::Lossy(|number, line: &str| {
                    found.push(&format!("{}:{number}:{}", name.display(), excerpt(&regex, line)));
                    Ok(found.flow().is_continue())
                });
                searcher.search_reader(
                    &regex,
                    call.watch(open_regular(&place.dir, file)?),
                    sink,
                )?;
                Ok(found.flow())
            });
            Ok(found.finish(&notes.map_err(|error| place.error(error))?).into())
        })
        .await
    }
}

fn compile(pattern: &str) -> Result<RegexMatcher, ToolError> {
    if pattern.is_empty() || pattern.len() > MAX_PATTERN_BYTES {
        return Err(invalid(format!("`pattern` must be 1 to {MAX_PATTERN_BYTES} bytes.")));
    }
    RegexMatcherBuilder::new().multi_line(true).crlf(true).build(pattern).map_err(|error| {
        invalid(format!("{error}\nMend `pattern`: put `\\` before a symbol to match it as it is."))
    })
}

/// The line, or of a long one the part around its first match.
fn excerpt(regex: &RegexMatcher, line: &str) -> String {
    let line = line.trim_end_matches(['\r', '\n']);
    if line.len() <= EXCERPT_BYTES {
        return line.to_owned();
    }
    let found = regex.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
    let start = line.floor_char_boundary(found.saturating_sub(EXCERPT_BYTES / 3));
    let end = line.floor_char_boundary(start + EXCERPT_BYTES);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", cut(start > 0), &line[start..end], cut(end < line.len()))
}
