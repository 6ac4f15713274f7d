//! The files under a folder, in a stable order, less those that git ignores or a rule denies.
//!
//! The `ignore` crate's own walker goes by ambient paths and opens whatever is named `.gitignore`.
//! This one stays behind the root's handle and opens only regular files.

use std::{
    io,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use cap_std::fs::FileType;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    BOM,
    blocking::BlockingCall,
    filter::Filter,
    roots::{Place, dotted, open_regular, read_whole},
};

const MAX_DEPTH: usize = 100;
/// How many of the skipped paths a result names.
const SKIPS_NAMED: usize = 5;

/// Handles one file, by its path below the root. An error skips the file.
pub(super) type Visitor<'a> = dyn FnMut(&Path) -> io::Result<ControlFlow<()>> + 'a;

/// Visits the files at or under `place`, and returns notes on those that had to be skipped.
pub(super) fn walk(
    call: &BlockingCall,
    place: &Place,
    filter: Option<&Filter>,
    visit: &mut Visitor<'_>,
) -> io::Result<String> {
    let start = &place.relative;
    if !place.dir.metadata(dotted(start))?.is_dir() {
        return visit(start).map(|_| String::new());
    }
    let mut walk =
        Walk { call, place, filter, rules: Vec::new(), skipped: 0, notes: String::new() };
    let above: Vec<_> = start.ancestors().skip(1).collect();
    for folder in above.into_iter().rev() {
        walk.push_rules(folder);
    }
    // Whoever names an ignored folder wants to see inside it.
    if start.ancestors().any(|folder| !folder.as_os_str().is_empty() && walk.ignores(folder, true))
    {
        walk.rules.clear();
    }
    let _: ControlFlow<()> = walk.folder(start, visit)?;
    if walk.skipped > SKIPS_NAMED {
        walk.notes += &format!("[skipped {} more]\n", walk.skipped - SKIPS_NAMED);
    }
    Ok(walk.notes)
}

struct Walk<'a> {
    call: &'a BlockingCall,
    place: &'a Place,
    filter: Option<&'a Filter>,
    /// The `.gitignore` of each folder from the root down to the current one.
    rules: Vec<(PathBuf, Gitignore)>,
    skipped: usize,
    notes: String,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, visit: &mut Visitor<'_>) -> io::Result<ControlFlow<()>> {
        if self.rules.len() >= MAX_DEPTH {
            return Err(io::Error::other(format!("it is over {MAX_DEPTH} folders deep")));
        }
        self.call.context.progress(self.place.prefix.join(dotted(folder)).display().to_string());
        let entries = self.entries(folder)?;
        self.push_rules(folder);
        for (path, kind) in entries {
            let flow = if path.ends_with(".git") || self.ignores(&path, kind.is_dir()) {
                continue;
            } else if kind.is_dir() {
                self.folder(&path, visit)
            } else if self.wants(&path)
                && self.is_file(&path, kind)
                && !self.place.denies(&path, kind.is_symlink())
            {
                visit(&path)
            } else {
                continue;
            };
            self.call.check()?;
            match flow {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(())) => return flow,
                Err(error) => self.skip(&path, &error),
            }
        }
        self.rules.pop();
        Ok(ControlFlow::Continue(()))
    }

    fn entries(&self, folder: &Path) -> io::Result<Vec<(PathBuf, FileType)>> {
        let mut entries = Vec::new();
        for entry in self.place.dir.read_dir(dotted(folder))? {
            self.call.check()?;
            let entry = entry?;
            entries.push((folder.join(entry.file_name()), entry.file_type()?));
        }
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(entries)
    }

    /// A link counts if it leads to a file inside the root. Links to folders could loop.
    fn is_file(&self, path: &Path, kind: FileType) -> bool {
        kind.is_file() || (kind.is_symlink() && self.place.dir.is_file(path))
    }

    fn wants(&self, path: &Path) -> bool {
        let below = path.strip_prefix(&self.place.relative).unwrap_or(path);
        self.filter.is_none_or(|filter| filter.picks(below))
    }

    fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let innermost_first = self.rules.iter().rev();
        innermost_first
            .filter_map(|(folder, rules)| {
                Some(rules.matched(path.strip_prefix(folder).ok()?, is_dir))
            })
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }

    fn push_rules(&mut self, folder: &Path) {
        let path = folder.join(".gitignore");
        let rules = self.read_rules(&path).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                self.skip(&path, &error);
            }
            Gitignore::empty()
        });
        self.rules.push((folder.to_owned(), rules));
    }

    fn read_rules(&self, path: &Path) -> io::Result<Gitignore> {
        let bytes = read_whole(open_regular(&self.place.dir, path)?)?;
        let mut rules = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&bytes).trim_start_matches(BOM).lines() {
            if let Err(error) = rules.add_line(None, line) {
                tracing::debug!(%error, "a line of .gitignore matches nothing");
            }
        }
        rules.build().map_err(io::Error::other)
    }

    fn skip(&mut self, path: &Path, error: &io::Error) {
        self.skipped += 1;
        if self.skipped <= SKIPS_NAMED {
            self.notes +=
                &format!("[skipped {}: {error}]\n", self.place.prefix.join(path).display());
        }
    }
}
