//! Finds the work that no call in this process announced: after a crash, at a timer, or from
//! another process.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use abide_domain::ports::{Due, DueQuery, Hint, Lease, StoreError};
use abide_schema::SessionId;
use futures_util::{StreamExt, stream};

use crate::{
    Scope,
    shared::{Shared, lock},
};

const PAGE: usize = 512;
/// Time to take a session's claim. It is short, because the others wait that long if this fails.
const RESERVATION: Duration = Duration::from_secs(1);

/// Polls until the runtime shuts down. Hints only make it look sooner.
pub(crate) async fn run(shared: Arc<Shared>) {
    let mut hints = shared.store.inner.hints().chain(stream::pending()).ready_chunks(PAGE);
    let mut tick = shared.sleep(shared.options.poll_interval);
    let mut received = vec![Hint::Anything];
    loop {
        if let Err(error) = handle_hints(&shared, received).await {
            tracing::warn!(%error, "cannot look for work");
        }
        received = tokio::select! {
            biased;
            () = shared.draining.cancelled() => return,
            () = &mut tick => {
                tick = shared.sleep(shared.options.poll_interval);
                vec![Hint::Anything]
            }
            hints = hints.next() => hints.unwrap_or_default(),
        };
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
    for channels in shared.hub.channels().chunks(PAGE) {
        let sessions: Vec<_> = channels.iter().map(|channel| channel.session.clone()).collect();
        let heads: BTreeMap<_, _> =
            shared.store.inner.heads(&sessions).await?.into_iter().collect();
        for channel in channels {
            channel.observe(heads.get(&channel.session).map_or(0, |head| head + 1));
        }
    }
    woken
}

/// Wakes no more sessions than can run, which leaves the rest to other runtimes. It goes on from
/// where it last ran out of room, so that under a backlog every session gets its turn.
async fn wake_due(shared: &Arc<Shared>) -> Result<usize, StoreError> {
    let room = shared.runs.available_permits();
    if shared.options.scope == Scope::Nothing || room == 0 {
        return Ok(0);
    }
    let last_served = lock(&shared.last_served).take();
    let wraps = last_served.is_some();
    let mut woken = wake_after(shared, last_served, room).await?;
    if wraps && woken < room {
        woken += wake_after(shared, None, room - woken).await?;
    }
    Ok(woken)
}

async fn wake_after(
    shared: &Arc<Shared>,
    after: Option<Due>,
    room: usize,
) -> Result<usize, StoreError> {
    let pool = shared.policy.pool.clone();
    let now = shared.clock.now();
    let mut query = DueQuery { pool, now, after, limit: PAGE };
    let mut woken = 0;
    loop {
        let mut page = shared.store.inner.due(&query).await?;
        let chosen = choose(shared, &page, room - woken).await?;
        chosen.iter().for_each(|session| shared.hub.channel(session).wake(shared));
        woken += chosen.len();
        if woken == room {
            *lock(&shared.last_served) =
                page.into_iter().rfind(|due| chosen.contains(&due.session));
            return Ok(woken);
        }
        if page.len() < PAGE {
            return Ok(woken);
        }
        query.after = page.pop();
    }
}

/// Up to `room` sessions of `page` that this runtime is to run.
async fn choose(shared: &Shared, page: &[Due], room: usize) -> Result<Vec<SessionId>, StoreError> {
    let scope = shared.options.scope;
    let now = shared.clock.now();
    let wanted = page.iter().map(|due| due.session.clone()).filter(|session| {
        let free = shared.hub.find(session).map_or(scope == Scope::All, |it| !it.is_awake());
        free && !shared.backoff.holds_back(session, now)
    });
    // A runtime that has failed to run a session does not keep it from those that can.
    let (retries, mut chosen): (Vec<_>, Vec<_>) =
        wanted.partition(|session| shared.backoff.has_failed(session));
    if !chosen.is_empty() {
        let lease = Lease { now, duration: RESERVATION };
        chosen = shared.store.inner.reserve(chosen, room, lease).await?;
    }
    Ok(chosen.into_iter().chain(retries).take(room).collect())
}
