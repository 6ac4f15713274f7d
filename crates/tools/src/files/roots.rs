//! Keeps the file tools inside the folders that they may use.

use std::{
    fs::File,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use abide_domain::ports::{Context, ToolError};
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};

use super::{Denials, MAX_FILE_BYTES, lookalike::quote, session_directory, spelling};
use crate::input::invalid;

const MAX_PATH_BYTES: usize = 4096;

/// Where the file tools may go: the session's directory, and by default nowhere else.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Roots {
    read_only: Vec<PathBuf>,
    denials: Denials,
}

impl Roots {
    /// Adds a folder that may be read but not changed. It need not exist yet.
    #[must_use]
    pub fn read_only(mut self, root: impl Into<PathBuf>) -> Self {
        self.read_only.push(root.into());
        self
    }

    pub(crate) fn less(&self, denials: Denials) -> Self {
        Self { denials, ..self.clone() }
    }

    /// Finds the root that `path` leads into, once its symbolic links are followed.
    pub(super) fn locate(&self, context: &Context, path: &str) -> Result<Place, ToolError> {
        if path.is_empty() || path.len() > MAX_PATH_BYTES || path.contains('\0') {
            return Err(invalid(format!(
                "`path` must be 1 to {MAX_PATH_BYTES} bytes, with no NUL."
            )));
        }
        let directory = session_directory(context)?;
        let home = directory.canonicalize().map_err(|error| {
            ToolError::new(format!("the session's directory {}: {error}", directory.display()))
        })?;
        let target =
            follow_links(&spelling::as_stored(&home.join(spelling::expand_home(path.as_ref()))));
        let (root, relative, writable) = self.root_of(&home, &target).ok_or_else(|| {
            ToolError::new(format!(
                "{path} leads outside the session's directory. Use a path inside {}.",
                home.display()
            ))
        })?;
        if relative.components().any(|part| part == Component::ParentDir) {
            return Err(invalid(format!(
                "{path} has `..` after a missing folder. Leave both out."
            )));
        }
        if spelling::has_shell_shorthand(&root, &relative) {
            return Err(invalid(format!(
                "{path} has a name that only a shell would expand. Use a path inside {}.",
                home.display()
            )));
        }
        let denials = self.denials.clone().and(&context.inherited_rules());
        if denials.cover(&target, &home) {
            return Err(ToolError::new(format!(
                "{path} leads to a path that a rule denies. Do without it."
            )));
        }
        // The rules have judged the path as it was written, and a link can lead anywhere.
        let real_path = target.strip_prefix(&home).unwrap_or(&target).to_string_lossy();
        if target != home.join(path) && !context.allows(&real_path) {
            return Err(ToolError::new(format!(
                "{path} leads to {real_path}, which has stricter rules. Name that path instead."
            )));
        }
        Ok(Place {
            name: path.to_owned(),
            dir: Dir::open_ambient_dir(&root, ambient_authority())?,
            prefix: if writable { PathBuf::new() } else { root.clone() },
            relative,
            writable,
            root,
            home,
            denials,
        })
    }

    /// The session's directory, if a tool with these roots could change `path` there. A path from
    /// the log led through no link when it was saved, so one that does now names another file.
    pub(super) fn open_to_restore(&self, directory: &Path, path: &Path) -> io::Result<Dir> {
        let home = directory.canonicalize()?;
        let target = home.join(path);
        let refusal = if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            "it is not inside the session's directory"
        } else if follow_links(&target) != target {
            "it now leads through a symbolic link"
        } else if !self.root_of(&home, &target).is_some_and(|(.., writable)| writable) {
            "it is in a read-only folder"
        } else if self.denials.cover(&target, &home) {
            "a rule denies changing it"
        } else {
            return Dir::open_ambient_dir(&home, ambient_authority());
        };
        Err(io::Error::other(refusal))
    }

    /// The root that holds `target`, the path below that, and whether it may be changed. The
    /// innermost root decides, so a read-only folder inside the directory stays so.
    fn root_of(&self, home: &Path, target: &Path) -> Option<(PathBuf, PathBuf, bool)> {
        let others = self.read_only.iter().filter_map(|root| root.canonicalize().ok());
        std::iter::once((home.to_owned(), true))
            .chain(others.map(|root| (root, false)))
            .filter_map(|(root, writable)| {
                Some((root.clone(), target.strip_prefix(root).ok()?.to_owned(), writable))
            })
            .max_by_key(|(root, ..)| root.as_os_str().len())
    }
}

/// Resolves as much of `path` as exists. Whatever is wrong with the rest shows when it is opened.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|known| {
        let mut resolved = known.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(known).ok()?);
        Some(resolved)
    });
    resolved.unwrap_or_else(|| path.to_owned())
}

/// A path inside a root. All access goes through `dir`, which refuses to leave the root even if a
/// link appears after the path was resolved.
pub(super) struct Place {
    /// The path as the model wrote it.
    pub(super) name: String,
    pub(super) dir: Dir,
    /// Turns a path below `dir` into one that the model can pass back.
    pub(super) prefix: PathBuf,
    /// The path below `dir`. It is empty for the root itself.
    pub(super) relative: PathBuf,
    pub(super) writable: bool,
    root: PathBuf,
    home: PathBuf,
    denials: Denials,
}

impl Place {
    /// Whether a rule denies `path` below `dir`, or what it links to.
    pub(super) fn denies(&self, path: &Path, is_link: bool) -> bool {
        let covers = |path: &Path| self.denials.cover(path, &self.home);
        let path = self.root.join(path);
        covers(&path) || (is_link && covers(&follow_links(&path)))
    }

    pub(super) fn error(&self, error: io::Error) -> ToolError {
        let name = &self.name;
        ToolError::new(match error.kind() {
            io::ErrorKind::NotFound => match self.similar() {
                Some(path) => format!("{name} does not exist, but {} does.", quote(&path)),
                None => format!("{name} does not exist. Look for it with `glob`."),
            },
            _ => format!("{name}: {error}"),
        })
    }

    /// A path that the model may have meant, and that no rule hides from it.
    fn similar(&self) -> Option<String> {
        let found = spelling::similar(&self.root.join(&self.relative))?;
        let relative = found.strip_prefix(&self.root).ok()?;
        (follow_links(&found).starts_with(&self.root) && !self.denies(relative, true))
            .then(|| self.prefix.join(relative).to_string_lossy().into_owned())
    }
}

/// `path` in a form that [`Dir`] accepts also when it is empty.
pub(super) fn dotted(path: &Path) -> PathBuf {
    if path.as_os_str().is_empty() { ".".into() } else { path.to_owned() }
}

/// Opens a regular file. Opening a FIFO or reading a device could block for ever.
pub(crate) fn open_regular(dir: &Dir, path: &Path) -> io::Result<File> {
    let path = dotted(path);
    let metadata = dir.metadata(&path)?;
    if metadata.is_dir() {
        return Err(io::Error::other("this is a folder. List its files with `glob`."));
    }
    if metadata.is_file() {
        // It may have been replaced since that look.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = dir.open_with(&path, &options)?.into_std();
        if file.metadata()?.is_file() {
            return Ok(file);
        }
    }
    Err(io::Error::other("this is a pipe, socket or device. Name a regular file."))
}

/// All of `reader`, if that is within [`MAX_FILE_BYTES`].
pub(super) fn read_whole(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(io::Error::other(format!("it is over {limit} MiB. Work on it with `bash`.")));
    }
    Ok(bytes)
}
