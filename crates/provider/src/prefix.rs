//! The start of each session's conversation as it was last sent, so that a request encodes only what
//! is new, and reads no image twice.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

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
    prefixes: LinkedHashMap<Key, Prefix>,
    bytes: usize,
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
        let weight = self.weight();
        if self.entries.bytes() < MIN_BYTES || weight > MAX_BYTES {
            return;
        }
        // A long history takes a while to free, which must not happen under the lock.
        let mut forgotten = Vec::new();
        let mut cache = cache();
        forgotten.extend(cache.remove(&key));
        while cache.bytes + weight > MAX_BYTES
            && let Some(oldest) = cache.prefixes.keys().next().cloned()
        {
            forgotten.extend(cache.remove(&oldest));
        }
        cache.bytes += weight;
        cache.prefixes.insert(key, self);
    }

    fn weight(&self) -> usize {
        self.entries.bytes().saturating_mul(BYTES_PER_BYTE)
    }
}

impl Cache {
    fn remove(&mut self, key: &Key) -> Option<Prefix> {
        self.prefixes.remove(key).inspect(|prefix| self.bytes -= prefix.weight())
    }
}

fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}
