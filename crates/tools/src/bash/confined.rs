//! One command in its sandbox.

use std::{fs::Permissions, io, os::unix::fs::PermissionsExt, sync::Arc};

use abide_domain::ports::{Context, ToolError};
use abide_schema::ToolOutput;
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::note;
use crate::{
    Sandbox, SandboxError, files::session_directory, process::Launch, sandbox::Confinement,
};

/// What the system says of a refusal. A script can meet one and still exit with 0.
const REFUSALS: [&str; 2] = ["Permission denied", "Operation not permitted"];

pub(super) struct Confined<'a> {
    sandbox: &'a Sandbox,
    confinement: Arc<Confinement>,
    temporary: TempDir,
}

impl<'a> Confined<'a> {
    /// Gives `None` only for a command that a person has allowed to run outside the sandbox.
    pub(super) async fn unless_approved(
        sandbox: &'a Sandbox,
        context: &Context,
        wants_out: bool,
    ) -> Result<Option<Self>, ToolError> {
        if wants_out {
            return context.require_approval("it would run outside the sandbox").map(|()| None);
        }
        let directory = session_directory(context)?.to_owned();
        let policy = sandbox.clone();
        let prepare = move || -> Result<_, SandboxError> {
            let temporary = private_folder()?;
            Ok((policy.prepare(&[&directory, temporary.path()])?, temporary))
        };
        match spawn_blocking(prepare).await? {
            Ok((confinement, temporary)) => {
                Ok(Some(Self { sandbox, confinement: Arc::new(confinement), temporary }))
            }
            Err(cause) => {
                let reason = format!("it would run outside the sandbox, because {cause}");
                context.require_approval(reason).map(|()| None)
            }
        }
    }

    pub(super) fn apply(&self, launch: &mut Launch) {
        launch.confine(self.confinement.clone());
        for name in self.sandbox.withheld_variables() {
            launch.command().env_remove(name);
        }
        launch.command().env("TMPDIR", self.temporary.path());
    }

    /// Programs word a refusal in many ways, so the model is reminded of the sandbox at any failure.
    pub(super) fn explain(&self, output: &mut ToolOutput) {
        if output.unsuccessful || REFUSALS.iter().any(|words| output.text.contains(words)) {
            let text = format!(
                "The command ran in a sandbox. {} If that has stopped it, call again with \
                 `outside_sandbox` to ask the user.",
                self.sandbox.describe()
            );
            note(&mut output.text, &text);
        }
    }

    pub(super) async fn clean_up(self) {
        let temporary = self.temporary;
        let removed = spawn_blocking(move || temporary.close()).await;
        if let Err(error) = removed.unwrap_or_else(|error| Err(error.into())) {
            tracing::warn!(%error, "cannot remove a command's temporary folder");
        }
    }
}

fn private_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("abide-").permissions(Permissions::from_mode(0o700)).tempdir()
}
