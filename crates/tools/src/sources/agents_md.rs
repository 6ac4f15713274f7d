use std::{
    io::{self, ErrorKind},
    path::Path,
};

use abide_domain::ports::{BoxError, ContextSource};
use abide_schema::Profile;
use async_trait::async_trait;

use super::project::{Project, read_text};

const MAX_BYTES: usize = 64 << 10;

/// Gives the model each `AGENTS.md` from the git repository's root down to the session's
/// directory. Outside a repository, only the directory's own counts.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct AgentsMd;

impl AgentsMd {
    /// The source.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl ContextSource for AgentsMd {
    fn key(&self) -> &str {
        "agents-md"
    }

    async fn read(&self, session: &Profile) -> Result<Option<String>, BoxError> {
        let Some(directory) = &session.setup.directory else { return Ok(None) };
        let named = |path: &Path, error| format!("cannot read {}: {error}", path.display());
        let project = Project::of(directory).map_err(|error| named(directory, error))?;

        let mut sections = Vec::new();
        for folder in project.folders() {
            let path = folder.join("AGENTS.md");
            let text = match instructions(&project.root, &path) {
                Ok(text) => text,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                // Trying again will not fix these, and they must not hold up the session.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Other | ErrorKind::PermissionDenied) =>
                {
                    format!("[not read: {error}]")
                }
                Err(error) => return Err(named(&path, error).into()),
            };
            if !text.is_empty() {
                sections.insert(0, format!("Instructions from {}:\n\n{text}", path.display()));
            }
        }
        Ok((!sections.is_empty()).then(|| sections.join("\n\n")))
    }
}

fn instructions(root: &Path, path: &Path) -> io::Result<String> {
    let (mut text, goes_on) = read_text(root, path, MAX_BYTES)?;
    if goes_on {
        text += &format!("\n[cut off at {} KiB: the file goes on]", MAX_BYTES >> 10);
    }
    Ok(text.trim_end().to_owned())
}
