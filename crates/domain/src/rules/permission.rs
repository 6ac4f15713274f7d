//! Whether a call runs, waits for a person, or is refused.
//!
//! A pattern that allows must cover all that the call will do. One that asks or denies needs only
//! to match some of it, and if it cannot be evaluated, a person is asked.

use std::{
    cell::LazyCell,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use abide_schema::{Permission, Profile, Rule, Subject, ToolSpec};
use serde_json::{Value, json};

use super::{
    arguments::is_optional,
    shell::{self, Script},
};
use crate::{AgentSpec, Invocation};

/// What the rules say about a call, from the most permissive to the least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Judgement {
    /// It runs.
    Allow,
    /// A person must approve it, or its tool for the session.
    Ask,
    /// A rule that denies cannot tell whether it matches. A person must approve this very call.
    MayBeDenied,
    /// It is refused.
    Deny,
}

/// Whether a pattern matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    No,
    Unknown,
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

impl AgentSpec {
    /// The strictest of what its own rules and those of its ancestors say.
    pub fn judge(&self, tool: &ToolSpec, input: &Value, directory: Option<&Path>) -> Judgement {
        let own = judge(&self.rules, self.tool(&tool.name).unwrap_or(tool), input, directory);
        self.parent.as_ref().map_or(own, |parent| own.max(parent.judge(tool, input, directory)))
    }
}

/// A denial, certain or not, wins. Otherwise the last matching rule decides.
fn judge(rules: &[Rule], tool: &ToolSpec, input: &Value, directory: Option<&Path>) -> Judgement {
    let subject = LazyCell::new(|| CallSubject::of(tool, input, directory));
    let mut last = if tool.needs_approval { Judgement::Ask } else { Judgement::Allow };
    let mut denied = Match::No;
    for rule in rules.iter().filter(|rule| pattern_matches(&rule.tool, &tool.name)) {
        let matches = match &rule.pattern {
            None => Match::Yes,
            Some(pattern) if rule.action == Permission::Allow => {
                subject.is_covered_by(pattern).into()
            }
            Some(pattern) => subject.touches(pattern),
        };
        match rule.action {
            _ if matches == Match::No => {}
            Permission::Allow => last = Judgement::Allow,
            Permission::Ask => last = Judgement::Ask,
            _ => denied = denied.max(matches),
        }
    }
    match denied {
        Match::No => last,
        Match::Unknown => Judgement::MayBeDenied,
        Match::Yes => Judgement::Deny,
    }
}

/// The rules that let a running call start, for a subject that only its tool can discover.
#[derive(Debug, Clone)]
pub struct CallRules {
    agent: Arc<AgentSpec>,
    profile: Arc<Profile>,
    tool: String,
    subject: Value,
}

impl CallRules {
    /// Those of `call`, which the session with this agent and profile has started.
    pub fn new(agent: Arc<AgentSpec>, profile: Arc<Profile>, call: &Invocation) -> Self {
        let name = agent.tool(&call.name).and_then(subject_name);
        let subject = name.map(|name| call.input[name].clone()).unwrap_or_default();
        Self { agent, profile, tool: call.name.clone(), subject }
    }

    /// Those of the session's ancestors.
    pub fn inherited(&self) -> Vec<Rule> {
        let ancestors = std::iter::successors(self.agent.parent.as_ref(), |it| it.parent.as_ref());
        ancestors.flat_map(|agent| agent.rules.iter().cloned()).collect()
    }

    /// Whether the rules are no stricter with `subject` than with the call's own.
    pub fn allow(&self, subject: &str) -> bool {
        let Some(tool) = self.agent.tool(&self.tool) else { return false };
        let Some(name) = subject_name(tool) else { return true };
        let directory = self.profile.setup.directory.as_deref();
        let judge = |subject: Value| self.agent.judge(tool, &json!({ name: subject }), directory);
        judge(subject.into()) <= judge(self.subject.clone())
    }
}

/// The name of the argument that is the tool's subject.
pub(crate) fn subject_name(tool: &ToolSpec) -> Option<&str> {
    match tool.subject.as_ref()? {
        Subject::Text(name) | Subject::Path(name) | Subject::Shell(name) => Some(name),
        _ => None,
    }
}

/// A call's subject, as patterns see it.
enum CallSubject {
    /// The tool has no subject, or the call leaves out an optional one.
    Absent,
    /// It is a list or an object, or it should be there and is not.
    Unreadable,
    /// A string that means just what it says.
    Exact(String),
    /// Ways to spell a value that no pattern is enough to allow.
    Loose(Vec<String>),
    Shell(Script),
}

impl CallSubject {
    fn of(tool: &ToolSpec, input: &Value, directory: Option<&Path>) -> Self {
        let Some(name) = subject_name(tool) else { return Self::Absent };
        match (&input[name], &tool.subject) {
            (Value::String(path), Some(Subject::Path(_))) => Self::path(path, directory),
            (Value::String(command), Some(Subject::Shell(_))) => Self::Shell(shell::parse(command)),
            (Value::String(text), _) => Self::Exact(text.clone()),
            // To a tool, 666.0 can be 666.
            (Value::Number(number), _) => {
                let as_float = number.as_f64().map(|float| float.to_string());
                Self::Loose([number.to_string()].into_iter().chain(as_float).collect())
            }
            (Value::Bool(truth), _) => Self::Loose(vec![truth.to_string()]),
            (Value::Null, _) if is_optional(&tool.input_schema, name) => Self::Absent,
            _ => Self::Unreadable,
        }
    }

    fn path(path: &str, directory: Option<&Path>) -> Self {
        let normal = normalize(&directory.unwrap_or(Path::new("")).join(path));
        let relative = directory.and_then(|it| normal.strip_prefix(normalize(it)).ok());
        let text = relative.unwrap_or(&normal).to_string_lossy().into_owned();
        // Behind a symbolic link, `..` leads somewhere else than it seems to.
        let goes_up = Path::new(path).components().any(|part| part == Component::ParentDir);
        if goes_up { Self::Loose(vec![text]) } else { Self::Exact(text) }
    }

    /// Whether `pattern` matches all that the call will do.
    fn is_covered_by(&self, pattern: &str) -> bool {
        match self {
            Self::Exact(text) => pattern_matches(pattern, text),
            Self::Shell(script) => script.is_covered_by(pattern),
            Self::Absent | Self::Unreadable | Self::Loose(_) => false,
        }
    }

    /// Whether `pattern` matches any of what the call will do.
    fn touches(&self, pattern: &str) -> Match {
        match self {
            Self::Absent => Match::No,
            Self::Unreadable => Match::Unknown,
            Self::Exact(text) => pattern_matches(pattern, text).into(),
            Self::Loose(texts) => texts.iter().any(|text| pattern_matches(pattern, text)).into(),
            Self::Shell(script) => script.touches(pattern),
        }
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
    use Judgement::{Allow, Ask, Deny, MayBeDenied};

    use super::*;

    fn judged(subject: Subject, rules: &[Rule], argument: &str) -> Judgement {
        let mut tool = ToolSpec::new("tool", "", json!({}));
        tool.needs_approval = true;
        tool.subject = Some(subject);
        judge(rules, &tool, &json!({ "it": argument }), Some(Path::new("/home/../repo/.")))
    }

    fn shell(rules: &[Rule], command: &str) -> Judgement {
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

    fn refund(subject: &str) -> ToolSpec {
        let properties = json!({ "order": {}, "note": {} });
        let mut tool =
            ToolSpec::new("refund", "", json!({ "properties": properties, "required": ["order"] }));
        tool.subject = Some(Subject::Text(subject.into()));
        tool
    }

    #[test]
    fn a_denial_matches_any_scalar_and_asks_when_it_cannot_tell() {
        let rules = [
            Rule::deny("refund").matching("666"),
            Rule::deny("refund").matching("true"),
            Rule::allow("*"),
        ];
        for (subject, input, expected) in [
            ("order", json!({ "order": 666 }), Deny),
            ("order", json!({ "order": 666.0 }), Deny),
            ("order", json!({ "order": "666" }), Deny),
            ("order", json!({ "order": true }), Deny),
            ("order", json!({ "order": 667 }), Allow),
            ("order", json!({ "order": [666] }), MayBeDenied),
            ("order", json!({}), MayBeDenied),
            ("ordre", json!({ "order": 666 }), MayBeDenied),
            ("note", json!({ "order": 666 }), Allow),
        ] {
            assert_eq!(
                judge(&rules, &refund(subject), &input, None),
                expected,
                "{subject} {input}"
            );
        }
    }

    #[test]
    fn a_rule_that_asks_fails_closed_and_one_that_allows_matches_only_strings() {
        let mut tool = refund("order");
        let asking = [Rule::ask("refund").matching("6*")];
        for order in [json!(666), json!({ "id": 7 })] {
            assert_eq!(judge(&asking, &tool, &json!({ "order": order }), None), Ask);
        }
        tool.needs_approval = true;
        let allowing = [Rule::allow("refund").matching("*")];
        assert_eq!(judge(&allowing, &tool, &json!({ "order": 7 }), None), Ask);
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
