//! Databases and exports that earlier code wrote, and that all later code must be able to use.

mod check;
mod write;

use std::{path::PathBuf, sync::Arc};

use abide_runner::{Context, Tool, ToolError, tool_fn};
use serde_json::Value;

pub(crate) use self::{check::check, write::write};

const DATABASE: &str = "abide.db";
/// The session that waits for the approval of `deploy`.
const APPROVAL: &str = "approval";
/// The session whose process died while `charge` ran, and whose claim is still there.
const CRASHED: &str = "crashed";

fn folder() -> PathBuf {
    crate::root().join("xtask/samples")
}

/// What the names of the samples of the current format begin with.
fn prefix() -> String {
    format!("format-{}-", abide_store_sqlite::MIGRATIONS.len())
}

fn tools() -> [Arc<dyn Tool>; 2] {
    async fn work(_: Context, _: Value) -> Result<&'static str, ToolError> {
        Ok("Done")
    }
    [Arc::new(tool_fn("charge", "", work)), Arc::new(tool_fn("deploy", "", work).needs_approval())]
}
