//! Runs the shared statements on a connection.

use std::sync::LazyLock;

use abide_domain::ports::StoreError;
use abide_store_sql::{Call, Dialect, Param, Row, Statements, Value};
use rusqlite::{Connection, Statement, types::ValueRef};
use sea_query::SqliteQueryBuilder;

use crate::error::store_error;

pub(crate) static STATEMENTS: LazyLock<Statements> = LazyLock::new(|| {
    let builder = || SqliteQueryBuilder;
    Statements::new(&Dialect {
        builder,
        placeholder: '?',
        schema: None,
        clock: "NULL",
        find_text: "instr",
        arrays: false,
    })
});

/// Runs a cached statement that has no parameters and no result.
pub(crate) fn command(connection: &Connection, sql: &str) -> Result<(), StoreError> {
    connection
        .prepare_cached(sql)
        .and_then(|mut it| it.raw_execute())
        .map(drop)
        .map_err(store_error)
}

/// Runs the calls on one snapshot, which ends before anyone looks at the rows.
pub(crate) fn snapshot(
    connection: &Connection,
    calls: &[Call],
) -> Result<Vec<Vec<Row>>, StoreError> {
    let transaction = (calls.len() > 1).then(|| connection.unchecked_transaction());
    let _transaction = transaction.transpose().map_err(store_error)?;
    let query = |call: &Call| {
        let mut statement = connection.prepare_cached(STATEMENTS.text(call.sql))?;
        bind(&mut statement, &call.params)?;
        rows(&mut statement)
    };
    calls.iter().map(query).collect::<Result<_, _>>().map_err(store_error)
}

pub(crate) fn rows(statement: &mut Statement) -> rusqlite::Result<Vec<Row>> {
    let columns = 0..statement.column_count();
    let copy = |row: &rusqlite::Row| columns.clone().map(|n| row.get_ref(n).map(value)).collect();
    statement.raw_query().mapped(copy).collect()
}

pub(crate) fn bind<'a>(
    statement: &mut Statement,
    params: impl IntoIterator<Item = &'a Param<'a>>,
) -> rusqlite::Result<()> {
    for (param, number) in params.into_iter().zip(1usize..) {
        let value = match param {
            Param::Int(None) | Param::Text(None) => ValueRef::Null,
            Param::Int(Some(number)) => ValueRef::Integer(*number),
            Param::Text(Some(text)) => ValueRef::Text(text.as_bytes()),
            Param::Bool(truth) => ValueRef::Integer((*truth).into()),
            Param::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        statement.raw_bind_parameter(number, value)?;
    }
    Ok(())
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

#[cfg(test)]
mod tests {
    use abide_store_sql::Sql;

    use super::*;
    use crate::{SqliteOptions, open};

    /// One column of what `prefix`, a kind of EXPLAIN, says about a statement.
    fn explain(prefix: &str, column: &str, sql: Sql) -> Vec<String> {
        let connection = open::in_memory(&SqliteOptions::default()).unwrap();
        let mut explain =
            connection.prepare(&format!("{prefix} {}", STATEMENTS.text(sql))).unwrap();
        explain.raw_query().mapped(|row| row.get(column)).map(Result::unwrap).collect()
    }

    fn plan(sql: Sql) -> Vec<String> {
        explain("EXPLAIN QUERY PLAN", "detail", sql)
    }

    #[test]
    fn only_lists_and_totals_scan_or_sort() {
        let harmless = [
            "SCAN CONSTANT ROW",
            "SCAN now",
            "SCAN session_request USING INDEX session_request_pending_idx",
        ];
        let reads_all = |sql: &Sql| {
            let totals = ["CountSessions", "Bounds", "Consumers", "RaiseHorizons", "(Spending"];
            // A list of every tenant's sessions has no index to begin at.
            let of_all = "by_attribute: false, after: false, of_tenant: false";
            let latest_of_all =
                "by_update: true, by_attribute: false, after: true, of_tenant: false";
            let mut names = totals.into_iter().chain([of_all, latest_of_all]);
            names.any(|name| format!("{sql:?}").contains(name))
        };
        for (sql, _) in STATEMENTS.iter().filter(|(sql, _)| !reads_all(sql)) {
            let mut plan = plan(sql);
            // These sort only the few calls that workers are running, and never a backlog of offers.
            if matches!(sql, Sql::RemoteCalls(which) if format!("{which:?}") != "Offered") {
                plan.retain(|step| step != "USE TEMP B-TREE FOR ORDER BY");
            }
            // The lists sort the running sessions, those with one attribute, or a page of each status.
            // A poll sorts only the claims that have expired, or whose owner is dead.
            if format!("{sql:?}").contains("by_update: true") || matches!(sql, Sql::Due { .. }) {
                let is_page = |step: &str| step.starts_with("SCAN") && !step.contains("session");
                plan.retain(|step| !step.contains("TEMP B-TREE") && !is_page(step));
            }
            let costly = |step: &&String| {
                ["SCAN", "TEMP B-TREE", "AUTOMATIC"].iter().any(|it| step.contains(it))
            };
            assert!(
                plan.iter().filter(costly).all(|it| harmless.contains(&&**it)),
                "{sql:?}: {plan:?}"
            );
        }
    }

    #[test]
    fn every_lookup_index_serves_a_statement() {
        let connection = open::in_memory(&SqliteOptions::default()).unwrap();
        let lookups = "SELECT name FROM sqlite_schema WHERE sql LIKE 'CREATE INDEX %'";
        let mut lookups = connection.prepare(lookups).unwrap();
        let plans = Vec::from_iter(STATEMENTS.iter().flat_map(|(sql, _)| plan(sql))).concat();
        for index in lookups.query_map([], |row| row.get::<_, String>(0)).unwrap() {
            assert!(plans.contains(index.as_ref().unwrap()), "{index:?}");
        }
    }

    #[test]
    fn a_running_sessions_progress_writes_one_page() {
        let folder = tempfile::tempdir().unwrap();
        let (connection, _) =
            open::writer(&folder.path().join("a.db"), &SqliteOptions::default()).unwrap();
        let session = "INSERT INTO session
            (session_id, id, pool, status, due_at, head, phase, usage, time_updated, details)
            VALUES (1, 's', '', 'running', 0, 0, '', '', 0, '');
            PRAGMA wal_checkpoint(TRUNCATE)";
        connection.execute_batch(session).unwrap();

        connection.execute(STATEMENTS.text(Sql::Progress), (1, 9, "safe", "{}", 9)).unwrap();

        let pages = connection.query_one("PRAGMA wal_checkpoint", [], |row| row.get::<_, i64>(1));
        assert_eq!(pages.unwrap(), 1);
    }

    #[test]
    fn a_step_builds_no_temporary_table() {
        for sql in [Sql::Head, Sql::INSERT_EVENT, Sql::Progress] {
            assert!(
                !explain("EXPLAIN", "opcode", sql).contains(&"OpenEphemeral".into()),
                "{sql:?}"
            );
        }
    }

    #[test]
    fn sqlite_is_free_of_the_wal_reset_bug() {
        assert!(rusqlite::version_number() >= 3_051_003, "{}", rusqlite::version());
    }
}
