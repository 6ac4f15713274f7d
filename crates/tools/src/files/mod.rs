//! The tools that read, search and change files.

mod blocking;
mod denial;
mod edit;
mod filter;
mod findings;
mod glob;
mod grep;
mod lookalike;
mod page;
mod read;
mod replace;
mod restore;
mod roots;
mod save;
mod slot;
mod spelling;
mod walk;
mod write;

use std::{path::Path, time::Duration};

use abide_domain::ports::{Context, ToolError};
use abide_schema::{EffectClass, Subject, ToolSpec};
use schemars::JsonSchema;

pub(crate) use denial::Denials;
pub use edit::Edit;
pub use glob::Glob;
pub use grep::Grep;
pub use read::Read;
pub(crate) use restore::Restorer;
pub use roots::Roots;
pub(crate) use roots::{follow_links, open_regular};
pub use write::Write;

use crate::input::builtin_spec;

const TIMEOUT: Duration = Duration::from_mins(1);
/// The largest file that a tool holds in memory.
const MAX_FILE_BYTES: usize = 16 << 20;
pub(crate) const BOM: &str = "\u{feff}";

pub(crate) fn session_directory(context: &Context) -> Result<&Path, ToolError> {
    context.directory().ok_or_else(|| {
        ToolError::new("This session has no directory. Ask the user to give it one.")
    })
}

/// Whether the lines of a text that begins with `start` end in a lone CR, as some spreadsheets
/// write them. Beside LF, a lone CR is an ordinary character.
fn has_cr_line_ends(start: &[u8]) -> bool {
    !start.contains(&b'\n') && start.trim_ascii_end().contains(&b'\r')
}

fn reading_spec<Input: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let mut spec = builtin_spec::<Input>(name, description);
    spec.effect = EffectClass::Repeatable;
    spec.subject = Some(Subject::Path("path".into()));
    spec.timeout = Some(TIMEOUT);
    spec.concurrency = Some(8);
    spec
}

fn changing_spec<Input: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let mut spec = reading_spec::<Input>(name, description);
    // Even a repeated write could undo a change that someone made since the crash.
    spec.effect = EffectClass::Unsafe;
    spec.needs_approval = true;
    // A later edit may build on an earlier one.
    spec.concurrency = Some(1);
    spec
}
