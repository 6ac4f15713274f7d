//! The handle that applications hold.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Instant,
};

use abide_domain::ports::{Hint, Lease, StoreError};
use abide_schema::SessionId;
use abide_store_sql::{Backend, Call, Row, Write, Written};
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use crate::{
    ConnectError, PostgresOptions,
    database::Database,
    error::stopped,
    hints,
    lane::{self, QueuedWrite},
    reserve,
};

/// How many hints wait for a slow listener.
const HINTS: usize = 1024;

/// An [`EventStore`](abide_domain::ports::EventStore) in a schema of a PostgreSQL database.
///
/// Clones share the connections. A lost connection is
/// [`Unavailable`](StoreError::Unavailable), and the next call makes a new one.
#[derive(Clone)]
pub struct PostgresStore {
    backend: Arc<Node>,
}

abide_store_sql::impl_event_store!(PostgresStore);

impl PostgresStore {
    /// Connects to a `postgres://` URL, creating and migrating the schema as needed.
    pub async fn connect(url: &str) -> Result<Self, ConnectError> {
        Self::options().connect(url).await
    }

    /// The default options, to change before connecting.
    pub fn options() -> PostgresOptions {
        PostgresOptions::default()
    }

    pub(crate) async fn start(options: PostgresOptions, url: &str) -> Result<Self, ConnectError> {
        let database = Arc::new(Database::connect(&options, url).await?);
        let lanes = 0..database.writers.status().max_size;
        let lanes = lanes.map(|_| lane::start(Arc::clone(&database))).collect();
        let node = Node { database, lanes, hasher: RandomState::new(), runtime: Handle::current() };
        Ok(Self { backend: Arc::new(node) })
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

/// All work runs in tasks, so that a dropped future cannot leave a connection in a transaction.
struct Node {
    database: Arc<Database>,
    lanes: Vec<mpsc::Sender<QueuedWrite>>,
    hasher: RandomState,
    runtime: Handle,
}

impl Backend for Node {
    async fn read(&self, calls: Vec<Call<'static>>) -> Result<Vec<Vec<Row>>, StoreError> {
        let database = Arc::clone(&self.database);
        self.runtime
            .spawn(async move { database.read(calls).await })
            .await
            .map_err(|_| stopped())?
    }

    async fn write(&self, write: Write) -> Result<Written, StoreError> {
        let lane = &self.lanes[self.hasher.hash_one(write.session()) as usize % self.lanes.len()];
        let (reply, answer) = oneshot::channel();
        lane.send(QueuedWrite { write, since: Instant::now(), reply })
            .await
            .map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    async fn reserve(
        &self,
        sessions: Vec<SessionId>,
        limit: usize,
        lease: Lease,
    ) -> Result<Vec<SessionId>, StoreError> {
        let database = Arc::clone(&self.database);
        let reserve = async move { reserve::run(&database, &sessions, limit, lease).await };
        self.runtime.spawn(reserve).await.map_err(|_| stopped())?
    }

    fn hints(&self) -> BoxStream<'static, Hint> {
        let (hints, mut listener) = mpsc::channel(HINTS);
        self.runtime.spawn(hints::listen(Arc::clone(&self.database), hints));
        stream::poll_fn(move |context| listener.poll_recv(context)).chain(stream::pending()).boxed()
    }
}
