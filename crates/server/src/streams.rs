//! Limits how many responses are open at once, and keeps one tenant from taking all that room.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use abide_runner::Tenant;

use crate::problem::{Code, Problem};

/// A scoped token's tenant, or `None` for the server's own token.
type Holder = Option<Option<Tenant>>;

#[derive(Clone)]
pub(crate) struct Streams(Arc<Mutex<Counts>>);

struct Counts {
    free: usize,
    held: BTreeMap<Holder, usize>,
}

/// The right to keep one response open.
pub(crate) struct StreamPermit {
    streams: Streams,
    holder: Holder,
}

impl Streams {
    pub(crate) fn new(most: usize) -> Self {
        Self(Arc::new(Mutex::new(Counts { free: most, held: BTreeMap::new() })))
    }

    /// A tenant gets one only while it holds fewer than are free, so some are always left for others.
    pub(crate) fn permit(&self, holder: Holder) -> Result<StreamPermit, Problem> {
        let mut counts = self.counts();
        let held = counts.held.get(&holder).copied().filter(|_| holder.is_some());
        if counts.free <= held.unwrap_or(0) {
            return Err(Problem::new(
                Code::TooManyStreams,
                "too many streams are open; close some",
            ));
        }
        counts.free -= 1;
        *counts.held.entry(holder.clone()).or_default() += 1;
        Ok(StreamPermit { streams: self.clone(), holder })
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for StreamPermit {
    fn drop(&mut self) {
        let mut counts = self.streams.counts();
        counts.free += 1;
        if let Some(held @ 2..) = counts.held.remove(&self.holder) {
            counts.held.insert(self.holder.clone(), held - 1);
        }
    }
}
