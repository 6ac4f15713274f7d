//! Deleting sessions: one by name, or the old ones.

use std::time::Duration;

use abide_domain::{
    Rejection,
    ports::{Extent, SessionQuery, StoreError},
};
use abide_schema::{SessionId, Timestamp};

use crate::{Error, Runtime, Session};

/// Whether [`Runtime::prune`] deletes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prune {
    /// It only says what it would delete.
    DryRun,
    /// It deletes for good.
    Delete,
}

/// What became of the sessions that were old enough to prune.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pruned {
    /// Those that were deleted, or in a dry run would be.
    pub deleted: Vec<SessionId>,
    /// Those that stay, because they are working or wait for a person, or because they
    /// are damaged or need a newer version of Abide.
    pub kept: Vec<SessionId>,
}

impl Runtime {
    /// Deletes the sessions, of every pool, whose last event is older than `age`.
    ///
    /// It never deletes one that is running or parked, or that has pending input, an open approval
    /// or question, or a staged revert.
    pub async fn prune(&self, age: Duration, mode: Prune) -> Result<Pruned, Error> {
        let age = (Timestamp::EPOCH + age).0;
        let before = Timestamp(self.shared.clock.now().0.saturating_sub(age));
        let mut pruned = Pruned::default();
        for id in self.updated_before(before).await? {
            match Session::new(self.clone(), id.clone()).prune(before, mode).await {
                Ok(true) => pruned.deleted.push(id),
                Ok(false) => pruned.kept.push(id),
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
    async fn updated_before(&self, time: Timestamp) -> Result<Vec<SessionId>, Error> {
        let mut query = SessionQuery::default().updated_before(time);
        let mut old = Vec::new();
        loop {
            let page = self.shared.store.sessions(&query).await?;
            let Some(last) = page.last() else { return Ok(old) };
            query.after = Some(last.details.profile.id.clone());
            old.extend(page.iter().map(|row| row.details.profile.id.clone()));
        }
    }
}

impl Session {
    /// Deletes the session for good, with the blobs that no other session has. It fails while a
    /// runtime is running the session.
    pub async fn delete(&self) -> Result<(), Error> {
        if self.delete_at(self.log().extent().await?).await? {
            return Ok(());
        }
        let message = format!("the session {} is in use; interrupt it first", self.id());
        Err(Rejection::Conflict(message).into())
    }

    /// Returns whether it goes. It may have been used, or made anew, since it was listed.
    async fn prune(&self, before: Timestamp, mode: Prune) -> Result<bool, Error> {
        let extent = self.store().extent(self.id()).await?;
        let state = self.log().state().await?;
        let is_old = state.row().is_some_and(|row| row.progress.time_updated < before);
        let is_stale = is_old && state.is_dormant();
        Ok(is_stale && (mode == Prune::DryRun || self.delete_at(extent).await?))
    }

    /// Returns false if the session is claimed, or its log is not of this extent.
    async fn delete_at(&self, extent: Extent) -> Result<bool, Error> {
        let shared = &self.runtime.shared;
        match shared.store.delete(self.id(), extent).await {
            Err(StoreError::Claimed | StoreError::Conflict) => return Ok(false),
            result => result?,
        }
        shared.backoff.clear(self.id());
        self.announce(0);
        Ok(true)
    }
}
