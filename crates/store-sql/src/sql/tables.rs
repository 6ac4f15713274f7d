//! The tables whose rows belong to one session. Each begins with `session_id`, the integer key
//! that the table `aggregate` gives a session.

/// A table whose rows belong to one session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Table {
    Event,
    Execution,
    SessionBlob,
    Call,
    RemoteCall,
    Attribute,
    Session,
    Input,
    Message,
    Request,
    Recovery,
    Epoch,
}

pub(super) const KEY: &str = "session_id";
pub(super) const PROGRESS: [&str; 4] = ["head", "phase", "usage", "time_updated"];

impl Table {
    /// Those that are computed from the log.
    pub(crate) const PROJECTIONS: [Self; 6] =
        [Self::Session, Self::Input, Self::Message, Self::Request, Self::Recovery, Self::Epoch];

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        [
            Self::Event,
            Self::Execution,
            Self::SessionBlob,
            Self::Call,
            Self::RemoteCall,
            Self::Attribute,
        ]
        .into_iter()
        .chain(Self::PROJECTIONS)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Execution => "session_execution",
            Self::SessionBlob => "session_blob",
            Self::Call => "session_call",
            Self::RemoteCall => "session_remote_call",
            Self::Attribute => "session_attribute",
            Self::Session => "session",
            Self::Input => "session_input",
            Self::Message => "session_message",
            Self::Request => "session_request",
            Self::Recovery => "session_recovery",
            Self::Epoch => "session_context_epoch",
        }
    }

    /// The columns after the session's key.
    pub(super) fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Event => &["seq", "type", "time", "data"],
            Self::Execution => &["owner", "token", "expires_at"],
            Self::SessionBlob => &["blob_id"],
            Self::Call => &["seq", "call_key"],
            Self::Attribute => &["entry"],
            Self::RemoteCall => &[
                "call_key",
                "pool",
                "queue",
                "tool",
                "offered_at",
                "request",
                "worker",
                "token",
                "lease",
                "renewed_at",
                "tenant",
            ],
            Self::Session => &[
                "id",
                "pool",
                "status",
                "due_at",
                "head",
                "phase",
                "usage",
                "time_updated",
                "details",
                "reason",
                "search_text",
                "directory",
                "tenant",
            ],
            Self::Input => &[
                "id",
                "delivery",
                "admitted_seq",
                "time_created",
                "promoted_seq",
                "cancelled_seq",
                "wake_pending",
                "verdict",
                "prompt",
            ],
            Self::Message => &["seq", "type", "source_seq"],
            Self::Request => &["seq", "id", "pending", "data", "tenant"],
            Self::Recovery => &["seq", "attempt", "phase", "wake_pending", "recovery_error"],
            Self::Epoch => &["seq", "version", "state"],
        }
    }

    /// The column that tells one session's rows apart, unless it has only one.
    pub(super) fn identity(self) -> Option<&'static str> {
        match self {
            Self::Execution | Self::Session | Self::Epoch => None,
            _ => self.columns().first().copied(),
        }
    }

    /// The columns that a later row with the same identity replaces.
    pub(super) fn mutable(self) -> &'static [&'static str] {
        match self {
            Self::Input => &["promoted_seq", "cancelled_seq", "wake_pending", "verdict"],
            Self::Request => &["id", "pending", "data"],
            // Setting the tenant would have SQLite write its index again.
            Self::Session => &self.columns()[..self.columns().len() - 1],
            _ => &self.columns()[usize::from(self.identity().is_some())..],
        }
    }
}
