//! Deleting sessions: one by name, or the old ones.

use std::time::Duration;

use abide_domain::{
    Rejection,
    ports::{Extent, SessionQuery, StoreError},
    projection::SessionRow,
};
use abide_schema::{SessionId, Timestamp};

use crate::{
    Error, Runtime, Session,
    storage::{retrying::ALL, tree},
};

/// Whether [`Runtime::prune`] deletes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prune {
    /// It only says what it would delete.
    DryRun,
    /// It deletes for good.
    Delete,
}

/// What became of the sessions that were old enough to prune, by their [keys](abide_schema::Profile::key).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// Those that were deleted, or in a dry run would be.
    pub deleted: Vec<SessionId>,
    /// Those that stay, because they are working or waiting, or because they
    /// are damaged or need a newer version of Abide.
    pub kept: Vec<SessionId>,
}

impl Runtime {
    /// Deletes the sessions whose last event is older than `age`: of every pool, and of every
    /// tenant unless this handle is [limited](Self::tenant) to one.
    ///
    /// It never deletes one that is running or parked, or that has pending input, an open approval
    /// or question, a schedule or a staged revert. A child goes only with its parent.
    pub async fn prune(&self, age: Duration, mode: Prune) -> Result<Pruned, Error> {
        let age = (Timestamp::EPOCH + age).0;
        let before = Timestamp(self.shared.clock.now().0.saturating_sub(age));
        let mut pruned = Pruned::default();
        for id in self.roots_updated_before(before).await? {
            match Session::at(self, id.clone()).prune(before, mode).await {
                Ok(Some(deleted)) => pruned.deleted.extend(deleted),
                Ok(None) => pruned.kept.push(id),
                Err(error @ (Error::Unreadable { .. } | Error::Store(StoreError::Damaged(_)))) => {
                    tracing::warn!(session = %id, %error, "a session that cannot be read is kept");
                    pruned.kept.push(id);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(pruned)
    }

    /// All pages, since a deleted session could not serve as the cursor of the next.
    async fn roots_updated_before(&self, time: Timestamp) -> Result<Vec<SessionId>, Error> {
        let mut query = SessionQuery::default().updated_before(time);
        query.tenants.clone_from(&self.tenants);
        let mut old = Vec::new();
        loop {
            let page = self.shared.store.sessions(&query).await?;
            let Some(last) = page.last() else { return Ok(old) };
            query.after = Some(last.details.profile.key());
            for profile in page.into_iter().map(|row| row.details.profile) {
                let parent = profile.caller.as_ref().map(|caller| profile.key_of(&caller.session));
                let has_parent = match parent {
                    Some(parent) => self.shared.store.extent(&parent).await?.length > 0,
                    None => false,
                };
                old.extend((!has_parent).then(|| profile.key()));
            }
        }
    }
}

impl Session {
    /// Deletes the session for good, with its descendants and the blobs that no other session has.
    /// It fails while a runtime is running the session, while it waits for a child, and while its
    /// parent waits for it.
    pub async fn delete(&self) -> Result<(), Error> {
        let extent = self.log().extent().await?;
        // A session whose row is damaged must still be deletable.
        let row = match self.store().session(self.key()).await {
            Err(StoreError::Damaged(_)) => None,
            row => row?,
        };
        let mut descendants = Vec::new();
        if let Some(row) = &row {
            self.check_no_open_parent_or_child(row).await?;
            descendants = self.descendants(row).await?;
        }
        if self.delete_tree(extent, &descendants).await? {
            return Ok(());
        }
        let message = format!("the session {} is in use; interrupt it first", self.id());
        Err(Rejection::Conflict(message).into())
    }

    /// Refuses a session that waits for a child, or whose parent waits for it.
    pub(crate) async fn check_no_open_parent_or_child(
        &self,
        row: &SessionRow,
    ) -> Result<(), Error> {
        let id = self.id();
        let parent = tree::ancestors(self.store(), &row.details.profile).await?.into_iter().next();
        let message = if !row.details.children.is_empty() {
            format!("the session {id} waits for its sub-agents; interrupt it first")
        } else if let Some(parent) = parent.filter(|parent| parent.waits_for(id)) {
            let parent = &parent.details.profile.id;
            format!(
                "the session {parent} waits for the sub-agent {id}; interrupt one of them first"
            )
        } else {
            return Ok(());
        };
        Err(Rejection::Conflict(message).into())
    }

    /// Returns the sessions that go, if it does. It may have been used, or made anew, since it was
    /// listed.
    async fn prune(&self, before: Timestamp, mode: Prune) -> Result<Option<Vec<SessionId>>, Error> {
        let extent = self.store().extent(self.key()).await?;
        let state = self.log().state().await?;
        let is_stale = |row: &SessionRow| row.progress.time_updated < before && state.is_dormant();
        let Some(row) = state.row().filter(is_stale) else { return Ok(None) };
        let descendants = self.descendants(&row).await?;
        let goes = mode == Prune::DryRun || self.delete_tree(extent, &descendants).await?;
        Ok(goes.then(|| [self.key().clone()].into_iter().chain(descendants).collect()))
    }

    /// Each parent comes before its children.
    async fn descendants(&self, row: &SessionRow) -> Result<Vec<SessionId>, Error> {
        let mut found = Vec::new();
        let mut open = tree::children(self.store(), row, None, ALL).await?;
        while let Some(next) = open.pop() {
            if next.details.profile.id != *self.id() {
                open.extend(tree::children(self.store(), &next, None, ALL).await?);
                found.push(next.details.profile.key());
            }
        }
        Ok(found)
    }

    /// The session goes first, so that a refusal deletes nothing. Descendants that a crash leaves
    /// behind have no parent, and so are pruned by their own age.
    async fn delete_tree(&self, extent: Extent, descendants: &[SessionId]) -> Result<bool, Error> {
        if !self.delete_at(extent).await? {
            return Ok(false);
        }
        for id in descendants {
            let descendant = Self::at(&self.runtime, id.clone());
            // A child that has finished writes at most one more event: that its parent has its outcome.
            let delete = || async { descendant.delete_at(self.store().extent(id).await?).await };
            if !delete().await? && !delete().await? {
                tracing::warn!(session = %id, "a sub-agent's session is in use, and stays");
            }
        }
        Ok(true)
    }

    /// Returns false if the session is claimed, or its log is not of this extent.
    async fn delete_at(&self, extent: Extent) -> Result<bool, Error> {
        let shared = &self.runtime.shared;
        match shared.store.delete(self.key(), extent).await {
            Err(StoreError::Claimed | StoreError::Conflict) => return Ok(false),
            result => result?,
        }
        shared.backoff.clear(self.key());
        shared.states.forget(self.key());
        self.announce(0);
        Ok(true)
    }
}
