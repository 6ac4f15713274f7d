//! Group commit: all waiting writes share one transaction, and so one flush.

use abide_domain::ports::StoreError;
use abide_store_sql::{Call, Head, Sql, Write, Written, check_format};
use rusqlite::Connection;

use crate::{
    connection::command, error::store_error, files::Files, hook, owners::Owners, prepared::Prepared,
};

type Result<T> = std::result::Result<T, StoreError>;
/// The inner error is the write's own, and the outer one has cost the transaction.
type Attempt = Result<Result<Written>>;

pub(crate) struct Writer<'a> {
    pub(crate) connection: &'a Connection,
    owners: &'a Owners,
    /// Absent for a database in memory.
    files: Option<&'a Files>,
    prepared: Prepared<'a>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        connection: &'a Connection,
        owners: &'a Owners,
        files: Option<&'a Files>,
    ) -> Self {
        Self { connection, owners, files, prepared: Prepared::new(connection) }
    }

    /// Returns the result of each write, once all of them are durable.
    pub(crate) fn commit(&mut self, writes: &[Write]) -> Vec<Result<Written>> {
        let results = self.check_files().map(|()| self.commit_together(writes));
        // A commit to a file that had gone by then must not be reported as durable.
        let results = results.and_then(|results| self.check_files().map(|()| results));
        results.unwrap_or_else(|error| vec![Err(error); writes.len()])
    }

    fn check_files(&self) -> Result<()> {
        self.files.map_or(Ok(()), |files| files.check(self.connection))
    }

    fn commit_together(&mut self, writes: &[Write]) -> Vec<Result<Written>> {
        // A savepoint copies each page that its write touches, and a write that has passed its
        // checks seldom fails. So savepoints are for hooks, and for a second try.
        let shared = writes.len() > 1;
        let careful = shared && writes.iter().any(|write| write.hook().is_some());
        let mut result =
            self.transaction(writes, if careful { Self::isolated } else { Self::apply });
        if shared
            && !careful
            && matches!(result, Err(StoreError::Refused(_) | StoreError::Damaged(_)))
        {
            result = self.transaction(writes, Self::isolated);
        }
        let error = match result {
            Ok(results) => return results,
            Err(error) => error,
        };
        // Most of the writes did nothing wrong, and must not be told that trying again is useless.
        let error = match error {
            StoreError::Refused(cause) | StoreError::Hook(cause) if shared => {
                StoreError::Unavailable(format!("a shared transaction was lost: {cause}"))
            }
            other => other,
        };
        vec![Err(error); writes.len()]
    }

    fn transaction(
        &mut self,
        writes: &[Write],
        each: fn(&mut Self, &Write) -> Attempt,
    ) -> Result<Vec<Result<Written>>> {
        command(self.connection, "BEGIN IMMEDIATE")?;
        let format = self.prepared.query(&Call { sql: Sql::OldestFormat, params: Vec::new() });
        let results = format.and_then(|rows| match check_format(rows) {
            Ok(()) => writes.iter().map(|write| each(self, write)).collect(),
            Err(refusal) => Ok(vec![Err(refusal); writes.len()]),
        });
        let results = results.and_then(|it| command(self.connection, "COMMIT").map(|()| it));
        if !self.connection.is_autocommit()
            && let Err(error) = command(self.connection, "ROLLBACK")
        {
            tracing::error!(%error, "a failed transaction could not be rolled back");
        }
        results
    }

    fn isolated(&mut self, write: &Write) -> Attempt {
        command(self.connection, "SAVEPOINT abide_write")?;
        let result = self.apply(write).flatten();
        if let Err(error) = &result {
            if self.connection.is_autocommit() {
                return Err(error.clone());
            }
            command(self.connection, "ROLLBACK TO abide_write")?;
        }
        command(self.connection, "RELEASE abide_write")?;
        Ok(result)
    }

    /// A write that fails its checks has changed no row of a session, and costs the others nothing.
    fn apply(&mut self, write: &Write) -> Attempt {
        let mut head = Head::decode(self.prepared.query(&Head::call(write.session()))?)?;
        if let Some(owner) = head.owner()
            && write.contests_claim()
            && self.owners.is_dead(owner)?
        {
            head.mark_dead();
        }
        let number = if write.needs_number() { self.next_number()? } else { 0 };
        let plan = match write.plan(&head, number) {
            Ok(plan) => plan,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.prepared.execute(&plan.calls)?;
        if let Some((hook, seq)) = write.hook() {
            hook::run(hook, self.connection, seq)?;
        }
        Ok(Ok(plan.written))
    }

    fn next_number(&self) -> Result<i64> {
        self.connection
            .prepare_cached("UPDATE counter SET value = value + 1 WHERE id = 1 RETURNING value")
            .and_then(|mut update| update.query_one([], |row| row.get(0)))
            .map_err(store_error)
    }
}
