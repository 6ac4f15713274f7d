//! Errors as RFC 9457 problem details.

use abide_runner::{Error, ErrorKind, Rejection};
use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request failed.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Problem {
    /// The class, for programs.
    #[serde(rename = "type")]
    code: Code,
    /// The name of the status.
    title: &'static str,
    /// The HTTP status.
    status: u16,
    /// The cause and the next step, for people.
    detail: String,
}

/// The class of a problem. Codes never change their meaning, and more may be added.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ProblemType")]
pub(crate) enum Code {
    InvalidRequest,
    NotOffered,
    Unauthorized,
    OtherDirectory,
    ReadOnly,
    NotFound,
    MethodNotAllowed,
    Conflict,
    PromptConflict,
    AnswerConflict,
    Unrunnable,
    TooLarge,
    InboxFull,
    TooManyRuns,
    TooManyStreams,
    Overloaded,
    Internal,
    Unavailable,
    RequestTimeout,
    ResultConflict,
    Forbidden,
    CursorExpired,
    SpendingLimit,
}

impl Code {
    fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest | Self::NotOffered => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::OtherDirectory | Self::ReadOnly | Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::Conflict
            | Self::PromptConflict
            | Self::AnswerConflict
            | Self::ResultConflict
            | Self::Unrunnable => StatusCode::CONFLICT,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::CursorExpired => StatusCode::GONE,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::InboxFull
            | Self::TooManyRuns
            | Self::TooManyStreams
            | Self::Overloaded
            | Self::SpendingLimit => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl Problem {
    pub(crate) fn new(code: Code, detail: impl ToString) -> Self {
        let status = code.status();
        let title = status.canonical_reason().unwrap_or_default();
        Self { code, title, status: status.as_u16(), detail: detail.to_string() }
    }

    pub(crate) fn invalid(detail: impl ToString) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    pub(crate) fn detail(&self) -> &str {
        &self.detail
    }

    /// The cause can name files and hosts, so only the operator gets it.
    pub(crate) fn internal(code: Code, cause: &dyn std::error::Error) -> Self {
        tracing::error!(%cause, "a request failed");
        Self::new(code, "the store failed; the server's log has the cause")
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = match (&error, error.kind()) {
            (Error::Rejected(Rejection::PromptConflict(_)), _) => Code::PromptConflict,
            (Error::Rejected(Rejection::AnswerConflict(_)), _) => Code::AnswerConflict,
            (Error::Rejected(Rejection::ResultConflict(_)), _) => Code::ResultConflict,
            (Error::Rejected(Rejection::InboxFull(_)), _) => Code::InboxFull,
            (Error::Rejected(Rejection::RunLimit(_)), _) => Code::TooManyRuns,
            (Error::Rejected(Rejection::SpendingLimit(_)), _) => Code::SpendingLimit,
            (Error::CursorExpired(_), _) => Code::CursorExpired,
            (Error::ShutDown, _) => Code::Unavailable,
            (_, ErrorKind::Invalid) => Code::InvalidRequest,
            (_, ErrorKind::TooLarge) => Code::TooLarge,
            (_, ErrorKind::NotFound) => Code::NotFound,
            (_, ErrorKind::Conflict) => Code::Conflict,
            (_, ErrorKind::Overloaded) => Code::Overloaded,
            (_, ErrorKind::Unrunnable) => Code::Unrunnable,
            (_, ErrorKind::Unavailable) => return Self::internal(Code::Unavailable, &error),
            _ => return Self::internal(Code::Internal, &error),
        };
        Self::new(code, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.code.status();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ if matches!(self.code, Code::SpendingLimit) => Some((header::RETRY_AFTER, "3600")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        let media_type = [(header::CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE))];
        (status, media_type, advice.map(|header| [header]), Json(self)).into_response()
    }
}
