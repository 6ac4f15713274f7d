//! Group commit: all waiting writes share one transaction, and so one flush.

use abide_domain::ports::StoreError;
use abide_store_sql::{Head, Write, Written};
use rusqlite::Connection;

use crate::{
    connection::{command, execute, query},
    error::store_error,
    hook,
    owners::Owners,
};

type Result<T> = std::result::Result<T, StoreError>;

pub(crate) struct Writer<'a> {
    pub(crate) connection: &'a Connection,
    pub(crate) owners: &'a Owners,
}

impl Writer<'_> {
    /// Returns the result of each write, once all of them are durable.
    pub(crate) fn commit(&self, writes: &[Write]) -> Vec<Result<Written>> {
        let error = match self.transaction(writes) {
            Ok(results) => return results,
            Err(error) => error,
        };
        if !self.connection.is_autocommit()
            && let Err(error) = command(self.connection, "ROLLBACK")
        {
            tracing::error!(%error, "a failed transaction could not be rolled back");
        }
        // Most of the writes did nothing wrong, and must not be told that trying again is useless.
        let error = match error {
            StoreError::Refused(cause) | StoreError::Hook(cause) if writes.len() > 1 => {
                StoreError::Unavailable(format!("a shared transaction was lost: {cause}"))
            }
            other => other,
        };
        vec![Err(error); writes.len()]
    }

    fn transaction(&self, writes: &[Write]) -> Result<Vec<Result<Written>>> {
        command(self.connection, "BEGIN IMMEDIATE")?;
        let results = match writes {
            [only] => vec![Ok(self.apply(only)?)],
            _ => writes.iter().map(|write| self.isolated(write)).collect::<Result<_>>()?,
        };
        command(self.connection, "COMMIT")?;
        Ok(results)
    }

    /// The inner error is the write's own, and the outer one has cost the transaction.
    fn isolated(&self, write: &Write) -> Result<Result<Written>> {
        command(self.connection, "SAVEPOINT abide_write")?;
        let result = self.apply(write);
        if let Err(error) = &result {
            if self.connection.is_autocommit() {
                return Err(error.clone());
            }
            command(self.connection, "ROLLBACK TO abide_write")?;
        }
        command(self.connection, "RELEASE abide_write")?;
        Ok(result)
    }

    fn apply(&self, write: &Write) -> Result<Written> {
        let mut head = Head::decode(query(self.connection, &Head::call(write.session()))?)?;
        if let Some(owner) = head.owner()
            && write.contests_claim()
            && self.owners.is_dead(owner)?
        {
            head.mark_dead();
        }
        let number = if write.needs_number() { self.next_number()? } else { 0 };
        let plan = write.plan(&head, number)?;
        plan.calls.iter().try_for_each(|call| execute(self.connection, call))?;
        if let Some((hook, seq)) = write.hook() {
            hook::run(hook, self.connection, seq)?;
        }
        Ok(plan.written)
    }

    fn next_number(&self) -> Result<i64> {
        self.connection
            .prepare_cached("UPDATE counter SET value = value + 1 WHERE id = 1 RETURNING value")
            .and_then(|mut update| update.query_one([], |row| row.get(0)))
            .map_err(store_error)
    }
}
