//! Group commit. A session's writes all take one lane, and commit in the order that they came.

use std::{
    collections::VecDeque,
    iter,
    sync::Arc,
    time::{Duration, Instant},
};

use abide_domain::ports::StoreError;
use abide_store_sql::{Write, Written};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use crate::{
    database::Database,
    transaction::{self, Attempt},
};

/// The most new writes in one transaction. Each takes a place in the server's lock table.
const BATCH: usize = 128;
/// The length of the queue, and the most writes that wait for a locked session.
const QUEUE: usize = 512;
/// How soon a locked session is tried again, if nothing else is to be written.
const RETRY: Duration = Duration::from_millis(5);

pub(crate) struct QueuedWrite {
    pub(crate) write: Write,
    pub(crate) since: Instant,
    pub(crate) reply: oneshot::Sender<Result<Written, StoreError>>,
}

impl QueuedWrite {
    fn answer(self, result: Result<Written, StoreError>) {
        // An error means only that the caller has stopped waiting.
        drop(self.reply.send(result));
    }
}

/// Starts a lane, which ends when its queue is dropped and empty.
pub(crate) fn start(database: Arc<Database>) -> mpsc::Sender<QueuedWrite> {
    let (queue, mut writes) = mpsc::channel(QUEUE);
    tokio::spawn(async move {
        let mut waiting = Vec::new();
        loop {
            let room = BATCH.min(QUEUE - waiting.len());
            if waiting.is_empty() {
                if writes.recv_many(&mut waiting, room).await == 0 {
                    return;
                }
            } else if timeout(RETRY, writes.recv_many(&mut waiting, room)).await == Ok(0) {
                tokio::time::sleep(RETRY).await;
            }
            waiting = commit_all(&database, waiting).await;
        }
    });
    queue
}

/// Answers the writes, but for those whose sessions are locked, which it returns.
async fn commit_all(database: &Database, writes: Vec<QueuedWrite>) -> Vec<QueuedWrite> {
    let mut groups = groups(writes);
    let mut blocked = Vec::<QueuedWrite>::new();
    while let Some(group) = groups.pop_front() {
        let is_behind = |queued: &QueuedWrite| {
            blocked.iter().any(|it| it.write.session() == queued.write.session())
        };
        let (behind, group): (Vec<_>, Vec<_>) = group.into_iter().partition(is_behind);
        blocked.extend(behind);
        match commit(database, &group).await {
            Ok(attempts) => {
                for (queued, attempt) in iter::zip(group, attempts) {
                    match attempt {
                        Some(result) => queued.answer(result),
                        None => blocked.push(queued),
                    }
                }
            }
            // The server rolled back. Alone, each write fails only for a fault of its own.
            Err(StoreError::Refused(_) | StoreError::Damaged(_)) if group.len() > 1 => {
                group.into_iter().rev().for_each(|queued| groups.push_front(vec![queued]));
            }
            Err(error) => group.into_iter().for_each(|queued| queued.answer(Err(error.clone()))),
        }
    }
    for queued in blocked.extract_if(.., |queued| queued.since.elapsed() >= database.timeout) {
        queued.answer(Err(StoreError::Unavailable("another node keeps the session locked".into())));
    }
    blocked
}

/// Splits the writes, in order, so that each hook has a transaction to itself.
fn groups(writes: Vec<QueuedWrite>) -> VecDeque<Vec<QueuedWrite>> {
    let mut groups = VecDeque::<Vec<QueuedWrite>>::new();
    let plain = |queued: &QueuedWrite| queued.write.hook().is_none();
    for queued in writes {
        match groups.back_mut() {
            Some(group) if plain(&queued) && plain(&group[0]) => group.push(queued),
            _ => groups.push_back(vec![queued]),
        }
    }
    groups
}

async fn commit(database: &Database, group: &[QueuedWrite]) -> Result<Vec<Attempt>, StoreError> {
    if group.is_empty() {
        return Ok(Vec::new());
    }
    let writes: Vec<&Write> = group.iter().map(|queued| &queued.write).collect();
    let client = database.connection(&database.writers).await?;
    let result = database.in_time(transaction::commit(database, &client, &writes)).await;
    database.settle(client, result).await
}
