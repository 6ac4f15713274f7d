//! Compaction on demand.

use abide_domain::{Action, COMPACTION_ENDED, COMPACTION_FAILED, Event, EventBody};
use abide_schema::Failure;

use crate::{Error, Session};

/// What came of [`Session::compact`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "the history may not have been summarized"]
pub enum Compacted {
    /// A summary now stands for the older history.
    Summarized,
    /// The model gave no summary, and the history stays as it was.
    Failed(Failure),
    /// The session waits or is parked, and compacts when it goes on. Or an interrupt
    /// came before it could begin.
    NotYet,
}

impl Session {
    /// Asks for older history to be summarized before the next step, and does not wait for that.
    pub async fn request_compaction(&self) -> Result<(), Error> {
        self.check_spending(None).await?;
        self.act(Action::Compact).await
    }

    /// As [`request_compaction`](Self::request_compaction), and then as [`settled`](Self::settled).
    pub async fn compact(&self) -> Result<Compacted, Error> {
        self.check_spending(None).await?;
        let waiter = self.waiter();
        let asked_at = waiter.send(Action::Compact).await?.length_before;
        self.until_settled(&waiter).await?;
        let is_new = |event: &Event| event.seq >= asked_at;
        if self.latest(COMPACTION_ENDED).await?.as_ref().is_some_and(is_new) {
            return Ok(Compacted::Summarized);
        }
        Ok(match self.latest(COMPACTION_FAILED).await?.filter(is_new).map(|event| event.body) {
            Some(EventBody::CompactionFailed { error, again: false, .. }) => {
                Compacted::Failed(error)
            }
            _ => Compacted::NotYet,
        })
    }
}
