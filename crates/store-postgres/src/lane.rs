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

pub(crate) struct Job {
    pub(crate) write: Write,
    pub(crate) since: Instant,
    pub(crate) reply: oneshot::Sender<Result<Written, StoreError>>,
}

impl Job {
    fn answer(self, result: Result<Written, StoreError>) {
        // An error means only that the caller has stopped waiting.
        drop(self.reply.send(result));
    }
}

/// Starts a lane, which ends when its queue is dropped and empty.
pub(crate) fn start(database: Arc<Database>) -> mpsc::Sender<Job> {
    let (queue, mut jobs) = mpsc::channel(QUEUE);
    tokio::spawn(async move {
        let mut waiting = Vec::new();
        loop {
            let room = BATCH.min(QUEUE - waiting.len());
            if waiting.is_empty() {
                if jobs.recv_many(&mut waiting, room).await == 0 {
                    return;
                }
            } else if timeout(RETRY, jobs.recv_many(&mut waiting, room)).await == Ok(0) {
                tokio::time::sleep(RETRY).await;
            }
            waiting = commit_all(&database, waiting).await;
        }
    });
    queue
}

/// Answers the jobs, but for those whose sessions are locked, which it returns.
async fn commit_all(database: &Database, jobs: Vec<Job>) -> Vec<Job> {
    let mut groups = groups(jobs);
    let mut blocked = Vec::<Job>::new();
    while let Some(group) = groups.pop_front() {
        let is_behind =
            |job: &Job| blocked.iter().any(|it| it.write.session() == job.write.session());
        let (behind, group): (Vec<_>, Vec<_>) = group.into_iter().partition(is_behind);
        blocked.extend(behind);
        match commit(database, &group).await {
            Ok(attempts) => {
                for (job, attempt) in iter::zip(group, attempts) {
                    match attempt {
                        Some(result) => job.answer(result),
                        None => blocked.push(job),
                    }
                }
            }
            // The server rolled back. Alone, each write fails only for a fault of its own.
            Err(StoreError::Refused(_) | StoreError::Damaged(_)) if group.len() > 1 => {
                group.into_iter().rev().for_each(|job| groups.push_front(vec![job]));
            }
            Err(error) => group.into_iter().for_each(|job| job.answer(Err(error.clone()))),
        }
    }
    for job in blocked.extract_if(.., |job| job.since.elapsed() >= database.timeout) {
        job.answer(Err(StoreError::Unavailable("another node keeps the session locked".into())));
    }
    blocked
}

/// Splits the jobs, in order, so that each hook has a transaction to itself.
fn groups(jobs: Vec<Job>) -> VecDeque<Vec<Job>> {
    let mut groups = VecDeque::<Vec<Job>>::new();
    let plain = |job: &Job| job.write.hook().is_none();
    for job in jobs {
        match groups.back_mut() {
            Some(group) if plain(&job) && plain(&group[0]) => group.push(job),
            _ => groups.push_back(vec![job]),
        }
    }
    groups
}

async fn commit(database: &Database, group: &[Job]) -> Result<Vec<Attempt>, StoreError> {
    if group.is_empty() {
        return Ok(Vec::new());
    }
    let writes: Vec<&Write> = group.iter().map(|job| &job.write).collect();
    let client = database.connection(&database.writers).await?;
    let result = database.in_time(transaction::commit(database, &client, &writes)).await;
    database.settle(client, result).await
}
