//! Reads the sessions of a database of opencode 1 or 2 as Abide logs, for the runtime's `import`.
//!
//! The file is opened read-only, and only its journal and history tables can be read. One session
//! is in memory at a time, and the same rows always give the same log.
//!
//! ```no_run
//! # fn main() -> Result<(), abide_opencode::Error> {
//! let database = abide_opencode::Database::open("opencode.db")?;
//! for id in database.sessions()? {
//!     let session = database.read(&id, "default")?;
//!     println!("{id}: {} events, {} blobs", session.log.len(), session.blobs.len());
//! }
//! # Ok(())
//! # }
//! ```

mod classic;
mod convert;
mod database;
mod error;
mod files;
mod inbox;
mod journal;
mod json;
mod projected;
mod rows;
mod shapes;
mod upgrade;

pub use convert::{Converted, Skipped};
pub use database::Database;
pub use error::Error;
