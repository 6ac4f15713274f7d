//! Run slots, which go to the work that has waited longest.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex},
    task::{Context, Poll, Waker},
};

use abide_schema::{SessionId, Timestamp};
use tokio::sync::Notify;

use crate::shared::lock;

/// Since when a request's work has waited, and then the order of the requests.
type Place = (Timestamp, u64);

/// A due session that has no driver here yet.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Queued {
    pub(crate) since: Timestamp,
    pub(crate) session: SessionId,
}

/// Limits how many sessions run at once.
///
/// Work waits in two places: drivers have asked for a slot, and the store has due sessions that no
/// driver has loaded. A free slot is never given to a driver while the store is known to have older
/// work. The scanner is asked to bring that work instead.
pub(crate) struct Slots {
    queue: Mutex<Queue>,
    /// Notified when a slot is free for the backlog.
    pub(crate) wanted_by_backlog: Notify,
}

struct Queue {
    free: usize,
    requests: u64,
    waiting: BTreeMap<Place, Option<Waker>>,
    /// The oldest of the store's due sessions, as of the last scan. Absent before the first scan,
    /// when anything could be there.
    backlog: Option<VecDeque<Queued>>,
}

/// A request for a slot, and then the slot. Dropping it withdraws the one or frees the other.
pub(crate) struct Slot {
    slots: Arc<Slots>,
    place: Place,
}

impl Slots {
    pub(crate) fn new(count: usize) -> Arc<Self> {
        let queue = Queue { free: count, requests: 0, waiting: BTreeMap::new(), backlog: None };
        Arc::new(Self { queue: Mutex::new(queue), wanted_by_backlog: Notify::new() })
    }

    /// Asks for a slot, for work that has waited since then.
    pub(crate) fn request(self: &Arc<Self>, since: Timestamp) -> Slot {
        let mut queue = lock(&self.queue);
        let place = queue.enqueue(since);
        self.grant(&mut queue);
        Slot { slots: self.clone(), place }
    }

    /// How many slots are free with nothing waiting for them.
    pub(crate) fn spare(&self) -> usize {
        let queue = lock(&self.queue);
        let backlog = queue.backlog.as_ref().map_or(0, VecDeque::len);
        queue.free.saturating_sub(queue.waiting.len() + backlog)
    }

    pub(crate) fn free(&self) -> usize {
        lock(&self.queue).free
    }

    /// Since when the oldest work has waited, if it must wait for a run to end.
    pub(crate) fn contended_since(&self) -> Option<Timestamp> {
        let queue = lock(&self.queue);
        let waiting = queue.waiting.first_key_value().map(|((since, _), _)| *since);
        let queued = queue.backlog.iter().flatten().next().map(|oldest| oldest.since);
        waiting.into_iter().chain(queued).min().filter(|_| queue.free == 0)
    }

    /// Replaces the backlog with the result of a scan, oldest first.
    pub(crate) fn set_backlog(&self, backlog: impl IntoIterator<Item = Queued>) {
        let mut queue = lock(&self.queue);
        queue.backlog = Some(backlog.into_iter().collect());
        self.grant(&mut queue);
    }

    /// Takes sessions off the backlog, one for each free slot, and asks for those slots.
    pub(crate) fn take_backlog(self: &Arc<Self>) -> Vec<(SessionId, Slot)> {
        let mut queue = lock(&self.queue);
        let mut taken = Vec::new();
        while queue.free > 0
            && let Some(Queued { since, session }) =
                queue.backlog.as_mut().and_then(VecDeque::pop_front)
        {
            let place = queue.enqueue(since);
            queue.grant();
            taken.push((session, Slot { slots: self.clone(), place }));
        }
        taken
    }

    pub(crate) fn backlog_length(&self) -> usize {
        lock(&self.queue).backlog.as_ref().map_or(0, VecDeque::len)
    }

    fn grant(&self, queue: &mut Queue) {
        queue.grant();
        if queue.free > 0 && queue.backlog.as_ref().is_some_and(|backlog| !backlog.is_empty()) {
            self.wanted_by_backlog.notify_one();
        }
    }
}

impl Queue {
    fn enqueue(&mut self, since: Timestamp) -> Place {
        self.requests += 1;
        self.waiting.insert((since, self.requests), None);
        (since, self.requests)
    }

    fn grant(&mut self) {
        let Some(backlog) = &self.backlog else { return };
        while self.free > 0
            && let Some(oldest) = self.waiting.first_entry()
            && backlog.front().is_none_or(|queued| oldest.key().0 <= queued.since)
        {
            self.free -= 1;
            oldest.remove().into_iter().for_each(Waker::wake);
        }
    }
}

impl Slot {
    /// Ready once the slot has been granted.
    pub(crate) fn poll_granted(&self, cx: &Context<'_>) -> Poll<()> {
        match lock(&self.slots.queue).waiting.get_mut(&self.place) {
            Some(waker) => {
                *waker = Some(cx.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(()),
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut queue = lock(&self.slots.queue);
        if queue.waiting.remove(&self.place).is_none() {
            queue.free += 1;
            self.slots.grant(&mut queue);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_granted(slot: &Slot) -> bool {
        slot.poll_granted(&Context::from_waker(Waker::noop())).is_ready()
    }

    fn queued(since: i64) -> Queued {
        Queued { since: Timestamp(since), session: format!("s{since}").parse().unwrap() }
    }

    #[test]
    fn nothing_is_granted_before_the_first_scan() {
        let slots = Slots::new(1);
        let slot = slots.request(Timestamp(5));
        assert!(!is_granted(&slot));
        slots.set_backlog([]);
        assert!(is_granted(&slot));
    }

    #[test]
    fn a_freed_slot_goes_to_the_oldest_of_the_drivers_and_the_backlog() {
        let slots = Slots::new(1);
        slots.set_backlog([]);
        let running = slots.request(Timestamp(9));
        slots.set_backlog([queued(2), queued(4)]);
        let [youngest, oldest, middle] = [5, 1, 3].map(|since| slots.request(Timestamp(since)));
        assert_eq!(slots.contended_since(), Some(Timestamp(1)));

        drop(running);
        assert!(is_granted(&oldest) && slots.take_backlog().is_empty());
        drop(oldest);
        assert!(!is_granted(&middle));
        let (session, second) = slots.take_backlog().pop().unwrap();
        assert!(session.as_str() == "s2" && is_granted(&second));
        drop(second);
        assert!(is_granted(&middle) && !is_granted(&youngest));
    }

    #[test]
    fn a_withdrawn_request_frees_nothing() {
        let slots = Slots::new(1);
        slots.set_backlog([]);
        let _running = slots.request(Timestamp(1));
        drop(slots.request(Timestamp(2)));
        assert_eq!((slots.free(), slots.contended_since()), (0, None));
    }
}
