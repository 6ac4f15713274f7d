//! The files that rules deny to a tool.
//!
//! The runtime judges a call by its arguments. Only the tool sees where a link leads, and which
//! files a search comes upon.

use std::path::Path;

use abide_domain::pattern_matches;
use abide_schema::{Permission, Rule};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Denials {
    /// The tools whose denials count.
    tools: Vec<String>,
    patterns: Vec<String>,
}

impl Denials {
    /// What `rules` deny to any of `tools`.
    pub(crate) fn of(rules: &[Rule], tools: &[impl AsRef<str>]) -> Self {
        let tools = tools.iter().map(|tool| tool.as_ref().to_owned()).collect();
        Self { tools, patterns: Vec::new() }.and(rules)
    }

    /// With what `rules` deny besides.
    pub(super) fn and(mut self, rules: &[Rule]) -> Self {
        let applies = |rule: &&Rule| {
            rule.action == Permission::Deny
                && self.tools.iter().any(|tool| pattern_matches(&rule.tool, tool))
        };
        let pattern = |rule: &Rule| rule.pattern.clone().unwrap_or_else(|| "*".into());
        self.patterns.extend(rules.iter().filter(applies).map(pattern));
        self
    }

    /// Rules spell a path relative to the session's `directory`, if it is inside that.
    pub(super) fn cover(&self, path: &Path, directory: &Path) -> bool {
        let path = path.strip_prefix(directory).unwrap_or(path).to_string_lossy();
        self.patterns.iter().any(|pattern| pattern_matches(pattern, &path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_star_is_special_and_it_crosses_folders() {
        let matches = |pattern: &str, path: &str| {
            let denials = Denials::of(&[Rule::deny("read").matching(pattern)], &["read"]);
            denials.cover(path.as_ref(), "/home".as_ref())
        };
        assert!(matches("*.pem", "a/b/c.pem") && matches("a/*", "a/b\nc/.d"));
        assert!(matches(r"[id]{a,b}?\x", r"[id]{a,b}?\x") && !matches("[ab]?", "ab"));
        assert!(matches("**/.env", "a/.env") && !matches("**/.env", ".env"));
        assert!(!matches(".env", "a/.env") && !matches(".env", ".envrc"));
    }
}
