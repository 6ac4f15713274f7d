//! Checks of an agent that need no session.

use std::collections::BTreeSet;

use abide_schema::{Rule, ToolSpec};

/// Checks an agent's tools, its rules and the keys of its context sources.
pub fn check_agent<'a>(
    tools: &[&ToolSpec],
    rules: impl Iterator<Item = &'a Rule>,
    sources: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    let names = tools.iter().map(|tool| tool.name.as_str());
    if let Some(name) = names.clone().find(|name| !ToolSpec::is_valid_name(name)) {
        return Err(format!(
            "the tool name {name:?} must be 1 to 64 ASCII letters, digits, `_` or `-`"
        ));
    }
    check_unique("tools are named", names)?;
    check_unique("context sources have the key", sources)?;
    check_patterns(tools, rules)
}

/// A denial that can never match would let calls through unnoticed.
fn check_patterns<'a>(
    tools: &[&ToolSpec],
    rules: impl Iterator<Item = &'a Rule>,
) -> Result<(), String> {
    let mut narrowed = rules.filter(|rule| rule.pattern.is_some());
    let lacks_subject = |name| tools.iter().any(|it| it.name == name && it.subject.is_none());
    narrowed.find(|rule| lacks_subject(rule.tool.as_str())).map_or(Ok(()), |rule| {
        Err(format!(
            "a rule for `{}` has a pattern, but that tool has no subject to match; drop the \
             pattern, or give the tool a subject",
            rule.tool
        ))
    })
}

fn check_unique<'a>(what: &str, mut names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    names
        .find(|name| !seen.insert(*name))
        .map_or(Ok(()), |name| Err(format!("two {what} `{name}`")))
}
