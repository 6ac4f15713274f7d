//! The states of recently used sessions that have no driver.
//!
//! A log only grows, so a state is never wrong for the log that it is of. It can only be behind.

use std::sync::Mutex;

use abide_domain::{State, ports::Incarnation};
use abide_schema::SessionId;
use hashlink::LinkedHashMap;

use crate::shared::lock;

const MAX_SESSIONS: usize = 1024;
/// What an entry takes besides its text, as an estimate.
const BYTES_PER_SESSION: usize = 4 << 10;

/// Holds about `max_bytes`, and forgets the session that was used least recently.
pub(crate) struct StateCache {
    max_bytes: usize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    /// The least recently used first.
    by_session: LinkedHashMap<SessionId, Entry>,
    bytes: usize,
}

struct Entry {
    incarnation: Incarnation,
    state: State,
    bytes: usize,
}

impl StateCache {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, entries: Mutex::default() }
    }

    /// The session's state, if one is kept and is of this log. It leaves the cache.
    pub(crate) fn take(&self, id: &SessionId, incarnation: Option<Incarnation>) -> Option<State> {
        let entry = lock(&self.entries).remove(id)?;
        (Some(entry.incarnation) == incarnation).then_some(entry.state)
    }

    pub(crate) fn has(&self, id: &SessionId) -> bool {
        lock(&self.entries).by_session.contains_key(id)
    }

    pub(crate) fn put(&self, incarnation: Incarnation, state: &State) {
        // Messages take about as much again as their text.
        let bytes = state.estimated_bytes().saturating_mul(2).saturating_add(BYTES_PER_SESSION);
        if bytes > self.max_bytes {
            return;
        }
        let id = &state.profile().key();
        // A long history takes a while to free, which must not happen under the lock.
        let mut forgotten = Vec::new();
        let mut entries = lock(&self.entries);
        forgotten.extend(entries.remove(id));
        while (entries.bytes + bytes > self.max_bytes || entries.by_session.len() >= MAX_SESSIONS)
            && let Some(oldest) = entries.by_session.keys().next().cloned()
        {
            forgotten.extend(entries.remove(&oldest));
        }
        entries.bytes += bytes;
        let entry = Entry { incarnation, state: state.clone(), bytes };
        entries.by_session.insert(id.clone(), entry);
    }

    /// Frees the state of a session that has been deleted.
    pub(crate) fn forget(&self, id: &SessionId) {
        self.take(id, None);
    }
}

impl Entries {
    fn remove(&mut self, id: &SessionId) -> Option<Entry> {
        let entry = self.by_session.remove(id)?;
        self.bytes -= entry.bytes;
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: &str) -> SessionId {
        name.parse().unwrap()
    }

    #[test]
    fn it_keeps_the_most_recent_states_that_fit_and_only_for_their_own_log() {
        let cache = StateCache::new(3 * BYTES_PER_SESSION);
        for name in ["a", "b", "c", "a", "d"] {
            cache.put(Incarnation(1), &State::new(id(name)));
        }
        let has = |(name, log)| cache.take(&id(name), Some(Incarnation(log))).is_some();
        assert_eq!([("a", 1), ("b", 1), ("c", 1), ("d", 2)].map(has), [true, false, true, false]);
        assert_eq!(lock(&cache.entries).bytes, 0);
    }
}
