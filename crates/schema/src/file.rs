//! The files that tools change, and what is kept of them so that a revert can restore them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Blob, BlobId, SessionId};

/// Begins the blob of a saved file. No text, image or PDF begins like this.
const MARK: &[u8] = b"\xffabide saved file\0";

/// What a path holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileContent {
    /// There is no file.
    Absent,
    /// A regular file.
    File {
        /// Its bytes.
        bytes: Vec<u8>,
        /// Its Unix permissions.
        mode: u32,
    },
    /// A file of more than [`MAX_BYTES`](Self::MAX_BYTES), which is not kept.
    TooLarge,
}

impl FileContent {
    /// The largest file that is kept.
    pub const MAX_BYTES: usize = 8 << 20;

    /// A regular file, or [`TooLarge`](Self::TooLarge).
    pub fn new(bytes: Vec<u8>, mode: u32) -> Self {
        if bytes.len() > Self::MAX_BYTES { Self::TooLarge } else { Self::File { bytes, mode } }
    }

    /// How the log names it.
    pub fn version(&self) -> FileVersion {
        self.stored().0
    }

    /// How the log names it, and the blob that keeps its bytes.
    #[doc(hidden)]
    pub fn stored(&self) -> (FileVersion, Option<Blob>) {
        match self {
            Self::Absent => (FileVersion::Absent, None),
            Self::File { bytes, mode } if bytes.len() <= Self::MAX_BYTES => {
                let blob = Blob::new([MARK, bytes].concat());
                (FileVersion::Saved { blob: blob.id().clone(), mode: *mode }, Some(blob))
            }
            Self::File { .. } | Self::TooLarge => (FileVersion::TooLarge, None),
        }
    }
}

impl Blob {
    /// The bytes of the saved file that it keeps, if it keeps one. Such a blob is never served,
    /// exported or shown to a model, because a rule may deny reading the file.
    #[doc(hidden)]
    pub fn saved_file(&self) -> Option<&[u8]> {
        self.bytes().strip_prefix(MARK)
    }
}

/// A [`FileContent`] as the log names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FileVersion {
    /// There is no file.
    Absent,
    /// A regular file.
    Saved {
        /// Where its bytes are.
        blob: BlobId,
        /// Its Unix permissions.
        mode: u32,
    },
    /// A file that is too large to keep.
    TooLarge,
}

impl FileVersion {
    /// Whether both are known to have the same bytes, or both are absent.
    pub fn has_same_bytes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) => true,
            (Self::Saved { blob: ours, .. }, Self::Saved { blob: theirs, .. }) => ours == theirs,
            _ => false,
        }
    }
}

/// A change of one file: with its contents, or in the log with their versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FileChange<T = FileContent> {
    /// Relative to the session's directory, and through no symbolic link.
    pub path: String,
    /// What the path held.
    pub before: T,
    /// What the change puts there.
    pub after: T,
    /// How many of the folders above the file are made for it.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub new_folders: usize,
}

impl<T> FileChange<T> {
    /// A change in a folder that exists.
    pub fn new(path: impl Into<String>, before: T, after: T) -> Self {
        Self { path: path.into(), before, after, new_folders: 0 }
    }

    /// Sets [`new_folders`](Self::new_folders).
    #[must_use]
    pub fn with_new_folders(self, new_folders: usize) -> Self {
        Self { new_folders, ..self }
    }
}

/// How a revert restores one file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FileRestore {
    /// The change to undo, from the file's first saved version to the one that it has now.
    pub change: FileChange<FileVersion>,
    /// The tools that have changed it. What is denied to one of them is denied to the restore.
    pub tools: Vec<String>,
    /// The session that has the blob of the first version.
    pub saved_in: SessionId,
}

impl FileRestore {
    /// The undoing of `change`.
    pub fn new(change: FileChange<FileVersion>, tools: Vec<String>, saved_in: SessionId) -> Self {
        Self { change, tools, saved_in }
    }
}

/// A file that a revert has left as it was.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct UnrestoredFile {
    /// Relative to the session's directory.
    pub path: String,
    /// Why.
    pub reason: String,
}

impl UnrestoredFile {
    /// The file at `path`, which is left for `reason`.
    pub fn new(path: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { path: path.into(), reason: reason.into() }
    }
}
