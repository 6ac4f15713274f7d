//! The glob that narrows a search.

use std::path::Path;

use abide_domain::ports::ToolError;
use globset::{GlobBuilder, GlobMatcher};

use crate::input::invalid;

const MAX_GLOB_BYTES: usize = 1000;

/// Picks files as a line of `.gitignore` does: without a `/`, by their name at any depth.
pub(super) struct Filter(GlobMatcher);

impl Filter {
    pub(super) fn new(pattern: &str) -> Result<Self, ToolError> {
        if pattern.is_empty() || pattern.len() > MAX_GLOB_BYTES {
            return Err(invalid(format!("A glob is 1 to {MAX_GLOB_BYTES} bytes, such as `*.rs`.")));
        }
        if pattern.starts_with('/') || pattern.starts_with("../") {
            return Err(invalid("Put the folder in `path`, and make the glob relative to it."));
        }
        let anchored = match pattern.strip_prefix("./") {
            Some(rest) => rest.to_owned(),
            None if pattern.contains('/') => pattern.to_owned(),
            None => format!("**/{pattern}"),
        };
        let glob = GlobBuilder::new(&anchored).literal_separator(true).build();
        let glob = glob.map_err(|error| invalid(format!("{error}. Fix the glob.")))?;
        Ok(Self(glob.compile_matcher()))
    }

    pub(super) fn picks(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }
}
