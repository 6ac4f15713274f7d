use abide_schema::{MessageKind, Seq, SessionId, Status, Tenant, Timestamp};

/// Whose rows a query reads. The default is the default tenant's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tenants {
    /// Everyone's.
    All,
    /// This tenant's, or with `None` the default tenant's.
    Only(Option<Tenant>),
}

impl Default for Tenants {
    fn default() -> Self {
        Self::Only(None)
    }
}

impl Tenants {
    /// Whether `tenant` is among them.
    pub fn contains(&self, tenant: Option<&Tenant>) -> bool {
        match self {
            Self::All => true,
            Self::Only(only) => only.as_ref() == tenant,
        }
    }
}

/// How many sessions have one status and reason.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionCount {
    /// The status.
    pub status: Status,
    /// The `type` of the reason.
    pub reason: Option<String>,
    /// How many.
    pub count: u64,
}

impl SessionCount {
    /// `count` sessions have this status and reason.
    pub fn new(status: Status, reason: Option<String>, count: u64) -> Self {
        Self { status, reason, count }
    }
}

/// Which messages to read. The default is the first 100.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct MessageQuery {
    /// Only those of this kind.
    pub kind: Option<MessageKind>,
    /// Only those that come after this position, in the direction of reading.
    pub after: Option<Seq>,
    /// Read from the end towards the start.
    pub newest_first: bool,
    /// The most to return.
    pub limit: usize,
}

impl Default for MessageQuery {
    fn default() -> Self {
        Self { kind: None, after: None, newest_first: false, limit: 100 }
    }
}

impl MessageQuery {
    /// Sets [`kind`](field@Self::kind).
    #[must_use]
    pub fn kind(self, kind: impl Into<Option<MessageKind>>) -> Self {
        Self { kind: kind.into(), ..self }
    }

    /// Sets [`after`](field@Self::after).
    #[must_use]
    pub fn after(self, after: impl Into<Option<Seq>>) -> Self {
        Self { after: after.into(), ..self }
    }

    /// Sets [`newest_first`](field@Self::newest_first).
    #[must_use]
    pub fn newest_first(self, newest_first: bool) -> Self {
        Self { newest_first, ..self }
    }

    /// Sets [`limit`](field@Self::limit).
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

/// Which work a scanner looks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DueQuery {
    /// Only sessions of this pool.
    pub pool: String,
    /// Only those that are due at this time.
    pub now: Timestamp,
    /// Only those that come after this one.
    pub after: Option<Due>,
    /// The most to return.
    pub limit: usize,
}

/// A session with work to do.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Due {
    /// The time of its timer. Work that is due at once has a time before 1970 instead, so that no
    /// clock can hold it back, and such times are in the order in which the work was accepted.
    pub at: Timestamp,
    /// Which.
    pub session: SessionId,
}

/// How far before its acceptance the due time of work that is due at once lies.
const AT_ONCE_OFFSET: i64 = 1 << 52;

#[doc(hidden)]
impl Due {
    /// The due time of work that runs none of the application's code, and so needs no run slot. It
    /// comes before any other.
    pub const WITHOUT_SLOT: Timestamp = Timestamp(-AT_ONCE_OFFSET - 1);

    /// The due time of work that was accepted at `accepted` and is due at once.
    pub fn at_once(accepted: Timestamp) -> Timestamp {
        Timestamp(accepted.0.clamp(0, AT_ONCE_OFFSET - 1) - AT_ONCE_OFFSET)
    }

    /// Since when work with this due time has waited. A backlog is served in this order. It is
    /// before 1970 only for [`WITHOUT_SLOT`](Self::WITHOUT_SLOT).
    pub fn waiting_since(due_at: Timestamp) -> Timestamp {
        if due_at < Timestamp::EPOCH { Timestamp(due_at.0 + AT_ONCE_OFFSET) } else { due_at }
    }
}

/// A reason to look at the store before the next poll.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hint {
    /// This session's log has grown.
    Appended {
        /// The session.
        session: SessionId,
        /// Its last event.
        head: Seq,
    },
    /// Some session may have become due.
    Due,
    /// Anything may have changed.
    Anything,
    /// Some call may have been offered to workers.
    Offered,
}
