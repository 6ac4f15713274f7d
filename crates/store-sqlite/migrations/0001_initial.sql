-- The source of session keys and fencing tokens. It only grows.
CREATE TABLE counter (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    value INTEGER NOT NULL
) STRICT;
INSERT INTO counter VALUES (1, 0);

-- A session's name, and the key that `session_id` holds in every other table.
CREATE TABLE aggregate (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX aggregate_name_idx ON aggregate (name);

CREATE TABLE event (
    session_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    time INTEGER NOT NULL,
    data TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX event_aggregate_seq_idx ON event (session_id, seq);
-- With IN, every insert would build a temporary table of these types.
CREATE INDEX event_aggregate_type_seq_idx ON event (session_id, type, seq)
    WHERE type = 'session.next.todo.updated.1'
        OR type = 'session.next.compaction.ended.1'
        OR type = 'session.next.compaction.failed.1';

CREATE TABLE session_execution (
    session_id INTEGER PRIMARY KEY,
    owner TEXT NOT NULL,
    token INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE blob (
    id TEXT PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

CREATE TABLE session_blob (
    session_id INTEGER NOT NULL,
    blob_id TEXT NOT NULL,
    PRIMARY KEY (session_id, blob_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX session_blob_blob_idx ON session_blob (blob_id);

-- The remaining tables are projections of the log.

CREATE TABLE session (
    session_id INTEGER PRIMARY KEY,
    id TEXT NOT NULL,
    pool TEXT NOT NULL,
    status TEXT NOT NULL,
    due_at INTEGER,
    head INTEGER NOT NULL,
    phase TEXT NOT NULL,
    usage TEXT NOT NULL,
    time_updated INTEGER NOT NULL,
    details TEXT NOT NULL
) STRICT;
CREATE INDEX session_due_idx ON session (pool, due_at, id) WHERE due_at IS NOT NULL;

CREATE TABLE session_input (
    session_id INTEGER NOT NULL,
    id TEXT NOT NULL,
    delivery TEXT NOT NULL,
    admitted_seq INTEGER NOT NULL,
    time_created INTEGER NOT NULL,
    promoted_seq INTEGER,
    cancelled_seq INTEGER,
    wake_pending INTEGER NOT NULL,
    verdict TEXT,
    prompt TEXT NOT NULL,
    PRIMARY KEY (session_id, id)
) STRICT;
CREATE UNIQUE INDEX session_input_session_admitted_seq_idx
    ON session_input (session_id, admitted_seq);
CREATE UNIQUE INDEX session_input_session_promoted_seq_idx
    ON session_input (session_id, promoted_seq) WHERE promoted_seq IS NOT NULL;
CREATE INDEX session_input_session_pending_delivery_seq_idx
    ON session_input (session_id, delivery, admitted_seq)
    WHERE promoted_seq IS NULL AND cancelled_seq IS NULL;

CREATE TABLE session_message (
    session_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    source_seq INTEGER
) STRICT;
CREATE UNIQUE INDEX session_message_session_seq_idx ON session_message (session_id, seq);
CREATE INDEX session_message_session_type_seq_idx ON session_message (session_id, type, seq)
    WHERE type <> 'assistant';

CREATE TABLE session_request (
    session_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    id TEXT NOT NULL,
    pending INTEGER NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
) STRICT;
CREATE UNIQUE INDEX session_request_id_idx ON session_request (id);
CREATE INDEX session_request_pending_idx ON session_request (session_id, seq) WHERE pending;

CREATE TABLE session_recovery (
    session_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    phase TEXT NOT NULL,
    wake_pending INTEGER NOT NULL,
    recovery_error TEXT,
    PRIMARY KEY (session_id, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE session_context_epoch (
    session_id INTEGER PRIMARY KEY,
    seq INTEGER NOT NULL,
    version INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;
