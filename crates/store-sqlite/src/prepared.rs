//! The writer's statements. Its thread bounds the store's speed, so it keeps each at hand, and
//! inserts an append's events together.

use std::collections::{HashMap, hash_map::Entry};

use abide_domain::ports::StoreError;
use abide_store_sql::{Call, Row, Sql};
use rusqlite::{Connection, Statement};

use crate::{
    connection::{STATEMENTS, bind, rows},
    error::store_error,
};

/// The most events in one statement.
const EVENTS: usize = 16;

pub(crate) struct Prepared<'c> {
    connection: &'c Connection,
    /// By how many calls each makes at once.
    statements: HashMap<(Sql, usize), Statement<'c>>,
}

impl<'c> Prepared<'c> {
    pub(crate) fn new(connection: &'c Connection) -> Self {
        Self { connection, statements: HashMap::new() }
    }

    pub(crate) fn query(&mut self, call: &Call) -> Result<Vec<Row>, StoreError> {
        self.run(call.sql, std::slice::from_ref(call), rows).map_err(store_error)
    }

    pub(crate) fn execute(&mut self, calls: &[Call]) -> Result<(), StoreError> {
        let are_events = |one: &Call, next: &Call| [one.sql, next.sql] == [Sql::INSERT_EVENT; 2];
        for calls in calls.chunk_by(are_events).flat_map(|run| run.chunks(EVENTS)) {
            self.run(calls[0].sql, calls, Statement::raw_execute).map_err(store_error)?;
        }
        Ok(())
    }

    fn run<T>(
        &mut self,
        sql: Sql,
        calls: &[Call],
        step: impl FnOnce(&mut Statement<'c>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let statement = match self.statements.entry((sql, calls.len())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) if calls.len() > 1 => {
                new.insert(self.connection.prepare(&insert_events(calls.len()))?)
            }
            Entry::Vacant(new) => new.insert(self.connection.prepare(STATEMENTS.text(sql))?),
        };
        bind(statement, calls.iter().flat_map(|call| &call.params))?;
        let result = step(statement);
        // Or it would keep a copy of the last blob.
        statement.clear_bindings();
        result
    }
}

/// `OR FAIL` spares SQLite a journal for the statement. The writer rolls back on any failure.
fn insert_events(count: usize) -> String {
    let rows = vec!["(?, ?, ?, ?, ?)"; count].join(", ");
    format!("INSERT OR FAIL INTO event (session_id, seq, type, time, data) VALUES {rows}")
}
