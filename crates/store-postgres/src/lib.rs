//! Abide's store for several machines, on PostgreSQL.
//!
//! ```no_run
//! # use abide_store_postgres::PostgresStore;
//! # async fn example() -> Result<(), abide_store_postgres::ConnectError> {
//! let url = "postgres://abide@db.example.com/app?sslmode=verify-full";
//! let store = PostgresStore::options().schema("agents").connect(url).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Waiting writes share a transaction, which takes two round trips. The store works on the Tokio
//! runtime that connected it.

mod argument;
mod connector;
mod database;
mod error;
mod hints;
mod hook;
mod lane;
mod merge;
mod migrate;
mod options;
mod pipeline;
mod reserve;
mod store;
mod tls;
mod transaction;
mod url;

pub use abide_store_sql::journal::{FormatError, Migrate};
pub use error::ConnectError;
pub use hook::hook;
#[doc(hidden)]
pub use migrate::MIGRATIONS;
pub use options::{LeaseClock, PostgresOptions};
pub use store::PostgresStore;
/// The version of tokio-postgres that a [`hook`](fn@hook) is written against.
pub use tokio_postgres;
