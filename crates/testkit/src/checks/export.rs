//! What must be true of an export, wherever the work stood when it was made.

use abide_runner::{Runtime, Scope, Trust};
use abide_schema::{Seq, SessionId};

use super::{LogChecker, Promise::Replay, Violation, Witness, audit::unreadable};
use crate::{ManualClock, MemoryStore};

impl Witness {
    /// `file` imports into an empty store, as a stretch of the log that has at least `length`
    /// events. What the import adds to that leaves no work.
    pub(crate) async fn check_export(
        &self,
        id: &SessionId,
        length: Seq,
        file: &str,
    ) -> Result<(), Violation> {
        let log = self.with(id, |seen| seen.log.clone());
        let other = Runtime::builder(MemoryStore::new()).scope(Scope::Nothing);
        let other = other.clock(ManualClock::new()).entropy(|| 0).start().await;
        let other = other.map_err(unreadable)?;
        let copied = other.import_file(file.as_bytes(), Trust::Own).await.map_err(unreadable)?;
        let copy = copied.session.events(0, i32::MAX as usize).await.map_err(unreadable)?;

        let exported = copied.new_events;
        let agree = log.get(..exported).is_some_and(|events| copy.starts_with(events));
        Replay.demand(agree && exported as Seq >= length, "an export differs from its log")?;
        let mut checker = LogChecker::default();
        copy.iter().try_for_each(|record| checker.feed(&record.decode().map_err(unreadable)?))?;
        checker.check_finished()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures_util::TryStreamExt;

    use super::*;

    #[tokio::test]
    async fn an_export_that_is_stale_or_has_other_events_is_caught() {
        let builder = Runtime::builder(MemoryStore::new()).scope(Scope::Nothing);
        let session = builder.start().await.unwrap().session("s1").await.unwrap();
        let file: String = session.export().await.unwrap().try_collect().await.unwrap();
        let witness = Witness::new(Arc::new(MemoryStore::new()));
        let id = session.id();
        let log = session.events(0, 1).await.unwrap();

        witness.with(id, |seen| seen.log = log);
        assert_eq!(witness.check_export(id, 1, &file).await, Ok(()));
        assert!(witness.check_export(id, 2, &file).await.is_err());
        witness.with(id, |seen| seen.log[0].time.0 += 1);
        assert!(witness.check_export(id, 1, &file).await.is_err());
    }
}
