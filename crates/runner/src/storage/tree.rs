//! Reading a tree of sessions from their rows. The reads are not one snapshot.

use std::collections::BTreeSet;

use abide_domain::{ports::StoreError, projection::SessionRow};
use abide_schema::{Profile, SessionId};

use super::retrying::RetryingStore;

type Result<T> = std::result::Result<T, StoreError>;

/// A session whose outcome its parent waits for.
pub(crate) struct Descendant {
    pub(crate) key: SessionId,
    /// Absent if it has yet to be created.
    pub(crate) row: Option<SessionRow>,
    /// 1 for a child of the session that the walk began at.
    pub(crate) depth: usize,
}

/// Walks the unfinished descendants of a session, depth first and each parent before its children.
pub(crate) struct OpenDescendants<'a> {
    store: &'a RetryingStore,
    stack: Vec<(SessionId, usize)>,
    /// Replayed logs could name each other.
    seen: BTreeSet<SessionId>,
}

impl<'a> OpenDescendants<'a> {
    pub(crate) fn of(store: &'a RetryingStore, root: &SessionRow) -> Self {
        let mut walk = Self { store, stack: Vec::new(), seen: BTreeSet::new() };
        walk.push_children(root, 1);
        walk
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Descendant>> {
        let Some((key, depth)) = self.stack.pop() else { return Ok(None) };
        let row = self.store.session(&key).await?;
        if let Some(row) = &row {
            self.push_children(row, depth + 1);
        }
        Ok(Some(Descendant { key, row, depth }))
    }

    /// The rows of those that exist.
    pub(crate) async fn rows(mut self) -> Result<Vec<SessionRow>> {
        let mut rows = Vec::new();
        while let Some(descendant) = self.next().await? {
            rows.extend(descendant.row);
        }
        Ok(rows)
    }

    fn push_children(&mut self, parent: &SessionRow, depth: usize) {
        let new = parent.child_keys().rev().filter(|key| self.seen.insert(key.clone()));
        self.stack.extend(new.map(|key| (key, depth)));
    }
}

/// The rows of the sessions above this one, its parent first, for as long as they exist.
pub(crate) async fn ancestors(store: &RetryingStore, profile: &Profile) -> Result<Vec<SessionRow>> {
    let mut rows: Vec<SessionRow> = Vec::new();
    let mut next = profile.caller.clone();
    while let Some(caller) = next.take()
        && rows.iter().all(|row| row.details.profile.id != caller.session)
        && let Some(row) = store.session(&profile.key_of(&caller.session)).await?
    {
        next.clone_from(&row.details.profile.caller);
        rows.push(row);
    }
    Ok(rows)
}

/// The rows of up to `limit` of the session's children, finished or not, oldest first.
///
/// Their ids share a prefix, so a store needs no index of them.
pub(crate) async fn children(
    store: &RetryingStore,
    parent: &SessionRow,
    after: Option<&SessionId>,
    limit: usize,
) -> Result<Vec<SessionRow>> {
    const PAGE: usize = 32;
    let profile = &parent.details.profile;
    let prefix = profile.key_of(&profile.id.prefix_of_children());
    let mut cursor = after.map(|id| profile.key_of(id)).into_iter().fold(prefix.clone(), Ord::max);
    let mut rows = Vec::new();
    loop {
        let page = store.logs(Some(&cursor), PAGE).await?;
        for id in &page {
            if rows.len() >= limit || !id.as_str().starts_with(prefix.as_str()) {
                return Ok(rows);
            }
            rows.extend(store.session(id).await?.filter(|row| row.is_child_of(parent)));
        }
        match page.last().filter(|_| page.len() == PAGE) {
            Some(last) => cursor = last.clone(),
            None => return Ok(rows),
        }
    }
}
