//! Checks of an agent that need no session.

use std::collections::BTreeSet;

use abide_schema::{Permission, Rule, Subject, ToolSpec};

use super::{
    permission::{pattern_matches, subject_name},
    shell,
};
use crate::text::clip;

/// Checks an agent's tools, its rules and the keys of its context sources.
pub fn check_agent<'a>(
    tools: &[&ToolSpec],
    rules: impl Iterator<Item = &'a Rule>,
    sources: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    check_tool_names(tools.iter().map(|tool| tool.name.as_str()))?;
    check_unique("context sources have the key", sources)?;
    check_patterns(tools, rules)
}

pub(crate) fn check_tool_names<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<(), String> {
    if let Some(name) = names.clone().find(|name| !ToolSpec::is_valid_name(name)) {
        let name = clip(name, 200);
        return Err(format!(
            "the tool name {name:?} must be 1 to 64 ASCII letters, digits, `_` or `-`"
        ));
    }
    check_unique("tools are named", names)
}

/// Says of each rule that can never match a call of these tools why that is.
pub fn ineffective_rules(tools: &[&ToolSpec], rules: &[Rule]) -> Vec<String> {
    let describe = |rule: &Rule| {
        let named = tools.iter().filter(|tool| pattern_matches(&rule.tool, &tool.name));
        let faults: Option<Vec<String>> = named.map(|tool| why_never(rule, tool)).collect();
        let fault = faults?.pop().unwrap_or_else(|| "there is no such tool".into());
        let pattern = rule.pattern.as_ref().map(|it| format!(" with the pattern `{it}`"));
        Some(format!(
            "the rule for `{}`{} can never match: {fault}",
            rule.tool,
            pattern.unwrap_or_default()
        ))
    };
    rules.iter().filter_map(describe).collect()
}

fn why_never(rule: &Rule, tool: &ToolSpec) -> Option<String> {
    let pattern = rule.pattern.as_deref()?;
    let Some(name) = subject_name(tool) else {
        return Some(format!("`{}` has no subject", tool.name));
    };
    let arguments = tool.input_schema.get("properties");
    let declared_type = arguments.and_then(|all| all[name].get("type")).map(ToString::to_string);
    let allows = rule.action == Permission::Allow;
    match &tool.subject {
        _ if arguments.is_some_and(|all| all.get(name).is_none()) => {
            Some(format!("the subject `{name}` is not an argument of `{}`", tool.name))
        }
        _ if allows && declared_type.is_some_and(|it| !it.contains("string")) => {
            Some(format!("a rule that allows matches only strings, and `{name}` is not one"))
        }
        Some(Subject::Shell(_)) if allows && pattern.contains(shell::OPERATORS) => {
            Some("a rule that allows covers only one simple command".into())
        }
        Some(Subject::Path(_)) if ["./", "../", "~/"].iter().any(|it| pattern.starts_with(it)) => {
            Some("write a path as relative to the session's directory, or as absolute".into())
        }
        _ => None,
    }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_that_can_never_match_is_named_with_its_cause() {
        let tool = |name, subject| {
            let arguments = json!({ "order": { "type": "integer" }, "text": { "type": "string" } });
            let mut tool = ToolSpec::new(name, "", json!({ "properties": arguments }));
            tool.subject = Some(subject);
            tool
        };
        let tools = [
            &tool("refund", Subject::Text("order".into())),
            &tool("cancel", Subject::Text("ordre".into())),
            &tool("bash", Subject::Shell("text".into())),
            &tool("read", Subject::Path("text".into())),
        ];
        for (rule, cause) in [
            (Rule::deny("refnud"), "there is no such tool"),
            (Rule::deny("cancel").matching("666"), "`ordre` is not an argument of `cancel`"),
            (Rule::allow("refund").matching("7"), "`order` is not one"),
            (Rule::allow("bash").matching("ls | wc"), "only one simple command"),
            (Rule::deny("read").matching("./.env"), "or as absolute"),
        ] {
            let warnings = ineffective_rules(&tools, &[rule]);
            assert!(warnings.len() == 1 && warnings[0].ends_with(cause), "{warnings:?}");
        }
        let sound = [
            Rule::deny("refund").matching("666"),
            Rule::deny("*").matching("x"),
            Rule::ask("cancel"),
        ];
        assert_eq!(ineffective_rules(&tools, &sound), [""; 0]);
    }
}
