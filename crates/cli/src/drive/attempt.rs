//! What `--json` prints when a command fails before it has a report.

use abide_runner::{PromptId, SessionId, Status};
use serde_json::json;

use crate::{error::Error, terminal};

/// What a command knows of its prompt without asking the store.
#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) session: SessionId,
    /// The prompt's id, if it was given or the prompt has been admitted.
    pub(crate) id: Option<PromptId>,
    pub(crate) json: bool,
}

impl Attempt {
    /// Prints an object in the shape of a report, if one is due, and gives `error` back.
    pub(crate) fn failed(&self, error: Error) -> Error {
        let kind = match error {
            Error::Store(_) if self.json => "store",
            Error::Failed(_) if self.json => "unknown",
            _ => return error,
        };
        let mut object = json!({
            "session": self.session,
            "status": Status::Failed,
            "text": "",
            "error": {"type": kind, "message": error.to_string()},
        });
        if let Some(id) = &self.id {
            object["id"] = json!(id);
        }
        if let Err(unprinted) = terminal::json(&object) {
            unprinted.report();
        }
        error
    }
}
