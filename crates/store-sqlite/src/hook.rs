//! The application's own SQL, in an append's transaction.

use std::panic::{AssertUnwindSafe, catch_unwind};

use abide_domain::ports::{BoxError, CommitHook, StoreError};
use abide_schema::Seq;
use rusqlite::Connection;

type Run = dyn Fn(&Connection, Seq) -> Result<(), BoxError> + Send + Sync;

struct Hook(Box<Run>);

/// Makes a hook that runs inside an append's transaction, after the events and projections, with
/// the sequence of the last event. If it fails, nothing of the append is written.
///
/// It runs on the store's only writing thread, so it must be quick, must not wait for the store,
/// and must not end the transaction. It runs again if the append is tried again.
///
/// ```
/// let hook = abide_store_sqlite::hook(|tx, seq| {
///     tx.execute("UPDATE ticket SET admitted_seq = ?1 WHERE id = 42", [i64::try_from(seq)?])?;
///     Ok(())
/// });
/// ```
pub fn hook(
    run: impl Fn(&Connection, Seq) -> Result<(), BoxError> + Send + Sync + 'static,
) -> CommitHook {
    CommitHook::new(Hook(Box::new(run)))
}

pub(crate) fn run(hook: &CommitHook, tx: &Connection, seq: Seq) -> Result<(), StoreError> {
    let Some(Hook(run)) = hook.downcast() else {
        return Err(StoreError::Refused(
            "the commit hook is for another store: make it with `abide_store_sqlite::hook`".into(),
        ));
    };
    match catch_unwind(AssertUnwindSafe(|| run(tx, seq))) {
        Ok(Ok(())) if tx.is_autocommit() => {
            Err(StoreError::Unavailable("a commit hook ended the transaction".into()))
        }
        Ok(result) => result.map_err(|error| StoreError::Hook(error.to_string())),
        Err(_) => Err(StoreError::Hook("it panicked".into())),
    }
}
