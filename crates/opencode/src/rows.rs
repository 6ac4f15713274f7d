//! The rows of the history tables, one at a time.

use abide_schema::Timestamp;
use rusqlite::{Connection, Params, types::ValueRef};
use serde::de::DeserializeOwned;

use crate::{convert::Converter, error::Fault, json};

/// A larger row is skipped without being loaded.
const MAX_ROW_BYTES: usize = 128 << 20;

/// A row with JSON in it.
pub(crate) struct Row<'a> {
    pub(crate) id: &'a str,
    pub(crate) time: Timestamp,
    /// The column that says what the row is, if its table has one.
    pub(crate) tag: &'a str,
    /// Absent if it is too large.
    json: Option<&'a [u8]>,
}

impl Row<'_> {
    /// Its JSON. A row that has none of this shape is noted as skipped.
    pub(crate) fn parse<T: DeserializeOwned>(&self, converter: &mut Converter) -> Option<T> {
        let Some(json) = self.json else {
            converter.skip("rows of more than 128 MiB", self.id);
            return None;
        };
        let skip = |_: &_| converter.skip("rows that cannot be read", self.id);
        json::parse(&String::from_utf8_lossy(json)).inspect_err(skip).ok()
    }
}

/// Which rows to read.
pub(crate) struct Select<'a> {
    pub(crate) json: &'a str,
    pub(crate) tag: &'a str,
    /// The table, the condition and the order.
    pub(crate) from: &'a str,
}

impl Select<'_> {
    pub(crate) fn each(
        &self,
        connection: &Connection,
        params: impl Params,
        mut visit: impl FnMut(Row<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let Self { json, tag, from } = self;
        let mut statement = connection.prepare_cached(&format!(
            "SELECT id, CAST(time_created AS INTEGER), {tag}, \
             iif(octet_length({json}) > {MAX_ROW_BYTES}, NULL, coalesce({json}, '')) FROM {from}"
        ))?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            let (id, tag): (String, String) = (row.get(0)?, row.get(2)?);
            let json = match row.get_ref(3)? {
                ValueRef::Text(json) | ValueRef::Blob(json) => Some(json),
                ValueRef::Null => None,
                _ => Some(&[][..]),
            };
            visit(Row { id: &id, time: Timestamp(row.get(1)?), tag: &tag, json })?;
        }
        Ok(())
    }
}

pub(crate) fn has_table(connection: &Connection, table: &str) -> rusqlite::Result<bool> {
    connection.table_exists(None, table)
}
