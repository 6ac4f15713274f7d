//! Finds the work that no call in this process announced: after a crash, at a timer, or from
//! another process.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
    time::Duration,
};

use abide_domain::ports::{Capability, Hint, Lease, SessionQuery, StoreError, Tenants};
use abide_schema::{SessionId, Status, Timestamp};
use futures_util::{StreamExt, stream};

use super::{
    backlog::{self, BACKLOG, is_wanted},
    channel::SessionChannel,
};
use crate::{Scope, feed, shared::Shared};

const PAGE: usize = 512;
/// Time to take a session's claim. It is short, because the others wait that long if this fails.
const RESERVATION: Duration = Duration::from_secs(1);

/// Polls until the runtime shuts down. Hints only make it look sooner.
pub(crate) async fn run(shared: Arc<Shared>) {
    let mut hints = shared.store.inner.hints().chain(stream::pending()).ready_chunks(PAGE);
    let mut tick = shared.sleep(shared.options.poll_interval);
    let mut result = scan(&shared).await.map(drop);
    loop {
        match result {
            Ok(()) => {}
            Err(StoreError::Unavailable(cause)) => {
                shared.store.health.warn(&cause, shared.clock.now())
            }
            Err(error) => tracing::warn!(%error, "cannot look for work"),
        }
        result = tokio::select! {
            biased;
            () = shared.draining.cancelled() => return,
            () = &mut tick => {
                tick = shared.sleep(shared.options.poll_interval);
                scan(&shared).await.map(drop)
            }
            () = shared.slots.wanted_by_backlog.notified() => continue_backlog(&shared).await,
            hints = hints.next() => handle_hints(&shared, hints.unwrap_or_default()).await,
        };
    }
}

/// Wakes the sessions whose retry waits a clock that was set back has stretched. It looks when the
/// runtime starts, and whenever it sees the clock go back.
pub(crate) async fn watch_clock(shared: Arc<Shared>) {
    /// A clock that is set back by less than this can go unnoticed.
    const INTERVAL: Duration = Duration::from_secs(5);
    let mut checked_at = None;
    while shared.options.scope != Scope::Nothing && !shared.draining.is_cancelled() {
        let now = shared.clock.now();
        if checked_at.map_or(shared.options.scope == Scope::All, |last| now < last) {
            match wake_stretched_waits(&shared, now).await {
                Ok(()) => checked_at = Some(now),
                Err(error) => tracing::debug!(%error, "cannot check the sessions' timers yet"),
            }
        } else {
            checked_at = Some(now);
        }
        shared.draining.run_until_cancelled(shared.sleep(INTERVAL)).await;
    }
}

async fn wake_stretched_waits(shared: &Arc<Shared>, now: Timestamp) -> Result<(), StoreError> {
    let mut query = SessionQuery::default().status(Status::Waiting).limit(PAGE);
    query.tenants = Tenants::All;
    loop {
        let page = shared.store.inner.sessions(&query).await?;
        for row in page.iter().filter(|row| row.has_timer_from_the_future(now)) {
            let profile = &row.details.profile;
            if shared.serves(&profile.pool) && is_wanted(shared, &profile.key(), now) {
                shared.hub.channel(&profile.key()).wake(shared);
            }
        }
        match page.last().filter(|_| page.len() == PAGE) {
            Some(last) => query.after = Some(last.details.profile.key()),
            None => return Ok(()),
        }
    }
}

async fn handle_hints(shared: &Arc<Shared>, hints: Vec<Hint>) -> Result<(), StoreError> {
    for hint in &hints {
        if let Hint::Appended { session, head } = hint
            && let Some(channel) = shared.hub.find(session)
        {
            channel.observe(head + 1);
        }
    }
    if hints.iter().any(|hint| matches!(hint, Hint::Offered | Hint::Anything)) {
        shared.offered.notify_waiters();
    }
    if hints.contains(&Hint::Anything) {
        scan(shared).await.map(drop)
    } else if hints.contains(&Hint::Due) {
        wake_due(shared).await.map(drop)
    } else {
        Ok(())
    }
}

/// Returns how many sessions it woke.
pub(crate) async fn scan(shared: &Arc<Shared>) -> Result<usize, StoreError> {
    let woken = wake_due(shared).await;
    read_heads(shared).await?;
    feed::look_for_notices(shared).await?;
    woken
}

/// Tells each channel how long its log is, in case another process has appended to it.
async fn read_heads(shared: &Shared) -> Result<(), StoreError> {
    let (store, hub) = (&shared.store.inner, &shared.hub);
    let has_foreign_heads = store.supports(Capability::ForeignHeads);
    let polled = if has_foreign_heads { hub.unclaimed_channels() } else { hub.channels() };
    for channels in polled.chunks(PAGE) {
        let sessions: Vec<_> = channels.iter().map(|channel| channel.session.clone()).collect();
        let heads: BTreeMap<_, _> = store.heads(&sessions).await?.into_iter().collect();
        for channel in channels {
            channel.observe(heads.get(&channel.session).map_or(0, |head| head + 1));
        }
    }
    if has_foreign_heads && hub.has_claims() {
        for (session, head) in store.foreign_heads(&shared.owner).await? {
            if let Some(channel) = hub.find(&session) {
                channel.observe(head + 1);
            }
        }
    }
    Ok(())
}

/// Wakes no more sessions than can run, oldest first, which leaves the rest to other runtimes.
async fn wake_due(shared: &Arc<Shared>) -> Result<usize, StoreError> {
    if shared.options.scope == Scope::Nothing {
        return Ok(0);
    }
    let _followed = descendants_of_followed(shared).await;
    let due = backlog::read(shared).await;
    shared.store.health.record_scan(due.is_ok(), shared.clock.now());
    let (without_slot, backlog): (Vec<_>, Vec<_>) =
        due.iter().flatten().cloned().partition(|queued| queued.since < Timestamp::EPOCH);
    // After an error too, or the drivers would wait for a backlog that nobody can read.
    shared.slots.set_backlog(backlog);
    due?;
    let without_slot = without_slot.into_iter().map(|queued| (queued.session, ()));
    let without_slot = reserve(shared, without_slot.collect()).await?;
    without_slot.iter().for_each(|(session, ())| shared.hub.channel(session).wake(shared));
    Ok(without_slot.len() + wake_backlog(shared).await?)
}

/// A runtime that runs only what it is asked to also runs those sessions' descendants. They count
/// as asked for while their channels are held.
async fn descendants_of_followed(shared: &Shared) -> Vec<Arc<SessionChannel>> {
    let mut held = BTreeMap::new();
    if shared.options.scope == Scope::Requested {
        let mut open = Vec::from_iter(shared.hub.channels().iter().map(|it| it.session.clone()));
        while let Some(id) = open.pop() {
            if let Entry::Vacant(entry) = held.entry(id.clone()) {
                entry.insert(shared.hub.channel(&id));
                match shared.store.inner.session(&id).await {
                    Ok(row) => open.extend(row.iter().flat_map(|row| row.child_keys())),
                    // A damaged row must not keep the other sessions from running.
                    Err(error) => {
                        tracing::debug!(session = %id, %error, "cannot look for children")
                    }
                }
            }
        }
    }
    held.into_values().collect()
}

/// A slot has become free for the backlog.
async fn continue_backlog(shared: &Arc<Shared>) -> Result<(), StoreError> {
    let before = shared.slots.backlog_length();
    wake_backlog(shared).await?;
    // A long backlog may go on in the store, and is read again well before new prompts could
    // overtake its rest. A short one waits for the next poll, so that this cannot spin.
    if before > BACKLOG / 2 && shared.slots.backlog_length() <= BACKLOG / 2 {
        wake_due(shared).await?;
    }
    Ok(())
}

/// Gives the free slots to the backlog. Returns how many sessions it woke.
async fn wake_backlog(shared: &Arc<Shared>) -> Result<usize, StoreError> {
    let chosen = reserve(shared, shared.slots.take_backlog()).await?;
    let wake = |(session, slot)| shared.hub.channel(&session).wake_with_slot(shared, slot);
    Ok(chosen.into_iter().map(wake).filter(|woken| *woken).count())
}

/// Those of `due` that no other runtime is about to take.
async fn reserve<T>(
    shared: &Shared,
    due: Vec<(SessionId, T)>,
) -> Result<Vec<(SessionId, T)>, StoreError> {
    // A runtime that has failed to run a session does not keep it from those that can.
    let (retries, mut chosen): (Vec<_>, Vec<_>) =
        due.into_iter().partition(|(session, _)| shared.backoff.has_failed(session));
    if !chosen.is_empty() {
        let sessions = Vec::from_iter(chosen.iter().map(|(session, _)| session.clone()));
        let lease = Lease { now: shared.clock.now(), duration: RESERVATION };
        let mut reserved = shared.store.inner.reserve(sessions, chosen.len(), lease).await?;
        reserved.sort_unstable();
        chosen.retain(|(session, _)| reserved.binary_search(session).is_ok());
    }
    chosen.extend(retries);
    Ok(chosen)
}
