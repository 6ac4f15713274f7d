//! The server's own token, which has every right.

use std::{fmt, str::FromStr};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A bearer token, made with [`str::parse`]. Only its hash is kept, so it cannot be logged.
#[derive(Clone)]
pub struct Token([u8; 32]);

/// A string that no client could send as a token.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a token is one or more visible ASCII characters, with no space")]
#[non_exhaustive]
pub struct InvalidToken;

impl FromStr for Token {
    type Err = InvalidToken;

    fn from_str(token: &str) -> Result<Self, InvalidToken> {
        let valid = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        valid.then(|| Self(Sha256::digest(token).into())).ok_or(InvalidToken)
    }
}

impl Token {
    /// Comparing hashes in constant time gives away neither the token nor its length.
    pub(crate) fn is(&self, text: &str) -> bool {
        Sha256::digest(text).as_slice().ct_eq(&self.0).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}
