//! The file, and which of its tables a session is read from.

use std::path::Path;

use abide_schema::{Profile, SessionId, Timestamp, Todo, TodoStatus};
use rusqlite::{
    Connection, OpenFlags, OptionalExtension,
    hooks::{AuthAction, AuthContext, Authorization},
};

use crate::{
    Converted, Error, classic,
    convert::Converter,
    error::Fault,
    inbox, journal,
    projected::{self, Start},
    rows::has_table,
    upgrade,
};

/// All that can be read. Other tables hold opencode's keys and tokens.
const TABLES: [&str; 13] = [
    "migration",
    "__drizzle_migrations",
    "session",
    "message",
    "part",
    "session_message",
    "session_input",
    "todo",
    "session_v2",
    "session_part",
    "session_inbox",
    "session_pending",
    "blob",
];

/// An opencode database, open for reading. opencode may go on using it meanwhile.
///
/// Its methods block.
#[derive(Debug)]
pub struct Database {
    connection: Connection,
    version: u64,
}

impl Database {
    /// Opens the file, and refuses it unless every migration in its journal is known.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::connect(path.as_ref()).map_err(|Fault(error)| error)
    }

    /// The timestamp of its newest migration, as `YYYYMMDDHHMMSS`.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The ids of its sessions, oldest first.
    pub fn sessions(&self) -> Result<Vec<String>, Error> {
        self.ids().map_err(|Fault(error)| error)
    }

    /// One session as the log of a session of `pool`, from one snapshot of the file.
    ///
    /// Its first event has opencode's directory, and its title as the attribute `opencode.title`.
    /// A session with more than 256 MiB of text and images is refused.
    pub fn read(&self, id: &str, pool: &str) -> Result<Converted, Error> {
        self.convert(id, pool).map_err(|Fault(error)| error)
    }

    fn connect(path: &Path) -> Result<Self, Fault> {
        // SQLite gives a meaning of its own to `:memory:` and to a name that begins with `file:`.
        let path = Path::new(".").join(path);
        let mut connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.authorizer(Some(authorize))?;
        Ok(Self { version: journal::version(&connection)?, connection })
    }

    fn ids(&self) -> Result<Vec<String>, Fault> {
        // opencode 2 copies the sessions in the background, and opencode 1 can still add some.
        let tables = match (
            has_table(&self.connection, "session")?,
            has_table(&self.connection, "session_v2")?,
        ) {
            (true, true) => {
                "(SELECT id, time_created FROM session UNION ALL SELECT id, time_created FROM session_v2)"
            }
            (false, true) => "session_v2",
            (_, false) => "session",
        };
        let query = format!("SELECT id FROM {tables} GROUP BY id ORDER BY min(time_created), id");
        let mut ids = self.connection.prepare(&query)?;
        Ok(ids.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    fn convert(&self, id: &str, pool: &str) -> Result<Converted, Fault> {
        let snapshot = self.connection.unchecked_transaction()?;
        let mut converter;
        if let Some(header) = Header::read(&snapshot, "session_v2", id)? {
            converter = header.begin(&snapshot, id, pool)?;
            upgrade::read(&snapshot, id, &mut converter)?;
        } else {
            let header = Header::read(&snapshot, "session", id)?
                .ok_or(rusqlite::Error::QueryReturnedNoRows)?;
            converter = header.begin(&snapshot, id, pool)?;
            let until = classic::read(&snapshot, id, None, &mut converter)?;
            projected::read(&snapshot, id, Start::AfterTime(until), &mut converter)?;
        }
        inbox::read(&snapshot, id, &mut converter)?;
        read_todos(&snapshot, id, &mut converter)?;
        Ok(converter.finish()?)
    }
}

/// SQLite enforces this, so not even a view under a history table's name leads to a secret.
fn authorize(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Read { table_name, .. } if TABLES.contains(&table_name) => Authorization::Allow,
        AuthAction::Select | AuthAction::Function { .. } | AuthAction::Transaction { .. } => {
            Authorization::Allow
        }
        _ => Authorization::Deny,
    }
}

/// A session's own row.
struct Header {
    directory: String,
    title: Option<String>,
    created: Timestamp,
    has_undo: bool,
}

impl Header {
    fn read(connection: &Connection, table: &str, id: &str) -> Result<Option<Self>, Fault> {
        const COLUMNS: &str = "directory, substr(title, 1, 1000), time_created, revert IS NOT NULL";
        if !has_table(connection, table)? {
            return Ok(None);
        }
        let query = format!("SELECT {COLUMNS} FROM {table} WHERE id = ?");
        let header = connection.query_row(&query, [id], |row| {
            let (directory, title, created, has_undo) = row.try_into()?;
            Ok(Self { directory, title, created: Timestamp(created), has_undo })
        });
        Ok(header.optional()?)
    }

    fn begin<'db>(
        self,
        connection: &'db Connection,
        id: &str,
        pool: &str,
    ) -> Result<Converter<'db>, Error> {
        let mut profile = Profile::new(id.parse::<SessionId>().map_err(Error::invalid)?, pool);
        profile.setup.directory = Some(self.directory.into());
        profile.attributes.extend(self.title.map(|title| ("opencode.title".into(), title)));
        let mut converter = Converter::new(connection, profile, self.created)?;
        if self.has_undo {
            converter.skip("an undo that was still staged, whose messages are kept", id);
        }
        Ok(converter)
    }
}

fn read_todos(connection: &Connection, id: &str, converter: &mut Converter) -> Result<(), Fault> {
    const QUERY: &str =
        "SELECT content, status, time_updated FROM todo WHERE session_id = ? ORDER BY position";
    if !has_table(connection, "todo")? {
        return Ok(());
    }
    let mut todos = Vec::new();
    let mut updated = None;
    for row in connection.prepare(QUERY)?.query_map([id], |row| row.try_into())? {
        let (text, status, time): (String, String, i64) = row?;
        converter.spend(text.len())?;
        // A model wrote the status, and opencode takes any word.
        let status = serde_json::from_value(status.into()).unwrap_or(TodoStatus::Pending);
        todos.push(Todo::new(text, status));
        updated = updated.max(Some(Timestamp(time)));
    }
    if let Some(time) = updated {
        converter.log.todos(todos, time);
    }
    Ok(())
}
