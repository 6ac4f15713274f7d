//! Scoped tokens: HS256 JWTs, which an application can also make with any JWT library.

use std::{fmt, str::FromStr};

use abide_runner::{SessionId, Tenant, Timestamp};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind};
use serde::{Deserialize, Serialize};

use crate::problem::{Code, Problem};

const MIN_KEY_BYTES: usize = 32;

/// A right that a token can have. None includes another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenScope {
    /// Read sessions, requests, the feed and usage.
    Read,
    /// Create plain sessions, and prompt and steer sessions.
    Prompt,
    /// Answer approvals and questions.
    Answer,
    /// Claim calls, and give their results.
    Work,
    /// Set definitions, attributes, budgets and schedules, and fork, import and delete.
    Manage,
}

impl TokenScope {
    /// Every scope.
    pub const ALL: &[Self] = &[Self::Read, Self::Prompt, Self::Answer, Self::Work, Self::Manage];

    /// Its word in a token.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Prompt => "prompt",
            Self::Answer => "answer",
            Self::Work => "work",
            Self::Manage => "manage",
        }
    }
}

impl FromStr for TokenScope {
    type Err = InvalidScope;

    fn from_str(name: &str) -> Result<Self, InvalidScope> {
        Self::ALL.iter().copied().find(|scope| scope.name() == name).ok_or(InvalidScope)
    }
}

/// A word that names no [`TokenScope`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a scope is read, prompt, answer, work or manage")]
#[non_exhaustive]
pub struct InvalidScope;

/// What a scoped token allows.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TokenClaims {
    /// Its rights.
    pub scopes: Vec<TokenScope>,
    /// When it stops working, and its streams end.
    pub expires_at: Timestamp,
    /// The only tenant that it reaches. Without one, that is the default tenant.
    pub tenant: Option<Tenant>,
    /// The only session that it reaches, with that one's descendants.
    pub session: Option<SessionId>,
    /// Who has it. Answers are recorded under this name.
    pub subject: Option<String>,
}

impl TokenClaims {
    /// Rights to every session of the default tenant.
    pub fn new(scopes: impl IntoIterator<Item = TokenScope>, expires_at: Timestamp) -> Self {
        Self {
            scopes: scopes.into_iter().collect(),
            expires_at,
            tenant: None,
            session: None,
            subject: None,
        }
    }
}

/// The claims as a JWT spells them. Its times are in seconds, and need not be whole.
#[derive(Serialize, Deserialize)]
struct Payload<Seconds> {
    exp: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    nbf: Option<Seconds>,
    scope: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<Tenant>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sub: Option<String>,
}

/// Why a token could not be made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SigningError {
    /// The key could be guessed.
    #[error("a signing key has at least {MIN_KEY_BYTES} bytes; `openssl rand -hex 32` makes one")]
    ShortKey,
    /// The cryptography failed.
    #[error("cannot sign the token: {0}")]
    Failed(String),
}

/// The secret that scoped tokens are signed with.
#[derive(Clone)]
pub struct SigningKey {
    encoding: EncodingKey,
    decoding: DecodingKey,
}

impl SigningKey {
    /// A key of at least 32 bytes.
    pub fn new(secret: &[u8]) -> Result<Self, SigningError> {
        if secret.len() < MIN_KEY_BYTES {
            return Err(SigningError::ShortKey);
        }
        Ok(Self {
            encoding: EncodingKey::from_secret(secret).map_err(failed)?,
            decoding: DecodingKey::from_secret(secret).map_err(failed)?,
        })
    }

    /// A token with these claims.
    pub fn sign(&self, claims: &TokenClaims) -> Result<String, SigningError> {
        let TokenClaims { scopes, expires_at, tenant, session, subject: sub } = claims.clone();
        let scope = Vec::from_iter(scopes.into_iter().map(TokenScope::name)).join(" ");
        let payload = Payload { exp: expires_at.0 / 1000, nbf: None, scope, tenant, session, sub };
        let token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &payload, &self.encoding);
        token.map_err(failed)
    }

    /// The claims of a token that this key has signed, and that is valid at `now`. Scopes that it
    /// does not know, such as another service's, allow nothing.
    pub(crate) fn verify(&self, token: &str, now: Timestamp) -> Result<TokenClaims, Problem> {
        // Times are checked below, by the runtime's clock and with no leeway.
        let mut checks = Validation::new(Algorithm::HS256);
        checks.validate_exp = false;
        checks.required_spec_claims.clear();
        let payload = jsonwebtoken::decode::<serde_json::Value>(token, &self.decoding, &checks);
        let payload = payload.map_err(|error| match error.kind() {
            ErrorKind::InvalidAudience => {
                refused("the token has an `aud`, so it is for another service")
            }
            _ => {
                refused("the token is neither the server's, nor an HS256 JWT with its signing key")
            }
        })?;
        let Payload::<f64> { exp, nbf, scope, tenant, session, sub } =
            serde_json::from_value(payload.claims)
                .map_err(|cause| refused(format!("in the token's claims, {cause}")))?;
        let time = |seconds: f64| Timestamp((seconds * 1000.0) as i64);
        if time(exp) <= now {
            return Err(expired());
        }
        if nbf.is_some_and(|start| now < time(start)) {
            return Err(refused("the token is not valid yet"));
        }
        let is_list = |word: &str| {
            word.contains(',') && word.split(',').all(|it| it.parse::<TokenScope>().is_ok())
        };
        if scope.split_whitespace().any(is_list) {
            return Err(refused("the token's `scope` must be joined by spaces, not commas"));
        }
        let scopes = scope.split_whitespace().filter_map(|name| name.parse().ok()).collect();
        Ok(TokenClaims {
            scopes,
            expires_at: time(exp).min(Timestamp::LATEST),
            tenant,
            session,
            subject: sub,
        })
    }
}

fn failed(error: jsonwebtoken::errors::Error) -> SigningError {
    SigningError::Failed(error.to_string())
}

fn refused(why: impl ToString) -> Problem {
    Problem::new(Code::Unauthorized, why)
}

pub(super) fn expired() -> Problem {
    refused("the token has expired; get a new one")
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").finish_non_exhaustive()
    }
}
