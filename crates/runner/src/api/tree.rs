//! A session seen together with its children: what they wait for, and when they are all at rest.

use std::sync::Arc;

use abide_domain::projection::SessionRow;
use abide_schema::{Profile, Reason, Seq, SessionId, SessionInfo, Status};
use futures_util::{FutureExt, future::select_all};

use crate::{
    Error, Runtime, Session,
    dispatch::waiter::Waiter,
    storage::tree::{self, OpenDescendants},
};

impl Session {
    /// Up to `limit` of the sessions that its calls have delegated to, finished or not, oldest
    /// first. `after` is the last of the page before.
    pub async fn children(
        &self,
        after: Option<&SessionId>,
        limit: usize,
    ) -> Result<Vec<SessionInfo>, Error> {
        let rows = tree::children(self.store(), &self.row().await?, after, limit).await?;
        self.runtime.describe_all(rows).await
    }

    /// The session at the top of its tree, which is itself unless it is a child.
    pub async fn root(&self) -> Result<Self, Error> {
        Ok(Self::new(self.runtime.clone(), self.root_profile().await?.id.clone()))
    }

    /// What its [root](Self::root) runs with.
    #[doc(hidden)]
    pub async fn root_profile(&self) -> Result<Arc<Profile>, Error> {
        let own = self.row().await?.details.profile;
        let root = tree::ancestors(self.store(), &own).await?.pop();
        Ok(root.map_or(own, |root| root.details.profile))
    }

    pub(crate) async fn open_descendants(&self) -> Result<Vec<SessionRow>, Error> {
        let Some(row) = self.store().session(self.key()).await? else { return Ok(Vec::new()) };
        Ok(OpenDescendants::of(self.store(), &row).rows().await?)
    }

    /// Waits until nothing runs in the session or below it, or until `is_done`. Returns its row.
    pub(crate) async fn until_at_rest<Fut>(
        &self,
        waiter: &Waiter,
        is_done: impl Fn() -> Fut,
    ) -> Result<SessionRow, Error>
    where
        Fut: Future<Output = Result<bool, Error>>,
    {
        let shared = &self.runtime.shared;
        loop {
            let look = || async {
                let row = self.row().await?;
                let done = is_done().await?;
                Ok((done || row.is_at_rest(shared.clock.now())).then_some((row, done)))
            };
            let (row, done) = waiter.until(look).await?;
            let path = if done { Vec::new() } else { self.path_to_busy_descendant(&row).await? };
            if path.is_empty() {
                return Ok(row);
            }
            // The tree cannot come to rest before that descendant, or one above it, has moved on.
            let below = path.into_iter().map(|(id, head)| (Waiter::new(shared, &id), id, head));
            let own = (waiter.clone(), self.key().clone(), Some(row.progress.head));
            let moves = below.chain([own]).map(|(waiter, id, head)| {
                async move {
                    let look = || async {
                        let now = shared.store.session(&id).await?.map(|row| row.progress.head);
                        Ok((now != head).then_some(()))
                    };
                    waiter.until(look).await
                }
                .boxed()
            });
            select_all(moves).await.0?;
        }
    }

    /// The sessions from a child down to a descendant that runs, is about to, or has yet to hand its
    /// outcome over. Each comes with its last event. It is empty if there is no such descendant.
    async fn path_to_busy_descendant(
        &self,
        root: &SessionRow,
    ) -> Result<Vec<(SessionId, Option<Seq>)>, Error> {
        let now = self.runtime.shared.clock.now();
        let waits = |row: &SessionRow| {
            row.is_at_rest(now) && matches!(row.status, Status::Waiting | Status::Parked)
        };
        let mut path = Vec::new();
        let mut walk = OpenDescendants::of(self.store(), root);
        while let Some(next) = walk.next().await? {
            path.truncate(next.depth - 1);
            path.push((next.key, next.row.as_ref().map(|row| row.progress.head)));
            if !next.row.as_ref().is_some_and(waits) {
                return Ok(path);
            }
        }
        Ok(Vec::new())
    }
}

/// What a descendant can be doing, with what a person is most likely to have to act on first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Approval,
    Question,
    Stuck,
    Waiting,
    Working,
}

impl Runtime {
    /// Describes a session that has children. Of all that holds them up, its reason is what a person
    /// is most likely to have to act on.
    pub(crate) async fn describe_parent(&self, row: SessionRow) -> Result<SessionInfo, Error> {
        let shared = &self.shared;
        let now = shared.clock.now();
        let descendants = OpenDescendants::of(&shared.store, &row).rows().await?;
        let mut info = row.info(now);
        let mut reasons = Vec::new();
        for below in descendants.into_iter().map(|row| row.info(now)) {
            info.wakes_at = info.wakes_at.into_iter().chain(below.wakes_at).min();
            let session = below.profile.id.clone();
            let reason = shared.backoff.reason(&below.profile.key(), below.head).or(below.reason);
            let of_child = |message| Reason::Child { session, message };
            reasons.push(match reason {
                Some(Reason::Approval) => (Urgency::Approval, Reason::Approval),
                Some(Reason::Question) => (Urgency::Question, Reason::Question),
                Some(Reason::Child { .. }) => continue,
                Some(stuck)
                    if matches!(below.status, Status::Parked | Status::Running)
                        || matches!(stuck, Reason::NoWorker { .. }) =>
                {
                    (Urgency::Stuck, of_child(Some(stuck.to_string())))
                }
                Some(wait) => (Urgency::Waiting, of_child(Some(wait.to_string()))),
                None => (Urgency::Working, of_child(None)),
            });
        }
        if matches!(info.reason, Some(Reason::Child { .. }))
            && let Some((_, reason)) = reasons.into_iter().min_by_key(|(urgency, _)| *urgency)
        {
            info.reason = Some(reason);
        }
        Ok(info)
    }
}
