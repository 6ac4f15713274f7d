//! A rule's pattern, and the shell command or path that it is matched against.

use abide_domain::{AgentSpec, Judgement, pattern_matches};
use abide_schema::{Rule, Subject, ToolSpec};
use anyhow::{Result, ensure};
use serde_json::json;

/// The first line is the pattern, and the rest is the text.
pub(crate) fn check(input: &[u8]) -> Result<()> {
    let input = String::from_utf8_lossy(input);
    let (pattern, text) = input.split_once('\n').unwrap_or((&input, ""));
    if pattern.len() <= 200 {
        let expected = matches_slowly(pattern, text) || pattern.strip_suffix(" *") == Some(text);
        ensure!(pattern_matches(pattern, text) == expected, "the match should be {expected}");
    }
    let allow = Rule::allow("tool").matching(pattern);
    let deny = Rule::deny("tool").matching(pattern);
    for subject in [Subject::Shell("it".into()), Subject::Path("it".into())] {
        if judge(&subject, &allow, text) == Judgement::Allow {
            let denial = judge(&subject, &deny, text);
            ensure!(denial == Judgement::Deny, "a pattern allows what it would not deny");
        }
    }
    let shell = Subject::Shell("it".into());
    let with_second_command = format!("{text}; rm x");
    let is_allowed = judge(&shell, &allow, &with_second_command) == Judgement::Allow;
    ensure!(!is_allowed, "a pattern allows two commands");
    let denial = judge(&shell, &Rule::deny("tool").matching("rm *"), &with_second_command);
    ensure!(denial == Judgement::Deny, "the first command hides the second from a denial");
    Ok(())
}

fn judge(subject: &Subject, rule: &Rule, text: &str) -> Judgement {
    let mut tool = ToolSpec::new("tool", "", json!({}));
    tool.needs_approval = true;
    tool.subject = Some(subject.clone());
    let agent = AgentSpec { rules: vec![rule.clone()], ..AgentSpec::default() };
    agent.judge(&tool, &json!({ "it": text }), Some("/repo".as_ref()))
}

/// The textbook way: for each start of the pattern, which starts of the text it matches.
fn matches_slowly(pattern: &str, text: &str) -> bool {
    let mut matched = vec![false; text.len() + 1];
    matched[0] = true;
    for wanted in pattern.bytes() {
        let mut next = vec![wanted == b'*' && matched[0]];
        for (index, byte) in text.bytes().enumerate() {
            next.push(match wanted {
                b'*' => matched[index + 1] || next[index],
                _ => matched[index] && byte == wanted,
            });
        }
        matched = next;
    }
    matched[text.len()]
}
