//! A change of a file as a unified diff, which `git apply` and `patch -p1` read.

use std::time::Duration;

use abide_runner::{FileChange, FileContent};
use similar::TextDiff;

/// A diff that takes longer is coarser.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// Empty if nothing has changed.
pub(crate) fn unified(change: &FileChange) -> String {
    let FileChange { path, before, after, .. } = change;
    if before == after && *before != FileContent::TooLarge {
        return String::new();
    }
    let name = |side: &str, content: &FileContent| match content {
        FileContent::Absent => "/dev/null".to_owned(),
        // Git reads a name in quotes with the same escapes as JSON has for these.
        _ if path.contains(['\n', '\t', '"', '\\']) => {
            serde_json::json!(format!("{side}/{path}")).to_string()
        }
        // A tab ends a name that has spaces.
        _ if path.contains(' ') => format!("{side}/{path}\t"),
        _ => format!("{side}/{path}"),
    };
    let (old_name, new_name) = (name("a", before), name("b", after));
    let (Some(old), Some(new)) = (text(before), text(after)) else {
        return format!("Binary or large files {old_name} and {new_name} differ\n");
    };
    // The library's own lines also end at a lone CR, and a patch's do not.
    let (old, new) = (lines(old), lines(new));
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let mut patch = format!("--- {old_name}\n+++ {new_name}\n");
    for hunk in diff.unified_diff().iter_hunks() {
        patch += &format!("{}\n", hunk.header());
        for line in hunk.iter_changes() {
            let end =
                if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            patch += &format!("{}{}{end}", line.tag(), line.value());
        }
    }
    patch
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn text(content: &FileContent) -> Option<&str> {
    match content {
        FileContent::Absent => Some(""),
        FileContent::File { bytes, .. } => {
            str::from_utf8(bytes).ok().filter(|it| !it.contains('\0'))
        }
        _ => None,
    }
}
