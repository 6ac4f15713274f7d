//! What a session asks of a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{PartIndex, RequestId, Seq, SessionId, Tenant, Timestamp};

/// An approval or a question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Request {
    /// Its identity.
    pub id: RequestId,
    /// The session that asks.
    pub session: SessionId,
    /// That session's tenant. Absent for the default one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Tenant>,
    /// The event that asked.
    pub seq: Seq,
    /// When it was asked.
    pub time: Timestamp,
    /// The assistant message whose call asks. Absent if the application asked.
    pub message: Option<Seq>,
    /// That call's part.
    pub part: Option<PartIndex>,
    /// What is asked.
    #[serde(flatten)]
    pub body: RequestBody,
    /// When it expires, if nobody has answered.
    #[serde(rename = "expiresAt", default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// How it was closed. Absent while it is pending.
    pub resolution: Option<Resolution>,
}

impl Request {
    /// A pending request that the event `seq` made, and that belongs to no call.
    pub fn new(
        id: RequestId,
        session: SessionId,
        seq: Seq,
        time: Timestamp,
        body: RequestBody,
    ) -> Self {
        Self {
            id,
            session,
            tenant: None,
            seq,
            time,
            message: None,
            part: None,
            body,
            expires_at: None,
            resolution: None,
        }
    }

    /// What a store knows it by: its id, and its tenant if it has one.
    pub fn key(&self) -> RequestId {
        self.id.within(self.tenant.as_ref())
    }
}

/// What a [`Request`] asks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestBody {
    /// May this call run?
    #[non_exhaustive]
    Approval {
        /// The tool.
        tool: String,
        /// Its arguments.
        input: Value,
        /// Why a guard wants a person to decide, if one does and has said why.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// Whether only this call can be allowed, and not the tool for the session.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        once: bool,
    },
    /// A question to answer in words.
    Question(Question),
}

impl RequestBody {
    /// Asks whether `tool` may run with these arguments.
    pub fn approval(tool: impl Into<String>, input: Value) -> Self {
        Self::Approval { tool: tool.into(), input, reason: None, once: false }
    }
}

/// A question for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// The question.
    pub text: String,
    /// Suggested answers. Any other is accepted too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

impl Question {
    /// An open question.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), options: Vec::new() }
    }

    /// Suggests answers.
    #[must_use]
    pub fn with_options(mut self, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options = options.into_iter().map(Into::into).collect();
        self
    }
}

/// A person's answer to a [`Request`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Answer {
    /// Run this call.
    Allow,
    /// Run this call, and later calls of its tool in this session that no rule denies.
    AllowSession,
    /// Do not run this call, or decline the question.
    Deny {
        /// What the model is told.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// The answer to a question.
    Text {
        /// The answer.
        text: String,
    },
}

impl Answer {
    /// Refuses, and tells the model why.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny { reason: Some(reason.into()) }
    }

    /// Answers a question.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }
}

/// How a [`Request`] was closed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Resolution {
    /// A person answered.
    #[non_exhaustive]
    Answered {
        /// The answer.
        answer: Answer,
        /// Who gave it.
        by: String,
    },
    /// Its call ended first, as after an interrupt.
    Withdrawn,
    /// Nobody answered in time, which counts as a denial.
    Expired,
}

impl Resolution {
    /// The person `by` gave this answer.
    pub fn answered(answer: Answer, by: impl Into<String>) -> Self {
        Self::Answered { answer, by: by.into() }
    }
}
