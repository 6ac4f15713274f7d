//! A database with the session `ses_1` and the columns that are read, and what it imports as.

use std::{cell::Cell, path::PathBuf};

use abide_opencode::{Converted, Database};
pub use abide_runner::*;
use abide_testkit::{MemoryStore, ScriptedProvider};
use rusqlite::{Connection, params};
pub use serde_json::{Value, json};
use tempfile::TempDir;

const SCHEMA: &str = "
    CREATE TABLE migration (id TEXT PRIMARY KEY);
    INSERT INTO migration VALUES ('20260127222353_first'), ('20260622202450_last');
    CREATE TABLE session (id, directory, title, revert, time_created);
    INSERT INTO session VALUES ('ses_1', '/srv/app', 'A title', NULL, 500);
    CREATE TABLE message (id, session_id, time_created, data);
    CREATE TABLE part (id, message_id, time_created, data);
    CREATE TABLE session_message (id, session_id, type, seq, time_created, data);
    CREATE TABLE session_input
        (id, session_id, prompt, delivery, admitted_seq, promoted_seq, time_created);
    CREATE TABLE todo (session_id, content, status, position, time_updated);
";

pub struct Fixture {
    folder: TempDir,
    pub sql: Connection,
    /// Each row is one millisecond later than the one before, and has its time in its id.
    clock: Cell<i64>,
    /// The session that is read.
    session: String,
}

impl Fixture {
    pub fn new() -> Self {
        Self::from_tables(SCHEMA)
    }

    /// The rows that the real program wrote, to read the session with this id or title.
    pub fn recorded(tables: &str, name: &str) -> Self {
        let mut fixture = Self::from_tables(tables);
        let find = "SELECT id FROM session_v2 WHERE ? IN (id, title)";
        fixture.session = fixture.sql.query_row(find, [name], |row| row.get(0)).unwrap();
        fixture
    }

    fn from_tables(tables: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let sql = Connection::open(folder.path().join("opencode.db")).unwrap();
        sql.execute_batch(&format!("PRAGMA synchronous = OFF; {tables}")).unwrap();
        Self { folder, sql, clock: Cell::new(999), session: "ses_1".into() }
    }

    pub fn with(sql: &str) -> Self {
        let fixture = Self::new();
        fixture.sql.execute_batch(sql).unwrap();
        fixture
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("opencode.db")
    }

    /// Adds a message in the older layout, and returns its id.
    pub fn message<const N: usize>(&self, data: Value, parts: [Value; N]) -> String {
        let (id, time) = self.next("msg");
        let insert = "INSERT INTO message VALUES (?, 'ses_1', ?, ?)";
        self.sql.execute(insert, params![id, time, data.to_string()]).unwrap();
        for part in parts {
            self.part(&id, &part.to_string());
        }
        id
    }

    pub fn part(&self, message: &str, json: &str) {
        let (id, time) = self.next("prt");
        let insert = "INSERT INTO part VALUES (?, ?, ?, ?)";
        self.sql.execute(insert, params![id, message, time, json]).unwrap();
    }

    pub fn user(&self, said: &str) -> String {
        self.message(json!({"role": "user"}), [text(said)])
    }

    pub fn answer(&self, said: &str) -> String {
        self.message(assistant(json!({"finish": "stop"})), [text(said)])
    }

    /// Adds a message in the newer layout.
    pub fn projected(&self, kind: &str, data: Value) {
        let (id, time) = self.next("msg");
        let insert = "INSERT INTO session_message VALUES (?1, 'ses_1', ?2, ?3, ?3, ?4)";
        self.sql.execute(insert, params![id, kind, time, data.to_string()]).unwrap();
    }

    pub fn read(&self) -> Converted {
        Database::open(self.path()).unwrap().read(&self.session, "default").unwrap()
    }

    /// Also checks what holds of every import: it verifies, it is at rest, and a second one
    /// changes nothing.
    pub async fn import(&self) -> Imported {
        let model = ScriptedProvider::responding(|_| "done".into()).with_origin("local/m");
        let runtime = Runtime::builder(MemoryStore::new()).provider(model.clone());
        let runtime = runtime.start().await.unwrap();
        let Converted { log, blobs, skipped, .. } = self.read();
        let session = runtime.import(&log, blobs, Trust::Data).await.unwrap().session;
        let again = runtime.import(&self.read().log, Vec::new(), Trust::Data).await.unwrap();
        assert_eq!(again.new_events, 0);
        assert_eq!(runtime.verify().await.unwrap().findings, []);
        assert!(matches!(session.info().await.unwrap().status, Status::Idle | Status::Failed));
        let skipped = skipped.iter().map(|it| (it.what, it.count)).collect();
        Imported { session, model, skipped }
    }

    fn next(&self, prefix: &str) -> (String, i64) {
        self.clock.set(self.clock.get() + 1);
        (format!("{prefix}_{}", self.clock.get()), self.clock.get())
    }
}

pub struct Imported {
    pub session: Session,
    pub skipped: Vec<(&'static str, usize)>,
    model: ScriptedProvider,
}

impl Imported {
    pub async fn steps(&self) -> Vec<Assistant> {
        let step = |message: Message| match message.body {
            MessageBody::Assistant(step) => Some(step),
            _ => None,
        };
        self.session.transcript().await.unwrap().into_iter().filter_map(step).collect()
    }

    pub async fn outcome(&self, prompt: &str) -> Outcome {
        self.session.outcome(prompt).await.unwrap()
    }

    /// Continues the session, and returns all that the model then hears before the new prompt.
    pub async fn heard(&self) -> Vec<String> {
        assert!(self.model.requests().is_empty(), "the import started work");
        self.session.prompt("next").await.unwrap().outcome().await.unwrap();
        let block = |block| match block {
            Block::Text { text, .. } => format!("model: {text}"),
            Block::Call { name, input, output, .. } => {
                format!("{name}{} = {output}", Value::Object(input))
            }
            other => format!("{other:?}"),
        };
        let item = |item| match item {
            Item::User { text, .. } => vec![format!("user: {text}")],
            Item::Assistant(blocks) => blocks.into_iter().map(block).collect(),
            Item::System(text) => vec![text],
            other => vec![format!("{other:?}")],
        };
        let mut heard: Vec<String> = self.model.requests()[0].items().flat_map(item).collect();
        assert_eq!(heard.pop().unwrap(), "user: next");
        heard
    }
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// An assistant's message in the older layout, with these fields too.
pub fn assistant(mut fields: Value) -> Value {
    (fields["role"], fields["providerID"], fields["modelID"]) =
        ("assistant".into(), "local".into(), "m".into());
    fields
}

/// The class of each call's error, if it has one.
pub fn call_errors(step: &Assistant) -> Vec<Option<FailureKind>> {
    let error = |call: &Call| match &call.state {
        CallState::Failed { error } => Some(error.kind),
        _ => None,
    };
    step.calls().map(error).collect()
}
