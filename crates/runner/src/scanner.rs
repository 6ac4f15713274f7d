//! Finds the work that no call in this process announced: after a crash, at a timer, or from
//! another process.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use abide_domain::ports::{DueQuery, Hint, Lease, StoreError};
use futures_util::{StreamExt, stream};

use crate::{Scope, shared::Shared};

const PAGE: usize = 512;
/// Time to take a session's claim. It is short, for a runtime that fails to holds the others off.
const RESERVATION: Duration = Duration::from_secs(1);

/// Polls until the runtime shuts down. Hints only make it look sooner.
pub(crate) async fn patrol(shared: Arc<Shared>) {
    let mut hints = shared.store.once.hints().chain(stream::pending()).ready_chunks(PAGE);
    let mut tick = shared.sleep(shared.options.poll_interval);
    let mut heard = vec![Hint::Anything];
    loop {
        if let Err(error) = heed(&shared, heard).await {
            tracing::warn!(%error, "cannot look for work");
        }
        heard = tokio::select! {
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

async fn heed(shared: &Arc<Shared>, hints: Vec<Hint>) -> Result<(), StoreError> {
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
    let woken = wake_due(shared).await?;
    for channels in shared.hub.channels().chunks(PAGE) {
        let sessions: Vec<_> = channels.iter().map(|channel| channel.session.clone()).collect();
        let heads: BTreeMap<_, _> = shared.store.once.heads(&sessions).await?.into_iter().collect();
        for channel in channels {
            channel.observe(heads.get(&channel.session).map_or(0, |head| head + 1));
        }
    }
    Ok(woken)
}

/// Wakes no more sessions than can run, which leaves the rest to other runtimes.
async fn wake_due(shared: &Arc<Shared>) -> Result<usize, StoreError> {
    let (scope, now) = (shared.options.scope, shared.clock.now());
    let room = if scope == Scope::Nothing { 0 } else { shared.runs.available_permits() };
    let mut query = DueQuery { pool: shared.policy.pool.clone(), now, after: None, limit: PAGE };
    let mut woken = 0;
    while woken < room {
        let mut page = shared.store.once.due(&query).await?;
        let wanted = page.iter().filter(|due| {
            let free =
                shared.hub.find(&due.session).map_or(scope == Scope::All, |it| !it.is_awake());
            free && !shared.setbacks.holds_back(&due.session, now)
        });
        let wanted = Vec::from_iter(wanted.map(|due| due.session.clone()));
        if !wanted.is_empty() {
            let lease = Lease { now, duration: RESERVATION };
            for session in shared.store.once.reserve(wanted, room - woken, lease).await? {
                shared.hub.channel(&session).wake(shared);
                woken += 1;
            }
        }
        if page.len() < PAGE {
            break;
        }
        query.after = page.pop();
    }
    Ok(woken)
}
