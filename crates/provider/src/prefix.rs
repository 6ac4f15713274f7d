//! The start of each session's conversation as it was last sent, so that a request encodes only what
//! is new, and reads no image twice.

use std::{
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use abide_domain::{LeftOutPdfs, ProviderRequest};
use abide_schema::SessionId;
use hashlink::LinkedHashMap;

use crate::{
    Dialect,
    body::Entries,
    dialect::Feature,
    history::{Position, UsedIds},
    model::Model,
};

/// For all sessions of the process together.
const MAX_BYTES: usize = 128 << 20;
/// A prefix also keeps the messages that it was made of, which take about twice its bytes.
const BYTES_PER_BYTE: usize = 3;
/// A shorter one is quicker to encode again than it is worth keeping.
const MIN_BYTES: usize = 1 << 10;
/// Most sessions that are quiet for this long have finished, and would slowly fill the cache. For
/// the others, encoding again takes very little time beside the wait.
const MAX_IDLE: Duration = Duration::from_mins(1);

/// The settled turns of a conversation.
#[derive(Debug, Clone, Default)]
pub(crate) struct Prefix {
    pub(crate) position: Position,
    pub(crate) ids: UsedIds,
    pub(crate) entries: Entries,
}

/// All that a prefix's bytes depend on, besides its messages.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    session: SessionId,
    request_origin: Arc<str>,
    model_origin: String,
    takes_images: bool,
    left_out_pdfs: LeftOutPdfs,
    short_call_ids: bool,
    strict_roles: bool,
}

#[derive(Default)]
struct Cache {
    /// The least recently used first.
    prefixes: LinkedHashMap<Key, Kept>,
    bytes: usize,
}

struct Kept {
    prefix: Prefix,
    since: Instant,
}

impl Key {
    pub(crate) fn new(model: &Model, dialect: Dialect, request: &ProviderRequest) -> Self {
        Self {
            session: request.session.clone(),
            request_origin: request.origin().clone(),
            model_origin: model.origin.clone(),
            takes_images: model.options.images,
            left_out_pdfs: request.left_out_pdfs.clone(),
            short_call_ids: dialect.has(Feature::ShortCallIds),
            strict_roles: dialect.has(Feature::StrictRoles),
        }
    }
}

impl Prefix {
    /// Takes the kept prefix that `request` begins with, or else an empty one.
    pub(crate) fn take(key: &Key, request: &ProviderRequest) -> Self {
        let kept = cache().remove(key);
        kept.filter(|prefix| request.continues(&prefix.position.cursor)).unwrap_or_default()
    }

    /// Keeps it for the session's next request, if there is room.
    pub(crate) fn keep(self, key: Key) {
        let forgotten = cache().insert(key, self, Instant::now());
        // A long history takes a while to free, which must not happen under the lock.
        drop(forgotten);
    }

    fn weight(&self) -> usize {
        self.entries.bytes().saturating_mul(BYTES_PER_BYTE)
    }
}

impl Cache {
    /// Returns what it has forgotten, or has not taken.
    fn insert(&mut self, key: Key, prefix: Prefix, now: Instant) -> Vec<Prefix> {
        let mut forgotten = Vec::from_iter(self.remove(&key));
        if prefix.entries.bytes() < MIN_BYTES || prefix.weight() > MAX_BYTES {
            forgotten.push(prefix);
        } else {
            self.bytes += prefix.weight();
            self.prefixes.insert(key, Kept { prefix, since: now });
        }
        while let Some((oldest, kept)) = self.prefixes.front()
            && (self.bytes > MAX_BYTES || now.duration_since(kept.since) >= MAX_IDLE)
        {
            let oldest = oldest.clone();
            forgotten.extend(self.remove(&oldest));
        }
        forgotten
    }

    fn remove(&mut self, key: &Key) -> Option<Prefix> {
        let Kept { prefix, .. } = self.prefixes.remove(key)?;
        self.bytes -= prefix.weight();
        Some(prefix)
    }
}

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(session: &str) -> Key {
        Key {
            session: session.parse().unwrap(),
            request_origin: "".into(),
            model_origin: String::new(),
            takes_images: true,
            left_out_pdfs: LeftOutPdfs::All,
            short_call_ids: false,
            strict_roles: false,
        }
    }

    fn prefix(bytes: usize) -> Prefix {
        let mut prefix = Prefix::default();
        prefix.entries.extend(&["x".repeat(bytes)]).unwrap();
        prefix
    }

    fn sessions(cache: &Cache) -> Vec<&str> {
        cache.prefixes.keys().map(|key| key.session.as_str()).collect()
    }

    #[test]
    fn it_forgets_quiet_sessions_although_it_has_room() {
        let (mut cache, start) = (Cache::default(), Instant::now());
        cache.insert(key("busy"), prefix(MIN_BYTES), start);
        cache.insert(key("finished"), prefix(MIN_BYTES), start);
        cache.insert(key("busy"), prefix(MIN_BYTES), start + MAX_IDLE / 2);
        assert_eq!(sessions(&cache), ["finished", "busy"]);

        cache.insert(key("short"), prefix(1), start + MAX_IDLE);
        assert_eq!(sessions(&cache), ["busy"]);
        assert_eq!(cache.bytes, prefix(MIN_BYTES).weight());
    }

    #[test]
    fn a_full_cache_forgets_the_session_that_was_used_least_recently() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        let over_an_eighth = prefix(MAX_BYTES / BYTES_PER_BYTE / 8);
        for session in ["a", "b", "c", "d", "e", "f", "g", "a", "h"] {
            cache.insert(key(session), over_an_eighth.clone(), now);
        }
        assert_eq!(sessions(&cache), ["c", "d", "e", "f", "g", "a", "h"]);
    }
}
