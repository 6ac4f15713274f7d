//! PostgreSQL's errors, in the terms of the port and of someone who connects.

use std::{error::Error, iter};

use abide_domain::ports::StoreError;
use abide_store_sql::journal::FormatError;
use deadpool_postgres::PoolError;

/// Why a store could not connect. Each message names the next step, and none holds the password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The URL or an option is not valid.
    #[error("the PostgreSQL settings are not valid: {0}")]
    Settings(String),
    /// There was no answer, or the connection was lost.
    #[error("cannot reach PostgreSQL ({0}): check the host, the port, `sslmode` and the server")]
    Unreachable(String),
    /// The server said no.
    #[error("PostgreSQL refused ({0}): check the user, its password and rights, and the database")]
    Refused(String),
    /// The database cannot hold all of Unicode.
    #[error("the database's encoding is {0}: use one that was created with ENCODING 'UTF8'")]
    Encoding(String),
    /// This build cannot use the schema's format.
    #[error("cannot use the database: {0}")]
    Format(#[from] FormatError),
    /// A migration failed, and none of it was applied.
    #[error(
        "the migration `{name}` failed and changed nothing ({cause}): fix that, or choose \
         another schema"
    )]
    #[non_exhaustive]
    Migration {
        /// The migration.
        name: String,
        /// What PostgreSQL said.
        cause: String,
    },
}

#[doc(hidden)]
impl From<StoreError> for ConnectError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable(cause) => Self::Unreachable(cause),
            StoreError::Refused(cause) => Self::Refused(cause),
            other => Self::Refused(other.to_string()),
        }
    }
}

#[doc(hidden)]
impl From<tokio_postgres::Error> for ConnectError {
    fn from(error: tokio_postgres::Error) -> Self {
        store_error(error).into()
    }
}

pub(crate) fn store_error(error: tokio_postgres::Error) -> StoreError {
    let cause = cause(&error);
    match error.code().map(|state| state.code().as_bytes()) {
        // By class: connection, rolled-back transaction, resources, operator, system. Then a lock
        // timeout, an idle transaction's timeout, and a primary that has become a standby.
        None
        | Some([b'0', b'8', ..] | [b'4', b'0', ..] | [b'5', b'3' | b'7' | b'8', ..])
        | Some(b"55P03" | b"25P03" | b"25006") => StoreError::Unavailable(cause),
        Some(b"XX001" | b"XX002") => StoreError::Damaged(cause),
        Some(_) => StoreError::Refused(cause),
    }
}

pub(crate) fn pool_error(error: PoolError) -> StoreError {
    match error {
        PoolError::Backend(error) => store_error(error),
        other => StoreError::Unavailable(other.to_string()),
    }
}

pub(crate) fn stopped() -> StoreError {
    StoreError::Unavailable("the Tokio runtime that connected it has stopped".into())
}

/// The server's message, or else the chain of causes: tokio-postgres shows neither by itself.
pub(crate) fn cause(error: &(dyn Error + 'static)) -> String {
    if let Some(server) = error.downcast_ref().and_then(tokio_postgres::Error::as_db_error) {
        return server.message().into();
    }
    let chain = iter::successors(Some(error), |error| (*error).source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
