//! The entries of the feed. They hold ids and figures, and nothing of a conversation.

use std::{borrow::Cow, fmt, num::ParseIntError, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    FailureKind, OutcomeStatus, PromptId, Reason, RequestId, SessionId, Tenant, Timestamp,
};

/// A notice's place in the feed, and so a reader's cursor. The default comes before every notice.
///
/// As text it has a fixed width, so that it sorts as the number does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct NoticeId(pub u64);

impl fmt::Display for NoticeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016}", self.0)
    }
}

impl FromStr for NoticeId {
    type Err = ParseIntError;

    fn from_str(id: &str) -> Result<Self, ParseIntError> {
        id.parse().map(Self)
    }
}

impl TryFrom<String> for NoticeId {
    type Error = ParseIntError;

    fn try_from(id: String) -> Result<Self, ParseIntError> {
        id.parse()
    }
}

impl From<NoticeId> for String {
    fn from(id: NoticeId) -> Self {
        id.to_string()
    }
}

impl JsonSchema for NoticeId {
    fn schema_name() -> Cow<'static, str> {
        "NoticeId".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": "^[0-9]{1,19}$" })
    }
}

/// Something that has happened to a session, and that an application may have to act on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FeedNotice")]
#[non_exhaustive]
pub struct Notice {
    /// Its place in the feed.
    pub id: NoticeId,
    /// What has happened.
    #[serde(flatten)]
    pub body: NoticeBody,
    /// The session.
    pub session: SessionId,
    /// The session at the top of its tree, which is itself unless it is a child.
    pub root: SessionId,
    /// Its tenant, or null for the default one.
    pub tenant: Option<Tenant>,
    /// When it happened.
    pub time: Timestamp,
}

impl Notice {
    /// A notice of a root session in the default tenant, which a store has yet to give its id.
    pub fn new(body: NoticeBody, session: SessionId, time: Timestamp) -> Self {
        Self { id: NoticeId::default(), body, root: session.clone(), session, tenant: None, time }
    }
}

/// What a [`Notice`] reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum NoticeBody {
    /// A person is asked for an approval or an answer.
    #[serde(rename = "request.opened")]
    #[non_exhaustive]
    RequestOpened {
        /// The request.
        request: RequestId,
        /// What is asked for.
        kind: RequestKind,
        /// The tool whose call needs approval.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tool: Option<String>,
    },
    /// A request needs no answer any more.
    #[serde(rename = "request.closed")]
    #[non_exhaustive]
    RequestClosed {
        /// The request.
        request: RequestId,
        /// How it was closed.
        status: RequestEnd,
    },
    /// A prompt has its outcome.
    #[serde(rename = "prompt.ended")]
    #[non_exhaustive]
    PromptEnded {
        /// The prompt.
        prompt: PromptId,
        /// How it ended.
        status: OutcomeStatus,
        /// The class of its error, if it has failed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<FailureKind>,
    },
    /// The session does nothing until it is resumed.
    #[serde(rename = "session.parked")]
    #[non_exhaustive]
    SessionParked {
        /// Why.
        reason: Reason,
    },
    /// A type that this version does not know.
    #[serde(other, rename = "other")]
    Other,
}

// For the domain, since other crates cannot write a variant that may gain fields.
#[doc(hidden)]
impl NoticeBody {
    pub fn request_opened(request: RequestId, kind: RequestKind, tool: Option<String>) -> Self {
        Self::RequestOpened { request, kind, tool }
    }

    pub fn request_closed(request: RequestId, status: RequestEnd) -> Self {
        Self::RequestClosed { request, status }
    }

    pub fn prompt_ended(
        prompt: PromptId,
        status: OutcomeStatus,
        error: Option<FailureKind>,
    ) -> Self {
        Self::PromptEnded { prompt, status, error }
    }

    pub fn session_parked(reason: Reason) -> Self {
        Self::SessionParked { reason }
    }
}

impl NoticeBody {
    /// The `type` of each notice that this version writes.
    #[doc(hidden)]
    pub const TYPES: &[&str] =
        &["request.opened", "request.closed", "prompt.ended", "session.parked"];

    /// Its `type` in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::RequestOpened { .. } => Self::TYPES[0],
            Self::RequestClosed { .. } => Self::TYPES[1],
            Self::PromptEnded { .. } => Self::TYPES[2],
            Self::SessionParked { .. } => Self::TYPES[3],
            Self::Other => "other",
        }
    }
}

/// What a request asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestKind {
    /// Permission to run a call.
    Approval,
    /// An answer in words.
    Question,
    /// A kind that this version does not know.
    #[serde(other)]
    Other,
}

/// How a request was closed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestEnd {
    /// A person allowed the call.
    Allowed,
    /// A person denied the call, or declined the question.
    Denied,
    /// A person answered the question.
    Answered,
    /// Its call ended first, as after an interrupt.
    Withdrawn,
    /// Nobody answered in time.
    Expired,
    /// A way that this version does not know.
    #[serde(other)]
    Other,
}
