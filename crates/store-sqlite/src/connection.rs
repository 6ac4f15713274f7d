//! Runs the shared statements on a connection.

use std::sync::LazyLock;

use abide_domain::ports::StoreError;
use abide_store_sql::{Call, Dialect, Param, Row, Statements, Value};
use rusqlite::{CachedStatement, Connection, types::ValueRef};
use sea_query::SqliteQueryBuilder;

use crate::error::store_error;

pub(crate) static STATEMENTS: LazyLock<Statements> = LazyLock::new(|| {
    let builder = || SqliteQueryBuilder;
    Statements::new(&Dialect { builder, placeholder: '?', schema: None, clock: "NULL" })
});

/// Runs a cached statement that has no parameters and no result.
pub(crate) fn command(connection: &Connection, sql: &str) -> Result<(), StoreError> {
    connection
        .prepare_cached(sql)
        .and_then(|mut it| it.raw_execute())
        .map(drop)
        .map_err(store_error)
}

pub(crate) fn execute(connection: &Connection, call: &Call) -> Result<(), StoreError> {
    bound(connection, call).and_then(|mut it| it.raw_execute()).map(drop).map_err(store_error)
}

pub(crate) fn query(connection: &Connection, call: &Call) -> Result<Vec<Row>, StoreError> {
    let mut statement = bound(connection, call).map_err(store_error)?;
    let columns = 0..statement.column_count();
    let copy = |row: &rusqlite::Row| columns.clone().map(|n| row.get_ref(n).map(value)).collect();
    statement.raw_query().mapped(copy).collect::<Result<_, _>>().map_err(store_error)
}

/// Runs the calls on one snapshot, which ends before anyone looks at the rows.
pub(crate) fn snapshot(
    connection: &Connection,
    calls: &[Call],
) -> Result<Vec<Vec<Row>>, StoreError> {
    let transaction = (calls.len() > 1).then(|| connection.unchecked_transaction());
    let _transaction = transaction.transpose().map_err(store_error)?;
    calls.iter().map(|call| query(connection, call)).collect()
}

fn bound<'c>(connection: &'c Connection, call: &Call) -> rusqlite::Result<CachedStatement<'c>> {
    let mut statement = connection.prepare_cached(STATEMENTS.text(call.sql))?;
    for (param, number) in call.params.iter().zip(1usize..) {
        let value = match param {
            Param::Int(None) | Param::Text(None) => ValueRef::Null,
            Param::Int(Some(number)) => ValueRef::Integer(*number),
            Param::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
            Param::Bool(truth) => ValueRef::Integer((*truth).into()),
            Param::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(number, value)?;
    }
    Ok(statement)
}

fn value(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Text(text) => String::from_utf8(text.to_vec())
            .map_or_else(|invalid| Value::Bytes(invalid.into_bytes()), Value::Text),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
        ValueRef::Real(number) => Value::Bytes(number.to_be_bytes().to_vec()),
    }
}
