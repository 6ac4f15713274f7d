//! Abide's embedded store: one SQLite file, which any number of processes on one machine can share.
//!
//! ```
//! # use abide_store_sqlite::{SqliteStore, Synchronous};
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("agents.db");
//! let store = SqliteStore::options().synchronous(Synchronous::Normal).open(path).await?;
//! store.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! One thread commits all waiting writes in one transaction, and other threads read. The futures
//! need no particular async runtime.

mod connection;
mod engine;
mod error;
mod files;
mod hook;
mod migrate;
mod open;
mod options;
mod owners;
mod prepared;
mod store;
mod writer;

pub use abide_store_sql::journal::{FormatError, Migrate};
pub use error::{OpenError, OpenErrorKind};
pub use hook::hook;
pub use options::{SqliteOptions, Synchronous};
/// The version of rusqlite that a [`hook`](fn@hook) is written against.
pub use rusqlite;
pub use store::SqliteStore;
#[doc(hidden)]
pub use {abide_store_sql::journal::Migration, migrate::MIGRATIONS};
