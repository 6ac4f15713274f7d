//! `[[guards]]`.

use std::{path::Path, time::Duration};

use abide_runner::Guard;
use abide_tools::{GuardProgram, Secrets};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GuardTable {
    on: Moment,
    /// A name or a pattern.
    #[serde(default = "every_tool")]
    pub(super) tool: String,
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Moment {
    BeforeCall,
    AfterCall,
}

fn every_tool() -> String {
    "*".into()
}

impl GuardTable {
    /// The program runs in the configuration's `folder`. In the session's directory, the model could
    /// replace a script that it names by a relative path.
    pub(crate) fn guard(&self, folder: &Path, secrets: &Secrets) -> Guard {
        let program = GuardProgram::new(&self.command, &self.args, folder).secrets(secrets.clone());
        let guard = match self.on {
            Moment::BeforeCall => program.before(&self.tool),
            Moment::AfterCall => program.after(&self.tool),
        };
        self.timeout.into_iter().fold(guard, Guard::timeout)
    }
}
