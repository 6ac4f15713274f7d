//! A session as a file of JSON Lines: a header, its events, its blobs and an end marker.

mod lines;
mod read;
mod write;

use abide_schema::{BlobId, Seq};
use serde::{Deserialize, Serialize};

const FORMAT: &str = "abide.session";
/// The layout of the file. Each event has a version of its own, in its type.
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct BlobLine {
    blob: BlobId,
    base64: String,
}

/// Without it, a file that was cut between two lines would pass for a shorter session.
#[derive(Serialize, Deserialize)]
struct EndLine {
    end: Counts,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Counts {
    events: Seq,
    blobs: usize,
}
