//! A session that both opencode 1 and opencode 2 hold.
//!
//! opencode 2 copies each session to `session_message` once, and leaves `message` as it is. The
//! originals are read in place of the copies: they hold more, and they give the same log as before
//! the upgrade, so a second import finds the session unchanged.

use abide_schema::Timestamp;
use rusqlite::{Connection, OptionalExtension};

use crate::{
    classic,
    convert::Converter,
    error::Fault,
    projected::{self, Start},
    rows::has_table,
};

/// The last copy. It keeps its original's id and time, and rows that were split off it share the
/// time.
const LAST_COPY: &str = "
    SELECT max(seq), time_created FROM session_message
    WHERE session_id = ?1 AND time_created = (
        SELECT time_created FROM session_message
        WHERE session_id = ?1 AND id IN (SELECT id FROM message WHERE session_id = ?1)
        ORDER BY seq DESC LIMIT 1)
    GROUP BY time_created";

const WENT_ON: &str = "
    SELECT EXISTS (SELECT 1 FROM session_message WHERE session_id = ? AND seq > ?
        AND type NOT IN ('system', 'idle', 'agent-switched', 'model-switched'))";

/// Reads the history of a session of opencode 2, which may have begun in opencode 1.
pub(crate) fn read(
    connection: &Connection,
    session: &str,
    converter: &mut Converter,
) -> Result<(), Fault> {
    if !has_table(connection, "message")? {
        return projected::read(connection, session, Start::AfterSeq(i64::MIN), converter);
    }
    let last_copy = connection.query_row(LAST_COPY, [session], |row| row.try_into()).optional()?;
    let (seq, time): (i64, i64) = last_copy.unwrap_or((i64::MIN, i64::MIN));
    let went_on: bool = connection.query_row(WENT_ON, (session, seq), |row| row.get(0))?;
    // The later turns of opencode 1 are then no part of the conversation that went on.
    classic::read(connection, session, went_on.then_some(Timestamp(time)), converter)?;
    projected::read(connection, session, Start::AfterSeq(seq), converter)
}
