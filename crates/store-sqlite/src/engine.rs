//! The threads that own the connections, and the queues that lead to them.

use std::{
    io, iter,
    path::PathBuf,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use abide_domain::ports::{Hint, OwnerId, Presence, StoreError};
use abide_store_sql::{Backend, Call, Row, Write, Written};
use async_channel::{Receiver, Sender};
use futures_channel::oneshot;
use futures_util::{
    FutureExt, StreamExt,
    future::Shared,
    stream::{self, BoxStream},
};
use rusqlite::Connection;

use crate::{
    OpenErrorKind, SqliteOptions, connection,
    error::{closed, store_error},
    files::Files,
    open,
    owners::Owners,
    writer::Writer,
};

type Result<T> = std::result::Result<T, StoreError>;

/// The length of each queue, and the most writes in one transaction.
const QUEUE: usize = 1024;
/// More than one, so that a long read or a backup does not hold up the others.
const READERS: usize = 2;
/// How often a listener for hints looks for other processes' commits.
const HINT_INTERVAL: Duration = Duration::from_millis(25);

enum Operation {
    Write(Write, oneshot::Sender<Result<Written>>),
    Task(Box<dyn FnOnce(&Connection) + Send>),
}

/// Leads to a connection. An operation that was queued runs even if its caller has gone.
#[derive(Clone)]
pub(crate) struct Queue(Sender<Operation>);

impl Queue {
    /// Runs `task` outside any transaction.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(|reply| Operation::Task(Box::new(|connection| answer(reply, task(connection)))))
            .await
    }

    async fn ask<T>(
        &self,
        operation: impl FnOnce(oneshot::Sender<Result<T>>) -> Operation,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(operation(reply)).await.map_err(|_| closed())?;
        answer.await.map_err(|_| StoreError::Unavailable("its thread has stopped".into()))?
    }
}

fn answer<T>(reply: oneshot::Sender<T>, result: T) {
    // An error means only that the caller has stopped waiting.
    drop(reply.send(result));
}

pub(crate) struct Engine {
    pub(crate) writer: Queue,
    pub(crate) readers: Queue,
    owners: Arc<Owners>,
    /// Absent for a database in memory.
    files: Option<Arc<Files>>,
    /// The writing connection's `data_version` when it opened.
    first_version: i64,
    /// The writer, which ends last.
    thread: Option<JoinHandle<()>>,
    ended: Shared<oneshot::Receiver<Result<()>>>,
}

impl Engine {
    /// Opens the file at `path`, or a database in memory. This blocks.
    pub(crate) fn start(
        options: &SqliteOptions,
        path: Option<PathBuf>,
    ) -> std::result::Result<Self, OpenErrorKind> {
        let (writer, writes) = async_channel::bounded(QUEUE);
        let mut reader_threads = Vec::new();
        let mut files = None;
        let (connection, owners, readers) = match path {
            None => (open::in_memory(options)?, Owners::Local(<_>::default()), writer.clone()),
            Some(path) => {
                let (connection, path) = open::writer(&path, options)?;
                data_version(&connection)?;
                files = Some(Arc::new(Files::at(&path)?));
                let (readers, reads) = async_channel::bounded(QUEUE);
                for _ in 0..READERS {
                    let connection = open::reader(&path, options)?;
                    let reads = reads.clone();
                    reader_threads.push(spawn("reader", move || read(&connection, &reads))?);
                }
                (connection, Owners::Files(open::beside(&path, "-owners")), readers)
            }
        };
        let first_version = data_version(&connection)?;
        let owners = Arc::new(owners);
        let (end, ended) = oneshot::channel();
        let thread = spawn("writer", {
            let owners = Arc::clone(&owners);
            let files = files.clone();
            move || {
                write(Writer::new(&connection, &owners, files.as_deref()), &writes);
                // Only the last connection to close removes the write-ahead log.
                reader_threads.into_iter().for_each(join);
                let in_place = files.map_or(Ok(()), |files| files.check(&connection));
                let result = in_place.and_then(|()| finish(connection, &owners));
                if let Err(error) = &result {
                    tracing::warn!(%error, "the database did not close cleanly");
                }
                answer(end, result);
            }
        })?;
        let writer = Queue(writer);
        let readers = Queue(readers);
        let thread = Some(thread);
        Ok(Self { writer, readers, owners, files, first_version, thread, ended: ended.shared() })
    }

    pub(crate) async fn close(&self) -> Result<()> {
        self.close_queues();
        self.ended.clone().await.map_err(|_| closed())?
    }

    fn close_queues(&self) {
        self.readers.0.close();
        self.writer.0.close();
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.close_queues();
        // A commit hook can hold the last handle, and then this runs on the writer itself.
        let other = self.thread.take().filter(|it| it.thread().id() != thread::current().id());
        other.into_iter().for_each(join);
    }
}

impl Backend for Engine {
    async fn read(&self, calls: Vec<Call<'static>>) -> Result<Vec<Vec<Row>>> {
        self.files.as_deref().map_or(Ok(()), Files::check_not_lost)?;
        self.readers.run(move |connection| connection::snapshot(connection, &calls)).await
    }

    async fn write(&self, write: Write) -> Result<Written> {
        self.writer.ask(|reply| Operation::Write(write, reply)).await
    }

    async fn enlist(&self, owner: &OwnerId) -> Result<Presence> {
        let owners = Arc::clone(&self.owners);
        let owner = owner.clone();
        self.readers.run(move |it| owners.sweep(it).and_then(|()| owners.enlist(&owner))).await
    }

    async fn dead_owners(&self) -> Result<Vec<OwnerId>> {
        let owners = Arc::clone(&self.owners);
        self.readers.run(move |_| owners.dead()).await
    }

    fn hints(&self) -> BoxStream<'static, Hint> {
        let (hints, listener) = async_channel::bounded(1);
        let writer = self.writer.clone();
        let version = self.first_version;
        if let Some(files) = self.files.clone()
            && let Err(error) = spawn("hints", move || watch(&writer, &files, version, &hints))
        {
            tracing::warn!(%error, "other processes' commits will be noticed only by polling");
        }
        listener.chain(stream::pending()).boxed()
    }
}

fn read(connection: &Connection, operations: &Receiver<Operation>) {
    while let Ok(Operation::Task(task)) = operations.recv_blocking() {
        task(connection);
    }
}

/// Commits whatever is waiting, and never waits for more.
fn write(mut writer: Writer, operations: &Receiver<Operation>) {
    while let Ok(first) = operations.recv_blocking() {
        let mut writes = Vec::new();
        let mut replies = Vec::new();
        for operation in
            iter::once(first).chain(iter::from_fn(|| operations.try_recv().ok())).take(QUEUE)
        {
            match operation {
                Operation::Task(task) => task(writer.connection),
                Operation::Write(write, reply) => {
                    writes.push(write);
                    replies.push(reply);
                }
            }
        }
        if !writes.is_empty() {
            iter::zip(replies, writer.commit(&writes)).for_each(|(to, result)| answer(to, result));
        }
    }
}

/// Asks the writing connection, whose `data_version` moves only with the commits of others. It checks
/// the files too, so that an idle store lets go of them before anyone opens their replacement.
fn watch(writer: &Queue, files: &Arc<Files>, mut seen: i64, hints: &Sender<Hint>) {
    while !hints.is_closed() && !writer.0.is_closed() && files.check_not_lost().is_ok() {
        thread::sleep(HINT_INTERVAL);
        let files = Arc::clone(files);
        let look = move |it: &Connection| {
            files.check(it).and_then(|()| data_version(it).map_err(store_error))
        };
        match futures_executor::block_on(writer.run(look)) {
            Ok(version) if version != seen => {
                seen = version;
                // A hint that is still waiting says the same.
                drop(hints.try_send(Hint::Anything));
            }
            Ok(_) => {}
            Err(error) => tracing::debug!(%error, "cannot look for other processes' commits"),
        }
    }
}

fn finish(connection: Connection, owners: &Owners) -> Result<()> {
    let swept = owners.sweep(&connection);
    // Closing does this too, but only if no other process has the file open.
    connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").map_err(store_error)?;
    connection.close().map_err(|(_, error)| store_error(error))?;
    swept
}

fn data_version(connection: &Connection) -> rusqlite::Result<i64> {
    connection.prepare_cached("PRAGMA data_version")?.query_one([], |row| row.get(0))
}

pub(crate) fn spawn(role: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(format!("sqlite-{role}")).spawn(run)
}

fn join(thread: JoinHandle<()>) {
    if thread.join().is_err() {
        tracing::error!("a thread of the SQLite store panicked");
    }
}
