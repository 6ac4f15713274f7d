//! A failure on its way out. Every error passes through here, so none can carry the key.

use std::{error::Error, time::Duration};

use abide_schema::{FailureKind, ProviderError};

use crate::endpoint::Server;

/// How much of a server's own words an error repeats, in characters.
const MAX_DETAIL_LENGTH: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("the server {what}")]
pub(crate) struct Fault {
    pub(crate) kind: FailureKind,
    /// Completes a sentence whose subject is the server.
    what: String,
    /// Text from outside, which may be long and may hold the key.
    detail: String,
    advice: Option<&'static str>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) refused_reasoning: bool,
    pub(crate) refused_images: bool,
    pub(crate) model_mistake: bool,
}

impl Fault {
    pub(crate) fn new(kind: FailureKind, what: impl Into<String>) -> Self {
        Self {
            kind,
            what: what.into(),
            detail: String::new(),
            advice: None,
            retry_after: None,
            refused_reasoning: false,
            refused_images: false,
            model_mistake: false,
        }
    }

    /// The stream ended before its terminal signal.
    pub(crate) fn cut_short() -> Self {
        Self::new(FailureKind::Transient, "ended its response before the answer was complete")
    }

    /// The stream broke its protocol.
    pub(crate) fn invalid_stream(what: impl Into<String>) -> Self {
        Self::new(FailureKind::InvalidStream, what)
    }

    pub(crate) fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }

    pub(crate) fn servers_words(&self) -> &str {
        &self.detail
    }

    /// Only the root cause is kept: the outer layers say no more than that a request failed.
    pub(crate) fn cause(self, error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        self.detail(causes.last().map(ToString::to_string).unwrap_or_default())
    }

    pub(crate) fn advice(self, advice: &'static str) -> Self {
        Self { advice: Some(advice), ..self }
    }

    pub(crate) fn report(self, server: &Server) -> ProviderError {
        let mut message = format!("{server} {}", self.what);
        // Cutting first could leave half of the key.
        let detail: String = server.redact(&self.detail).chars().take(MAX_DETAIL_LENGTH).collect();
        if !detail.trim().is_empty() {
            message += &format!(": {}", detail.trim().trim_end_matches('.'));
        }
        if let Some(advice) = self.advice_for(server) {
            message += &format!(". {advice}");
        }
        let mut error = ProviderError::new(self.kind, message);
        error.retry_after = self.retry_after;
        error.refused_reasoning = self.refused_reasoning;
        error.refused_images = self.refused_images;
        error.model_mistake = self.model_mistake;
        error
    }

    fn advice_for(&self, server: &Server) -> Option<String> {
        if self.kind != FailureKind::Auth {
            return self.advice.map(str::to_owned);
        }
        let access = "is valid and has access to this model";
        Some(match (&server.key, &server.key_variable) {
            (Some(_), Some(variable)) => format!("Check that the key in {variable} {access}."),
            (Some(_), None) => format!("Check that the API key {access}."),
            (None, _) if server.headers.has_credential() => {
                format!("Check that the key in the added headers {access}.")
            }
            (None, Some(variable)) => format!("No key was sent: set {variable}."),
            (None, None) => "No key was sent: give the provider an API key.".to_owned(),
        })
    }
}
