use abide_schema::{MessageKind, Seq, SessionId, Status, Timestamp};

/// Which sessions to list. Every filter that is set must hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SessionQuery {
    /// Only those of this status.
    pub status: Option<Status>,
    /// Only those whose last event is older than this.
    pub updated_before: Option<Timestamp>,
    /// Only those that come after this one in the list. If it does not exist, there are none.
    pub after: Option<SessionId>,
    /// The most to return.
    pub limit: usize,
}

impl Default for SessionQuery {
    fn default() -> Self {
        Self { status: None, updated_before: None, after: None, limit: 100 }
    }
}

/// Which messages to read.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// Since when.
    pub at: Timestamp,
    /// Which.
    pub session: SessionId,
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
}
