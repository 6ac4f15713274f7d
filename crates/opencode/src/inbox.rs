//! Input that was waiting for its turn.

use abide_schema::Delivery;
use rusqlite::Connection;

use crate::{
    convert::Converter,
    error::Fault,
    projected::{self, Said},
    rows::{Select, has_table},
};

/// A prompt's tag is its delivery, and that of other input is its type.
const TAG: &str = "iif(type = 'user', iif(delivery = 'queue', 'queue', 'steer'), type)";

pub(crate) fn read(
    connection: &Connection,
    session: &str,
    converter: &mut Converter,
) -> Result<(), Fault> {
    let Some(select) = select(connection)? else { return Ok(()) };
    select.each(connection, [session], |row| {
        let delivery = match row.tag {
            "queue" => Delivery::Queue,
            "steer" => Delivery::Steer,
            // Abide's inbox holds only prompts, and the model hears this before any of them.
            "synthetic" => return Ok(projected::synthetic(&row, converter)?),
            _ => {
                converter.skip("pending input that is not a message", row.id);
                return Ok(());
            }
        };
        if let Some(said) = row.parse::<Said>(converter) {
            said.prompt(&row, Some(delivery), converter)?;
        }
        Ok(())
    })
}

/// The newest of the tables that have held the inbox.
fn select(connection: &Connection) -> Result<Option<Select<'static>>, Fault> {
    Ok(if has_table(connection, "session_inbox")? {
        let from = "session_inbox WHERE session_id = ? ORDER BY enqueued_seq";
        Some(Select { json: "payload", tag: TAG, from })
    } else if has_table(connection, "session_pending")? {
        let from = "session_pending WHERE session_id = ? ORDER BY admitted_seq";
        Some(Select { json: "data", tag: TAG, from })
    } else if has_table(connection, "session_input")? {
        let from = if connection.column_exists(None, "session_input", "admitted_seq")? {
            "session_input WHERE session_id = ? AND promoted_seq IS NULL ORDER BY admitted_seq"
        } else {
            "session_input WHERE session_id = ? AND promoted_seq IS NULL ORDER BY seq"
        };
        Some(Select { json: "prompt", tag: "iif(delivery = 'queue', 'queue', 'steer')", from })
    } else {
        None
    })
}
