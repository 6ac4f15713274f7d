//! Content that is stored once, under its hash, outside the events.

use std::{fmt, str::FromStr, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The SHA-256 of a blob, in lower-case hexadecimal.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct BlobId(String);

impl BlobId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A string that is not a SHA-256.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a blob id is 64 lower-case hexadecimal digits")]
#[non_exhaustive]
pub struct InvalidBlobId;

impl TryFrom<String> for BlobId {
    type Error = InvalidBlobId;

    fn try_from(id: String) -> Result<Self, InvalidBlobId> {
        let valid = id.len() == 64 && id.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        valid.then_some(Self(id)).ok_or(InvalidBlobId)
    }
}

impl FromStr for BlobId {
    type Err = InvalidBlobId;

    fn from_str(id: &str) -> Result<Self, InvalidBlobId> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Bytes together with their id, which is always their hash.
#[derive(Clone, PartialEq, Eq)]
pub struct Blob {
    id: BlobId,
    bytes: Arc<[u8]>,
}

impl Blob {
    /// The largest blob.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Hashes `bytes`.
    pub fn new(bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        let id = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        Self { id: BlobId(id), bytes }
    }

    /// The hash of the bytes.
    pub fn id(&self) -> &BlobId {
        &self.id
    }

    /// The content.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({}, {} bytes)", self.id, self.bytes.len())
    }
}

/// An image whose bytes are a blob of the session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Image {
    /// Where the bytes are.
    pub blob: BlobId,
    /// Such as `image/png`.
    pub media_type: String,
}

impl Image {
    /// An image of a type such as `image/png`. The session must be given the blob too.
    pub fn new(blob: &Blob, media_type: impl Into<String>) -> Self {
        Self { blob: blob.id().clone(), media_type: media_type.into() }
    }
}

/// A PDF whose bytes are a blob of the session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Pdf {
    /// Where the bytes are.
    pub blob: BlobId,
    /// The file's name, which the model sees.
    pub name: String,
}

impl Pdf {
    /// A PDF of this name. The session must be given the blob too.
    pub fn new(blob: &Blob, name: impl Into<String>) -> Self {
        Self { blob: blob.id().clone(), name: name.into() }
    }

    /// Whether a file that begins with `start` says that it is a PDF.
    #[doc(hidden)]
    pub fn begins(start: &[u8]) -> bool {
        start.starts_with(b"%PDF-")
    }
}
