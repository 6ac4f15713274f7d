use std::{
    io::{self, ErrorKind, Read},
    path::Path,
};

use abide_domain::ports::{BoxError, ContextSource};
use abide_schema::Profile;
use async_trait::async_trait;
use cap_std::{ambient_authority, fs::Dir};

use crate::files::{BOM, open_regular};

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
        let directory = directory.canonicalize().map_err(|error| named(directory, error))?;
        let root = directory.ancestors().find(|folder| folder.join(".git").exists());
        let root = root.unwrap_or(&directory);

        let mut sections = Vec::new();
        for folder in directory.ancestors().take_while(|folder| folder.starts_with(root)) {
            let path = folder.join("AGENTS.md");
            let text = match instructions(root, &path) {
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
    // A cloned repository must not be able to send a private file to the provider by a link.
    let target = path.canonicalize()?;
    let inside = target.strip_prefix(root);
    let inside = inside.map_err(|_| io::Error::other("it links to a file outside the project"))?;
    let file = open_regular(&Dir::open_ambient_dir(root, ambient_authority())?, inside)?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text"));
    }
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    if bytes.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES - 3));
        text += &format!("\n[cut off at {} KiB: the file goes on]", MAX_BYTES >> 10);
    }
    Ok(text.trim_start_matches(BOM).trim_end().replace("\r\n", "\n"))
}
