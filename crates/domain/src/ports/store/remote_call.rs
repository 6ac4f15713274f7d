use std::time::Duration;

use abide_schema::{SessionId, Timestamp};

use super::Tenants;
use crate::WorkerClaim;

/// A call that is offered to workers, or that one of them has claimed.
///
/// These rows hold leases, which the log does not. So like a session's claim they are no projection,
/// and stay through a rebuild.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteCall {
    /// The session that made it.
    pub session: SessionId,
    /// Its idempotency key.
    pub key: String,
    /// The session's pool.
    pub pool: String,
    /// Where it is offered.
    pub queue: String,
    /// Its tool. The name has no spaces.
    pub tool: String,
    /// When it was offered.
    pub offered_at: Timestamp,
    /// Present once a worker has it.
    pub lease: Option<WorkerLease>,
}

/// A worker's claim, and when its lease began.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkerLease {
    /// What the log has of it.
    pub claim: WorkerClaim,
    /// When it was made or last renewed. A store with a clock of its own may use that instead.
    pub renewed_at: Timestamp,
}

impl WorkerLease {
    /// How long it lasts without a heartbeat.
    pub fn duration(&self) -> Duration {
        Duration::from_millis(self.claim.lease_ms)
    }
}

/// One write to a session's remote calls.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RemoteCallChange {
    /// Adds the row, or replaces the one with its key.
    Put(Box<RemoteCall>),
    /// Deletes the row with this key.
    Remove(String),
}

impl RemoteCallChange {
    /// A row that has not changed is not written, since that would undo its heartbeats.
    pub(crate) fn between(before: Vec<RemoteCall>, after: Vec<RemoteCall>) -> Vec<Self> {
        let gone = before.iter().filter(|old| after.iter().all(|new| new.key != old.key));
        let mut changes = Vec::from_iter(gone.map(|old| Self::Remove(old.key.clone())));
        let changed = after.into_iter().filter(|new| !before.contains(new));
        changes.extend(changed.map(|new| Self::Put(Box::new(new))));
        changes
    }

    /// Whether it gives workers something to claim.
    pub fn is_offer(&self) -> bool {
        matches!(self, Self::Put(call) if call.lease.is_none())
    }
}

/// Which remote calls to read. They come by the time of their offer, and then by key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RemoteCallQuery {
    /// Only those of this pool.
    pub pool: String,
    /// Only those of their sessions.
    pub tenants: Tenants,
    /// Only those that match this.
    pub filter: RemoteCallFilter,
    /// Only those that come after this time and key.
    pub after: Option<(Timestamp, String)>,
    /// The most to return.
    pub limit: usize,
}

/// What a [`RemoteCallQuery`] looks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RemoteCallFilter {
    /// Those that have no claim.
    Offered {
        /// Only those on this queue.
        queue: String,
        /// Only those of these tools, if any are named.
        tools: Option<Vec<String>>,
    },
    /// Those that the request with this id has claimed.
    Request(String),
    /// Those that the worker of this name has claimed.
    Worker(String),
    /// Those whose lease has ended by this time. A store with a clock of its own may use that instead.
    Expired(Timestamp),
    /// Those of this session.
    Session(SessionId),
}
