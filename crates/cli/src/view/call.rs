//! Tool calls and their results.

use abide_runner::Failure;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::{count, headline};
use crate::terminal::{Safe, style};

/// How many lines of a result or a diff are shown in passing.
const PREVIEW_LINES: usize = 6;
const DIFF_PREVIEW_LINES: usize = 40;
/// A diff that takes longer is coarser.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_millis(200);

/// The arguments as the model wrote them, which may be no JSON at all.
pub(crate) fn parse(arguments: &str) -> Value {
    serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into())
}

/// The tool and its main argument, on one line.
pub(crate) fn title(tool: &str, input: &Value) -> String {
    let main = match tool {
        "bash" | "shell" => input["command"].as_str(),
        "read" | "write" | "edit" => input["path"].as_str(),
        "grep" | "glob" => input["pattern"].as_str(),
        "task" => input["prompt"].as_str(),
        "question" | "todo" => return tool.to_owned(),
        _ => None,
    };
    format!("{} {}", headline(tool), main.map_or_else(|| headline(&input.to_string()), headline))
}

pub(crate) fn started(tool: &str, input: &Value) -> Safe {
    Safe::styled(style::CALL, format!("● {}", title(tool, input)))
}

/// The start of what an `edit` or a `write` changes.
pub(crate) fn change(tool: &str, input: &Value) -> Option<Safe> {
    diff(tool, input).map(|lines| block(lines, DIFF_PREVIEW_LINES))
}

/// All of a call, with nothing cut: it is what a person approves.
pub(crate) fn in_full(tool: &str, input: &Value) -> Safe {
    let (mut lines, shown): (_, &[&str]) = match (diff(tool, input), input["command"].as_str()) {
        (Some(diff), _) if tool == "edit" => (diff, &["old", "new"]),
        (Some(diff), _) => (diff, &["content"]),
        (None, Some(command)) if tool == "bash" => (
            command.split('\n').map(|line| Safe::styled(style::STRONG, line)).collect(),
            &["command"],
        ),
        _ => (Vec::new(), &[]),
    };
    let others = input.as_object().into_iter().flatten();
    let others = others.filter(|(key, _)| !shown.contains(&key.as_str()));
    lines.splice(..0, others.map(|(key, value)| format!("{}: {value}", key.escape_debug()).into()));
    block(lines, usize::MAX)
}

pub(crate) fn output(text: &str) -> Safe {
    let lines = text.trim_end().lines().map(|line| {
        let indent = &line[..line.len() - line.trim_start().len()];
        Safe::styled(style::FAINT, format!("{indent:.40}{}", headline(line)))
    });
    block(lines.collect(), PREVIEW_LINES)
}

pub(crate) fn failure(error: &Failure) -> Safe {
    let lines = error.message.trim_end().lines();
    block(
        lines.map(|line| Safe::styled(style::BAD, format!("{line:.400}"))).collect(),
        PREVIEW_LINES,
    )
}

fn diff(tool: &str, input: &Value) -> Option<Vec<Safe>> {
    let (old, new) = match tool {
        "edit" => (input["old"].as_str()?, input["new"].as_str()?),
        "write" => ("", input["content"].as_str()?),
        _ => return None,
    };
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let lines = diff.iter_all_changes().map(|change| {
        let style = match change.tag() {
            ChangeTag::Delete => style::BAD,
            ChangeTag::Insert => style::GOOD,
            ChangeTag::Equal => style::FAINT,
        };
        Safe::styled(style, format!("{} {}", change.tag(), change.value()))
    });
    Some(lines.collect())
}

/// Up to `limit` of `lines`, behind a margin that their text cannot leave.
pub(super) fn block(mut lines: Vec<Safe>, limit: usize) -> Safe {
    if lines.len() > limit {
        let hidden = count(lines.split_off(limit).len(), "more line");
        lines.push(Safe::styled(style::FAINT, format!("… {hidden}")));
    }
    let lines = lines.into_iter().map(|line| Safe::styled(style::FAINT, "  │ ").then(line));
    lines.reduce(|all, line| all.plain('\n').then(line)).unwrap_or_default()
}
