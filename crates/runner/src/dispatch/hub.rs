//! Finds the channel of a session. Only sessions that this process drives, awaits or follows have one.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use abide_schema::SessionId;

use crate::{dispatch::channel::SessionChannel, shared::lock};

#[derive(Default)]
pub(crate) struct Hub(Mutex<BTreeMap<SessionId, Weak<SessionChannel>>>);

impl Hub {
    pub(crate) fn find(&self, session: &SessionId) -> Option<Arc<SessionChannel>> {
        lock(&self.0).get(session)?.upgrade()
    }

    pub(crate) fn channel(self: &Arc<Self>, session: &SessionId) -> Arc<SessionChannel> {
        let mut channels = lock(&self.0);
        channels.get(session).and_then(Weak::upgrade).unwrap_or_else(|| {
            let channel = Arc::new(SessionChannel::new(session.clone(), self.clone()));
            channels.insert(session.clone(), Arc::downgrade(&channel));
            channel
        })
    }

    pub(crate) fn channels(&self) -> Vec<Arc<SessionChannel>> {
        lock(&self.0).values().filter_map(Weak::upgrade).collect()
    }

    /// Drops the entry of a channel that has gone, unless a new one has taken its place.
    pub(crate) fn forget(&self, session: &SessionId) {
        let mut channels = lock(&self.0);
        if channels.get(session).is_some_and(|entry| entry.strong_count() == 0) {
            channels.remove(session);
        }
    }
}
