//! The files that a session has changed, and the revert that restores them.

use abide_domain::{Action, ChangedFile, Event, EventBody, FileHistory, Rejection, State};
use abide_schema::{
    Call, FileChange, FileContent, FileRestore, FileVersion, Profile, Seq, SessionId,
    UnrestoredFile,
};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

use crate::{
    Error, Session,
    driver::{
        panic::contained,
        restore::{FILE_TIMEOUT, files_of, restore_files, saved_content},
    },
};

/// How many files an error names.
const MAX_NAMED: usize = 20;

/// What a revert has done about files, and what it could not undo.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Restored {
    /// The files that are as they were, relative to the session's directory.
    pub files: Vec<String>,
    /// The files that are not.
    pub left: Vec<UnrestoredFile>,
    /// The reverted calls that may have had other effects, such as shell commands.
    pub calls: Vec<Call>,
    /// The children that have been deleted, so that their changes are not known.
    pub deleted_children: Vec<SessionId>,
}

impl Session {
    /// Goes back to the message `to`, or with 0 to before the first, and restores the files that the
    /// later calls have [saved](crate::Context::save_file), in this session and in its descendants.
    ///
    /// If something else has changed one of those files, it fails with a conflict that names the
    /// file, and changes nothing. If the process dies midway, the next runtime finishes the restore
    /// before the session runs again. The runtime needs [`files`](crate::RuntimeBuilder::files).
    pub async fn revert_with_files(&self, to: Seq) -> Result<Restored, Error> {
        let mut state = self.existing_state().await?;
        if let Some(restore) = state.pending_restore() {
            self.finish_restore(restore.began).await?;
            state = self.existing_state().await?;
        }
        state.check_may_revert()?;
        let (history, deleted_children) = self.file_history(to).await?;
        let (kept, too_large): (Vec<_>, Vec<_>) =
            history.files_after(to).into_iter().partition(ChangedFile::is_kept);
        let files = self.plan_restore(state.profile(), &kept).await?;
        let mut paths = Vec::from_iter(files.iter().map(|file| file.change.path.clone()));

        let length = state.length();
        self.act(Action::RevertWithFiles { to, length, files }).await?;
        let mut left = self.finish_restore(length).await?;

        paths.retain(|path| left.iter().all(|file| file.path != *path));
        paths.sort();
        let reason = format!("it was over {} MiB, and so not kept", FileContent::MAX_BYTES >> 20);
        left.extend(too_large.iter().map(|file| UnrestoredFile::new(file.path(), &reason)));
        Ok(Restored {
            files: paths,
            left,
            calls: history.other_effects_after(to),
            deleted_children,
        })
    }

    /// Each file that the session and its descendants have changed and that is not restored since,
    /// from before its first change to after its last, by path. Do not show them to somebody who may
    /// not read the files.
    pub async fn changed_files(
        &self,
    ) -> Result<BoxStream<'static, Result<FileChange, Error>>, Error> {
        let mut files = self.file_history(0).await?.0.files_after(0);
        files.sort_by(|a, b| a.path().cmp(b.path()));
        let session = self.clone();
        let changes = stream::iter(files).then(move |file| {
            let session = session.clone();
            async move {
                let before = session.saved(&file, file.oldest()).await?;
                let after = session.saved(&file, file.newest()).await?;
                Ok(FileChange::new(file.path(), before, after))
            }
        });
        Ok(changes.boxed())
    }

    async fn saved(
        &self,
        file: &ChangedFile,
        (version, owner): (&FileVersion, &SessionId),
    ) -> Result<FileContent, Error> {
        let content =
            saved_content(&self.runtime.shared, &owner.within(self.tenant()), version).await?;
        let gone = || format!("this database lacks the saved contents of {}", file.path());
        Ok(content.ok_or_else(|| Rejection::Conflict(gone()))?)
    }

    async fn existing_state(&self) -> Result<State, Error> {
        self.log().extent().await?;
        self.log().state().await
    }

    /// Its history with those of the descendants that were begun after the message `to`. Also returns
    /// the descendants that are gone.
    async fn file_history(&self, to: Seq) -> Result<(FileHistory, Vec<SessionId>), Error> {
        let row = self.row().await?;
        let mut history = self.own_file_history().await?;
        let mut gone = Vec::new();
        let mut next =
            Vec::from_iter(history.children_after(to).map(|it| (it.clone(), row.clone())));
        next.reverse();
        while let Some(((message, id), parent)) = next.pop() {
            let child = Self::new(self.runtime.clone(), id.clone());
            let row = self.store().session(child.key()).await?;
            // A child is never its own ancestor, so the walk ends.
            let Some(row) = row.filter(|row| row.is_child_of(&parent) && id != *self.id()) else {
                gone.push(id);
                continue;
            };
            let own = child.own_file_history().await?;
            next.extend(own.children_after(0).map(|(_, id)| ((message, id.clone()), row.clone())));
            history.add_descendant(message, own);
        }
        Ok((history, gone))
    }

    async fn own_file_history(&self) -> Result<FileHistory, Error> {
        let mut history = FileHistory::new(self.id().clone());
        self.log().read(0, |event| history.feed(event)).await?;
        Ok(history)
    }

    /// Fails unless every file can be restored without losing another change.
    async fn plan_restore(
        &self,
        profile: &Profile,
        changed: &[ChangedFile],
    ) -> Result<Vec<FileRestore>, Error> {
        let shared = &self.runtime.shared;
        let files = files_of(shared)?;
        let mut restores = Vec::new();
        let mut refusals = Vec::new();
        for file in changed {
            let path = file.path();
            let now =
                contained(shared, FILE_TIMEOUT, files.read(profile, &file.tools(), path)).await;
            match now.map(|content| file.restore_from(content.version())) {
                Ok(Some(restore)) => restores.push(restore),
                Ok(None) => refusals.push(format!("{path} has been changed by something else")),
                Err(cause) => refusals.push(format!("{path} cannot be restored ({cause})")),
            }
        }
        if refusals.is_empty() {
            return Ok(restores);
        }
        refusals.sort();
        if refusals.len() > MAX_NAMED {
            let more = refusals.split_off(MAX_NAMED).len();
            refusals.push(format!("and {more} more"));
        }
        Err(Rejection::Conflict(format!("nothing was reverted: {}", refusals.join("; "))).into())
    }

    /// Sees to the end of the first restore that began at or after the event `from`. Returns the
    /// files that it has left.
    async fn finish_restore(&self, from: Seq) -> Result<Vec<UnrestoredFile>, Error> {
        let shared = &self.runtime.shared;
        let waiter = self.waiter();
        let state = self.existing_state().await?;
        match state.pending_restore() {
            Some(_) if shared.serves(&state.profile().pool) => waiter.wake(),
            Some(restore) => {
                let done = restore_files(shared.clone(), state.profile().clone(), restore.clone());
                self.act(done.await?).await?;
            }
            None => {}
        }
        let look = || async {
            self.log().extent().await?;
            let mut end = None;
            let find = |event: Event| match event.body {
                EventBody::FilesRestored { left, .. } => drop(end.get_or_insert(Ok(left))),
                EventBody::Detached { .. } => {
                    let message = "an import has withdrawn the restore";
                    end.get_or_insert(Err(Rejection::Conflict(message.into())));
                }
                _ => {}
            };
            self.log().read(from, find).await?;
            Ok(end.transpose()?)
        };
        waiter.until(look).await
    }
}
