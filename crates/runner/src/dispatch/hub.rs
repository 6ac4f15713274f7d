//! Finds the channel of a session. Only sessions that this process drives, awaits or follows have one.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use abide_schema::SessionId;

use crate::{dispatch::channel::SessionChannel, shared::lock};

type ById = BTreeMap<SessionId, Weak<SessionChannel>>;

#[derive(Default)]
pub(crate) struct Hub(Mutex<Channels>);

/// A channel is in one of the two, so that a poll need not look at the sessions that run here.
#[derive(Default)]
struct Channels {
    claimed: ById,
    others: ById,
}

/// Lists a channel as claimed by this runtime, until it is dropped.
pub(crate) struct ListedAsClaimed(Arc<Hub>, Arc<SessionChannel>);

impl Hub {
    pub(crate) fn find(&self, session: &SessionId) -> Option<Arc<SessionChannel>> {
        lock(&self.0).find(session)
    }

    pub(crate) fn channel(self: &Arc<Self>, session: &SessionId) -> Arc<SessionChannel> {
        let mut channels = lock(&self.0);
        channels.find(session).unwrap_or_else(|| {
            let channel = Arc::new(SessionChannel::new(session.clone(), self.clone()));
            channels.others.insert(session.clone(), Arc::downgrade(&channel));
            channel
        })
    }

    pub(crate) fn channels(&self) -> Vec<Arc<SessionChannel>> {
        let channels = lock(&self.0);
        channels
            .claimed
            .values()
            .chain(channels.others.values())
            .filter_map(Weak::upgrade)
            .collect()
    }

    pub(crate) fn unclaimed_channels(&self) -> Vec<Arc<SessionChannel>> {
        lock(&self.0).others.values().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn has_claims(&self) -> bool {
        !lock(&self.0).claimed.is_empty()
    }

    pub(crate) fn list_as_claimed(
        self: &Arc<Self>,
        channel: &Arc<SessionChannel>,
    ) -> ListedAsClaimed {
        let Channels { claimed, others } = &mut *lock(&self.0);
        claimed.extend(others.remove_entry(&channel.session));
        ListedAsClaimed(self.clone(), channel.clone())
    }

    /// Drops the entry of a channel that has gone, unless a new one has taken its place.
    pub(crate) fn forget(&self, session: &SessionId) {
        let others = &mut lock(&self.0).others;
        if others.get(session).is_some_and(|entry| entry.strong_count() == 0) {
            others.remove(session);
        }
    }
}

impl Channels {
    fn find(&self, session: &SessionId) -> Option<Arc<SessionChannel>> {
        self.claimed.get(session).or_else(|| self.others.get(session))?.upgrade()
    }
}

impl Drop for ListedAsClaimed {
    fn drop(&mut self) {
        let Self(hub, channel) = self;
        let Channels { claimed, others } = &mut *lock(&hub.0);
        others.extend(claimed.remove_entry(&channel.session));
    }
}
