//! What Abide's SQL stores share: the statements, the row codecs and the migration rules.
//!
//! This crate does no I/O. A store implements [`Backend`], which runs [`Call`]s, and gets its
//! [`EventStore`](abide_domain::ports::EventStore) from [`impl_event_store!`]. Applications use
//! `abide-store-sqlite` or `abide-store-postgres`, not this crate, which can change in any release.

mod backend;
mod codec;
mod feed;
pub mod journal;
#[doc(hidden)]
pub mod read;
mod sql;
mod value;
mod write;

pub use backend::Backend;
pub use sql::{Dialect, Sql, Statements};
pub use value::{Call, Param, Row, Value};
pub use write::{ExpectedHead, Head, Plan, Write, Written, check_format};

/// The names that [`impl_event_store!`] expands to.
#[doc(hidden)]
pub mod port {
    pub use std::sync::Arc;

    pub use abide_domain::{Record, ports::*, projection::*};
    pub use abide_schema::{
        Blob, BlobId, Input, NoticeId, PromptId, Request, RequestId, Seq, SessionId, Tenant,
        Timestamp, Usage,
    };
    pub use async_trait::async_trait;
    pub use futures_util::stream::BoxStream;

    pub type Result<T> = std::result::Result<T, StoreError>;
}
