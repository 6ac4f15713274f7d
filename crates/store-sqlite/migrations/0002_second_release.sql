-- Format 1 code checks the format only when it opens the database. Before each write it runs one
-- statement, which names a column `clock` without its table. This column makes that name
-- ambiguous, so a format 1 process that is still running can no longer write anything.
-- The column stays null. Later code checks the format in every write, and needs no such step.
ALTER TABLE aggregate ADD COLUMN clock INTEGER;

-- Leads from the key of a call that takes a callback, or that a worker runs, to the event that accepted the call.
CREATE TABLE session_call (
    session_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    call_key TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX session_call_key_idx ON session_call (call_key);

-- The calls that are offered to workers. The last five columns are set while one is claimed.
CREATE TABLE session_remote_call (
    session_id INTEGER NOT NULL,
    call_key TEXT NOT NULL,
    pool TEXT NOT NULL,
    queue TEXT NOT NULL,
    tool TEXT NOT NULL,
    offered_at INTEGER NOT NULL,
    request TEXT,
    worker TEXT,
    token TEXT,
    lease INTEGER,
    renewed_at INTEGER,
    PRIMARY KEY (session_id, call_key)
) STRICT, WITHOUT ROWID;
CREATE INDEX session_remote_call_offered_idx
    ON session_remote_call (pool, queue, offered_at, call_key) WHERE request IS NULL;
CREATE INDEX session_remote_call_claimed_idx
    ON session_remote_call (pool, request) WHERE request IS NOT NULL;

-- Finds sessions by attribute. An entry is the first 200 characters of `KEY:VALUE`.
CREATE TABLE session_attribute (
    session_id INTEGER NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (session_id, entry)
) STRICT, WITHOUT ROWID;
CREATE INDEX session_attribute_entry_idx ON session_attribute (entry, session_id);
-- An entry has U+FFFD for NUL. Backslashes are respelt first, so that only real escapes change.
INSERT OR IGNORE INTO session_attribute
SELECT session_id, substr(attribute.key || ':' || attribute.value, 1, 200)
FROM session, json_each(
    CASE WHEN json_valid(details)
        THEN replace(replace(details, '\\', '\u005c'), '\u0000', '\ufffd') ELSE '{}' END,
    '$.profile.attributes'
) AS attribute;
