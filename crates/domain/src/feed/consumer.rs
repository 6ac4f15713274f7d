//! How far a named reader of the feed has come, and which notices it has yet to take.
//!
//! Each notice is tried by itself, so one that keeps failing holds up no other. Any runtime may
//! deliver, under a lease. A lease that is misjudged only delivers a notice twice.

use std::{collections::BTreeMap, time::Duration};

use abide_schema::{NoticeId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ports::{ConsumerRow, OwnerId, StoreError};

/// How long one runtime has a consumer to itself, unless it renews that.
pub const CONSUMER_LEASE: Duration = Duration::from_secs(5);
/// How many notices can wait for another try. Later ones stay unread until there is room.
const MAX_PENDING: usize = 1000;
const MAX_AT_ONCE: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
/// With those pauses, the last try comes a week after the first.
const MAX_ATTEMPTS: u32 = 180;
/// A consumer that no runtime has run for this long has been removed, and holds no notice back.
const ABANDONED_AFTER: Duration = Duration::from_hours(30 * 24);
/// How often an idle consumer shows that it is still run.
const SEEN_EVERY: Duration = Duration::from_hours(1);

/// One consumer's state. Every notice up to `read_through` is either done or in `pending`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Consumer {
    read_through: NoticeId,
    pending: BTreeMap<NoticeId, Pending>,
    lease: Option<(String, Timestamp)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Pending {
    failures: u32,
    due: Timestamp,
}

impl Consumer {
    /// One that wants only the notices after `last`.
    pub fn after(last: NoticeId) -> Self {
        Self { read_through: last, ..Self::default() }
    }

    /// The state that `row` holds.
    pub fn restore(row: &ConsumerRow) -> Result<Self, StoreError> {
        serde_json::from_str(&row.state)
            .map_err(|error| StoreError::Damaged(format!("the consumer {}: {error}", row.name)))
    }

    /// The row that holds this state as the consumer's `version`.
    pub fn row(&self, name: &str, version: u64, now: Timestamp) -> Result<ConsumerRow, StoreError> {
        let oldest = self.pending.first_key_value().map(|(id, _)| NoticeId(id.0.saturating_sub(1)));
        Ok(ConsumerRow {
            name: name.to_owned(),
            version,
            done_through: oldest.unwrap_or(self.read_through),
            seen_at: now,
            state: serde_json::to_string(self).map_err(|it| StoreError::Refused(it.to_string()))?,
        })
    }

    /// The last notice that it has read, and how many more it has room for.
    pub fn unread(&self) -> (NoticeId, usize) {
        (self.read_through, MAX_PENDING.saturating_sub(self.pending.len()))
    }

    /// Notes that of the notices up to `through`, it wants these.
    pub fn read(&mut self, wanted: impl IntoIterator<Item = NoticeId>, through: NoticeId) {
        self.pending.extend(wanted.into_iter().map(|id| (id, Pending::default())));
        self.read_through = self.read_through.max(through);
    }

    /// The notices to deliver now, oldest first.
    pub fn due(&self, now: Timestamp) -> Vec<NoticeId> {
        let due = self.pending.iter().filter(|(_, it)| left(it.due, now, LONGEST_PAUSE).is_zero());
        due.map(|(id, _)| *id).take(MAX_AT_ONCE).collect()
    }

    /// How long it is until a notice is due, if any is pending.
    pub fn next_due_in(&self, now: Timestamp) -> Option<Duration> {
        self.pending.values().map(|pending| left(pending.due, now, LONGEST_PAUSE)).min()
    }

    /// How much longer some runtime holds it.
    pub fn leased_for(&self, now: Timestamp) -> Duration {
        self.lease.as_ref().map_or(Duration::ZERO, |(_, until)| left(*until, now, CONSUMER_LEASE))
    }

    /// Gives it to `owner` from `now` on, or with `None` to nobody.
    pub fn lease_to(&mut self, owner: Option<&OwnerId>, now: Timestamp) {
        self.lease = owner.map(|owner| (owner.to_string(), now + CONSUMER_LEASE));
    }

    /// The notice needs no more tries.
    pub fn finish(&mut self, id: NoticeId) {
        self.pending.remove(&id);
    }

    /// A try has failed. Returns how long it is until the next, or `None` if that was the last.
    pub fn fail(&mut self, id: NoticeId, now: Timestamp) -> Option<Duration> {
        let mut pending = self.pending.remove(&id)?;
        pending.failures += 1;
        let pause = crate::rules::retry::doubling(FIRST_PAUSE, pending.failures, LONGEST_PAUSE);
        pending.due = now + pause;
        (pending.failures < MAX_ATTEMPTS).then(|| {
            self.pending.insert(id, pending);
            pause
        })
    }
}

impl ConsumerRow {
    /// Whether the notices after `done_through` must outlast the feed's retention.
    #[doc(hidden)]
    pub fn holds_notices_back(&self, now: Timestamp) -> bool {
        now.since(self.seen_at) < ABANDONED_AFTER
    }

    /// Whether it should be written even though nothing in it has changed.
    #[doc(hidden)]
    pub fn is_stale(&self, now: Timestamp) -> bool {
        now.since(self.seen_at) >= SEEN_EVERY
    }
}

/// The time left until `end`. Far more than the `longest` wait means that a clock was set back.
fn left(end: Timestamp, now: Timestamp, longest: Duration) -> Duration {
    Some(end.since(now)).filter(|left| *left <= 2 * longest).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_notice_is_tried_for_a_week_and_holds_up_no_other() {
        let [bad, good] = [1, 2].map(NoticeId);
        let mut consumer = Consumer::default();
        let mut now = Timestamp::EPOCH;
        consumer.read([bad], bad);
        consumer.fail(bad, now);
        consumer.read([good], NoticeId(5));
        assert_eq!(consumer.due(now), [good]);
        consumer.finish(good);
        assert_eq!(consumer.row("c", 1, now).unwrap().done_through, NoticeId(0));

        while let Some(pause) = consumer.next_due_in(now) {
            now = now + pause;
            assert_eq!(consumer.due(now), [bad]);
            consumer.fail(bad, now);
        }
        assert_eq!(now.since(Timestamp::EPOCH).as_secs() / 86_400, 7);
        assert_eq!(consumer.row("c", 2, now).unwrap().done_through, NoticeId(5));
    }

    #[test]
    fn a_clock_that_is_set_back_stretches_no_lease() {
        let mut consumer = Consumer::default();
        consumer.lease_to(Some(&OwnerId(1)), Timestamp(60_000));
        assert_eq!(consumer.leased_for(Timestamp(61_000)), Duration::from_secs(4));
        assert_eq!(consumer.leased_for(Timestamp(0)), Duration::ZERO);
    }
}
