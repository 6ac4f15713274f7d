//! What a revert has done about files.

use abide_runner::{Call, Restored};

use super::{call, count};
use crate::terminal::{Safe, style};

/// The tools whose effects are all restored, or are all within the session.
const HARMLESS: [&str; 5] = ["write", "edit", "task", "sleep", "todo"];

/// The reverted calls whose effects may still be there.
pub(crate) fn lasting_calls(restored: &Restored) -> impl Iterator<Item = &Call> {
    restored.calls.iter().filter(|call| !HARMLESS.contains(&call.name.as_str()))
}

pub(crate) fn describe(restored: &Restored) -> Safe {
    let list = |heading: Safe, lines: Vec<String>| {
        let lines = lines.iter().map(|line| Safe::from(line.replace('\n', "\\n")));
        (lines.len() > 0)
            .then(|| heading.plain('\n').then(call::block(lines.collect(), usize::MAX)))
    };
    let warning = |text: &str| Safe::styled(style::NOTICE, text);
    let files = format!("Restored {}, or removed if new:", count(restored.files.len(), "file"));
    let left = restored.left.iter().map(|file| format!("{}: {}", file.path, file.reason));
    let calls =
        lasting_calls(restored).map(|it| call::title(&it.name, &call::parse(&it.arguments)));
    let children = restored.deleted_children.iter().map(ToString::to_string);
    let rest = [
        list(warning("Not restored:"), left.collect()),
        list(warning("Not undone, whatever these did:"), calls.collect()),
        list(warning("Not known, because these sub-agents are deleted:"), children.collect()),
    ];
    let first =
        list(files.into(), restored.files.clone()).unwrap_or("No file was restored.".into());
    rest.into_iter().flatten().fold(first, |all, next| all.plain('\n').then(next))
}
