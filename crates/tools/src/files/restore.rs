//! Puts files back as they were, within the roots and the denials of the tools that changed them.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use abide_domain::ports::{BoxError, Files};
use abide_schema::{FileContent, FileRestore, Profile, Rule};
use async_trait::async_trait;
use cap_std::fs::Dir;
use tokio::task::spawn_blocking;

use super::{Denials, Roots, slot::Slot};

/// How long it waits for another change in the file's folder.
const LOCK_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Restorer {
    pub(crate) roots: Roots,
    pub(crate) rules: Vec<Rule>,
}

impl Restorer {
    /// Runs `work` off the async threads, with the session's directory and the path below that.
    async fn with_file<T: Send + 'static>(
        &self,
        session: &Profile,
        tools: &[String],
        path: &str,
        work: impl FnOnce(&Dir, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let directory = session.setup.directory.clone().ok_or("the session has no directory")?;
        let roots = self.roots.less(Denials::of(&self.rules, tools));
        let path = PathBuf::from(path);
        Ok(spawn_blocking(move || work(&roots.open_to_restore(&directory, &path)?, &path))
            .await??)
    }
}

#[async_trait]
impl Files for Restorer {
    async fn read(
        &self,
        session: &Profile,
        tools: &[String],
        path: &str,
    ) -> Result<FileContent, BoxError> {
        let read = |root: &Dir, path: &Path| match lock(root, path)? {
            Some(slot) => slot.content(),
            None => Ok(FileContent::Absent),
        };
        self.with_file(session, tools, path, read).await
    }

    async fn restore(
        &self,
        session: &Profile,
        file: &FileRestore,
        content: FileContent,
    ) -> Result<(), BoxError> {
        let change = file.change.clone();
        let restore = move |root: &Dir, path: &Path| {
            if content != FileContent::Absent {
                root.create_dir_all(path.parent().unwrap_or(Path::new("")))?;
            }
            if let Some(slot) = lock(root, path)? {
                let now = slot.content()?.version();
                if !now.has_same_bytes(&change.after) && !now.has_same_bytes(&change.before) {
                    return Err(io::Error::other("it has been changed by something else"));
                }
                match &content {
                    FileContent::Absent => slot.clear()?,
                    _ if now == change.before => slot.remove_draft()?,
                    FileContent::File { bytes, mode } => {
                        slot.replace(bytes, Some(*mode), |_| Ok(()))?
                    }
                    _ => return Err(io::Error::other("its contents were not kept")),
                }
            }
            remove_empty_folders(root, path, change.new_folders)
        };
        self.with_file(session, &file.tools, &file.change.path, restore).await
    }
}

/// Absent if the file's folder is.
fn lock(root: &Dir, path: &Path) -> io::Result<Option<Slot>> {
    let began = Instant::now();
    let may_wait = || {
        let busy = || io::Error::other("another change keeps its folder locked");
        (began.elapsed() < LOCK_WAIT).then_some(()).ok_or_else(busy)
    };
    match Slot::take(root, path, may_wait) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        slot => slot.map(Some),
    }
}

fn remove_empty_folders(root: &Dir, file: &Path, count: usize) -> io::Result<()> {
    for folder in file.ancestors().skip(1).take(count).filter(|it| !it.as_os_str().is_empty()) {
        match root.remove_dir(folder) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => break,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result?,
        }
    }
    Ok(())
}
