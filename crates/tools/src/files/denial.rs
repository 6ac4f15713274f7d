//! The files that rules deny to a tool.
//!
//! The runtime judges a call by its arguments. Only the tool sees where a link leads, and which
//! files a search comes upon.

use std::path::Path;

use abide_schema::{Permission, Rule};
use globset::{GlobBuilder, GlobMatcher};

#[derive(Debug, Clone, Default)]
pub(crate) struct Denials(Vec<Pattern>);

impl Denials {
    /// What `rules` deny to any of `tools`.
    pub(crate) fn of(rules: &[Rule], tools: &[&str]) -> Self {
        let applies = |rule: &&Rule| {
            rule.action == Permission::Deny
                && tools.iter().any(|tool| Pattern::new(&rule.tool).matches(tool.as_ref()))
        };
        let pattern = |rule: &Rule| Pattern::new(rule.pattern.as_deref().unwrap_or("*"));
        Self(rules.iter().filter(applies).map(pattern).collect())
    }

    /// Rules spell a path relative to the session's `directory`, if it is inside that.
    pub(super) fn cover(&self, path: &Path, directory: &Path) -> bool {
        let path = path.strip_prefix(directory).unwrap_or(path);
        self.0.iter().any(|pattern| pattern.matches(path))
    }
}

/// `*` stands for any text, and nothing else is special.
#[derive(Debug, Clone)]
struct Pattern(Result<GlobMatcher, globset::Error>);

impl Pattern {
    fn new(pattern: &str) -> Self {
        let mut glob = Vec::from_iter(pattern.split('*').map(globset::escape)).join("*");
        while glob.contains("**") {
            glob = glob.replace("**", "*");
        }
        let glob = GlobBuilder::new(&glob).backslash_escape(false).build();
        Self(glob.map(|glob| glob.compile_matcher()))
    }

    /// A denial that cannot be compiled covers everything.
    fn matches(&self, text: &Path) -> bool {
        self.0.as_ref().map_or(true, |glob| glob.is_match(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_special_and_it_crosses_folders() {
        let matches = |pattern, path: &str| Pattern::new(pattern).matches(path.as_ref());
        assert!(matches("*.pem", "a/b/c.pem") && matches("a/*", "a/b\nc/.d"));
        assert!(matches(r"[id]{a,b}?\x", r"[id]{a,b}?\x") && !matches("[ab]?", "ab"));
        assert!(matches("**/.env", "a/.env") && !matches("**/.env", ".env"));
        assert!(!matches(".env", "a/.env") && !matches(".env", ".envrc"));
    }
}
