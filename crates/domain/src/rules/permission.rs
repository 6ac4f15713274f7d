//! Whether a call runs, waits for a person, or is refused.
//!
//! A pattern that allows must cover all that the call will do. One that asks or denies needs only
//! to match some of it.

use std::path::{Component, Path, PathBuf};

use abide_schema::{Permission, Rule, Subject, ToolSpec};
use serde_json::Value;

/// With any of these, a shell may run a second command, expand one, or write to a file.
const SHELL_OPERATORS: &[char] =
    &[';', '&', '|', '\n', '\r', '`', '$', '(', ')', '<', '>', '{', '}'];

pub(crate) fn judge(
    rules: &[Rule],
    tool: &ToolSpec,
    input: &Value,
    directory: Option<&Path>,
) -> Permission {
    let applies = |rule: &&Rule| {
        pattern_matches(&rule.tool, &tool.name)
            && rule.pattern.as_deref().is_none_or(|pattern| {
                let readings = Readings::of(tool, input, directory);
                match rule.action {
                    Permission::Allow => {
                        readings.whole.is_some_and(|all| pattern_matches(pattern, &all))
                    }
                    _ => readings.pieces.iter().any(|piece| pattern_matches(pattern, piece)),
                }
            })
    };
    let default = if tool.needs_approval { Permission::Ask } else { Permission::Allow };
    rules.iter().filter(applies).fold(default, |so_far, rule| match so_far {
        Permission::Deny => Permission::Deny,
        _ => rule.action,
    })
}

/// A call's subject, as patterns see it.
#[derive(Default)]
struct Readings {
    /// Absent if no pattern is enough to allow it.
    whole: Option<String>,
    pieces: Vec<String>,
}

impl Readings {
    fn of(tool: &ToolSpec, input: &Value, directory: Option<&Path>) -> Self {
        let argument = |name: &String| input.get(name).and_then(Value::as_str);
        let readings = match &tool.subject {
            Some(Subject::Text(name)) => argument(name).map(Self::text),
            Some(Subject::Path(name)) => argument(name).map(|path| Self::path(path, directory)),
            Some(Subject::Shell(name)) => argument(name).map(Self::shell),
            _ => None,
        };
        readings.unwrap_or_default()
    }

    fn text(text: &str) -> Self {
        Self { whole: Some(text.to_owned()), pieces: vec![text.to_owned()] }
    }

    fn path(path: &str, directory: Option<&Path>) -> Self {
        let normal = normalize(&directory.unwrap_or(Path::new("")).join(path));
        let relative = directory.and_then(|it| normal.strip_prefix(normalize(it)).ok());
        let mut readings = Self::text(&relative.unwrap_or(&normal).to_string_lossy());
        // Behind a symbolic link, `..` leads somewhere else than it seems to.
        readings.whole.take_if(|_| Path::new(path).components().any(|c| c == Component::ParentDir));
        readings
    }

    fn shell(command: &str) -> Self {
        let tidy = |text: &str| text.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        let simple = !command.trim().contains(SHELL_OPERATORS);
        let pieces = command.split(SHELL_OPERATORS).chain([command]).map(tidy).collect();
        Self { whole: simple.then(|| tidy(command)), pieces }
    }
}

fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}

/// `*` stands for any text. A pattern that ends in ` *` also matches without that tail.
pub fn pattern_matches(pattern: &str, text: &str) -> bool {
    if pattern.strip_suffix(" *") == Some(text) {
        return true;
    }
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(inner, |text, piece| Some(text.split_once(piece)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests {
    use Permission::{Allow, Ask, Deny};
    use serde_json::json;

    use super::*;

    fn judged(subject: Subject, rules: &[Rule], argument: &str) -> Permission {
        let mut tool = ToolSpec::new("tool", "", json!({}));
        tool.needs_approval = true;
        tool.subject = Some(subject);
        judge(rules, &tool, &json!({ "it": argument }), Some(Path::new("/home/../repo/.")))
    }

    fn shell(rules: &[Rule], command: &str) -> Permission {
        judged(Subject::Shell("it".into()), rules, command)
    }

    #[test]
    fn a_shell_pattern_never_lets_a_second_command_through() {
        let rules = [Rule::allow("tool").matching("git status *")];
        for command in ["git status", " git  status -s\n"] {
            assert_eq!(shell(&rules, command), Allow, "{command}");
        }
        for tail in
            ["; rm x", "&& rm x", "& rm x", "| sh", "\nrm x", "$(rm x)", "`rm x`", "> x", "<(x)"]
        {
            assert_eq!(shell(&rules, &format!("git status {tail}")), Ask, "{tail}");
        }
        assert_eq!(shell(&rules, "git statusx"), Ask);
    }

    #[test]
    fn a_denial_finds_its_command_in_a_chain_and_always_wins() {
        let rules = [Rule::deny("tool").matching("rm *"), Rule::allow("*")];
        assert_eq!(shell(&rules, "ls && rm  -rf x"), Deny);
        assert_eq!(shell(&rules, "echo $(rm x)"), Deny);
        assert_eq!(shell(&rules, "ls && rmdir x"), Allow);
    }

    #[test]
    fn the_last_matching_rule_decides() {
        let rules = [Rule::allow("tool"), Rule::ask("tool").matching("git push *")];
        assert_eq!(shell(&rules, "git pull"), Allow);
        assert_eq!(shell(&rules, "git pull; git push"), Ask);
    }

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        let rules = [Rule::allow("tool").matching("src/*"), Rule::deny("tool").matching(".env")];
        let path = |path| judged(Subject::Path("it".into()), &rules, path);
        assert_eq!([path("src/a.rs"), path("./src/a.rs"), path("/repo/src/a.rs")], [Allow; 3]);
        assert_eq!([path("src/../a.rs"), path("src/link/../a.rs"), path("/src/a.rs")], [Ask; 3]);
        assert_eq!([path("src/../.env"), path("/repo/.env"), path("../repo/.env")], [Deny; 3]);
    }

    #[test]
    fn a_star_stands_for_any_text() {
        assert!(
            pattern_matches("a*b*c", "abc")
                && pattern_matches("a*b*c", "a-b-b-c")
                && pattern_matches("*", "")
        );
        assert!(
            !pattern_matches("a*b*c", "acb")
                && !pattern_matches("ab*bc", "abc")
                && !pattern_matches("a*b*c", "ac")
        );
    }
}
