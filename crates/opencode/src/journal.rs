//! Which version of opencode's layout a file has, by the migrations that were applied to it.

use rusqlite::Connection;

use crate::{Error, error::Fault, rows::has_table};

/// The timestamps that begin the ids of opencode's migrations, up to its version 2.2.5. One of
/// them, 20260530232709, was a short-lived second name for 20260511173437.
#[rustfmt::skip]
const KNOWN: &[u64] = &[
    20260127222353, 20260211171708, 20260213144116, 20260225215848, 20260227213759,
    20260228203230, 20260303231226, 20260309230000, 20260312043431, 20260323234822,
    20260410174513, 20260413175956, 20260423070820, 20260427172553, 20260428004200,
    20260501142318, 20260504145000, 20260507164347, 20260510033149, 20260511000411,
    20260511173437, 20260530232709, 20260601010001, 20260601202201, 20260602002951,
    20260602182828, 20260603001617, 20260603040000, 20260603141458, 20260603160727,
    20260604172448, 20260605003541, 20260605042240, 20260611035744, 20260611192811,
    20260612174303, 20260622142730, 20260622170816, 20260622202450,
    // opencode 2
    20260730195856, 20260804233008, 20260805200742, 20260808023530, 20260811161259,
    20260812181746, 20260812213948, 20260819222447, 20260823191254, 20260910120000,
    20260923013825, 20261007190000, 20261010180456, 20261024002554, 20261024175301,
    20261025123711, 20261025154125, 20261026223005, 20261029002625, 20261029073502,
    20261029165540, 20261030054400,
];

/// Drizzle's oldest journal has only milliseconds, whose UTC time is that timestamp.
const FROM_TIME: &str = "strftime('%Y%m%d%H%M%S', created_at / 1000, 'unixepoch')";

/// The timestamp of the newest migration, if every one is known.
pub(crate) fn version(connection: &Connection) -> Result<u64, Fault> {
    let mut newest = None;
    if has_table(connection, "migration")? {
        newest = newest_of(connection, "SELECT id FROM migration")?;
    }
    // opencode itself turns to the older journal only while the current one is empty.
    if newest.is_none() && has_table(connection, "__drizzle_migrations")? {
        let named = connection.column_exists(None, "__drizzle_migrations", "name")?;
        let name = if named { "name" } else { "NULL" };
        let entry = format!("coalesce({name}, {FROM_TIME}, quote(created_at))");
        newest = newest_of(connection, &format!("SELECT {entry} FROM __drizzle_migrations"))?;
    }
    Ok(newest.ok_or(Error::NoJournal)?)
}

fn newest_of(connection: &Connection, query: &str) -> Result<Option<u64>, Fault> {
    let mut newest = None;
    for entry in connection.prepare(query)?.query_map([], |row| row.get::<_, String>(0))? {
        let entry = entry?;
        let timestamp = entry.split('_').next().and_then(|prefix| prefix.parse().ok());
        let known = timestamp.filter(|timestamp| KNOWN.contains(timestamp));
        let unknown = || Error::UnknownMigration(entry.chars().take(80).collect());
        newest = newest.max(Some(known.ok_or_else(unknown)?));
    }
    Ok(newest)
}
