//! The application's own SQL, in an append's transaction.

use std::panic::AssertUnwindSafe;

use abide_domain::ports::{BoxError, CommitHook, StoreError};
use abide_schema::Seq;
use futures_util::{FutureExt, future::BoxFuture};
use tokio_postgres::{Client, error::SqlState};

use crate::error::{cause, store_error};

type Run = dyn Fn(&Client, Seq) -> BoxFuture<'_, Result<(), BoxError>> + Send + Sync;

struct Hook(Box<Run>);

/// Makes a hook that runs inside an append's transaction, after the events and projections, with
/// the sequence of the last event. If it fails, nothing of the append is written.
///
/// Other writes wait for it, so it must be quick, must not wait for the store, and must not end
/// the transaction. It runs again if the append is tried again.
///
/// ```
/// let hook = abide_store_postgres::hook(|tx, seq| {
///     Box::pin(async move {
///         let seq = i64::try_from(seq)?;
///         tx.execute("UPDATE ticket SET admitted_seq = $1 WHERE id = 42", &[&seq]).await?;
///         Ok(())
///     })
/// });
/// ```
pub fn hook(
    run: impl Fn(&Client, Seq) -> BoxFuture<'_, Result<(), BoxError>> + Send + Sync + 'static,
) -> CommitHook {
    CommitHook::new(Hook(Box::new(run)))
}

pub(crate) async fn run(hook: &CommitHook, tx: &Client, seq: Seq) -> Result<(), StoreError> {
    let Some(Hook(run)) = hook.downcast() else {
        return Err(StoreError::Refused(
            "the commit hook is for another store: make it with `abide_store_postgres::hook`"
                .into(),
        ));
    };
    let result = AssertUnwindSafe(async { run(tx, seq).await }).catch_unwind().await;
    let result = result.unwrap_or_else(|_| Err("it panicked".into()));
    // COMMIT would report success for a transaction that has failed or ended. This does not.
    match (tx.batch_execute("SAVEPOINT abide_hook").await, result) {
        (Ok(()), Ok(())) => Ok(()),
        (Err(error), _) if error.code() == Some(&SqlState::NO_ACTIVE_SQL_TRANSACTION) => {
            Err(StoreError::Unavailable("a commit hook ended the transaction".into()))
        }
        (Err(error), _) if error.code() != Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => {
            Err(store_error(error))
        }
        (_, Err(error)) => Err(StoreError::Hook(cause(&*error))),
        (Err(_), Ok(())) => Err(StoreError::Hook("it ignored a statement that failed".into())),
    }
}
