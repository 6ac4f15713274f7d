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

-- The calls that are offered to workers. The five columns from `request` on are set while one is claimed.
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
    tenant TEXT NOT NULL,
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

-- The default tenant is the empty text. Another's session and request ids are stored as `TENANT/ID`.
ALTER TABLE session ADD COLUMN tenant TEXT NOT NULL DEFAULT '';
CREATE INDEX session_tenant_idx ON session (tenant, session_id);
CREATE INDEX session_tenant_due_idx ON session (pool, tenant, due_at, id) WHERE due_at IS NOT NULL;
ALTER TABLE session_request ADD COLUMN tenant TEXT NOT NULL DEFAULT '';
CREATE INDEX session_request_tenant_idx ON session_request (tenant, session_id, seq) WHERE pending;

-- The type of the reason in `details`, for counting sessions.
ALTER TABLE session ADD COLUMN reason TEXT;
UPDATE session SET reason = details ->> '$.reason.type'
WHERE status IN ('waiting', 'parked') AND json_valid(details);

-- The id and the title in lower case. SQL folds only ASCII as Abide does, so a session with any other
-- title has null until its row is next written, and every search reads it.
ALTER TABLE session ADD COLUMN search_text TEXT;
UPDATE session SET search_text = lower(id || ' ' || (details ->> '$.title'))
WHERE CASE WHEN json_valid(details) THEN details -> '$.title' END NOT GLOB '*[^] -[^-~]*';

-- The time of the last event, unless the session is running. So a step changes no index.
ALTER TABLE session ADD COLUMN rested_at INTEGER
    GENERATED ALWAYS AS (CASE WHEN status <> 'running' THEN time_updated END) VIRTUAL;
CREATE INDEX session_rested_idx ON session (tenant, status, rested_at, id, search_text)
    WHERE status <> 'running';
CREATE INDEX session_running_idx ON session (tenant, status) WHERE status = 'running';

-- The session's directory, as in `notice`. It is null until the row is next written. While it is null,
-- no list leaves the session out.
ALTER TABLE session ADD COLUMN directory TEXT;

-- A poll finds claimed sessions through their claims, so that it reads none of those that are running.
ALTER TABLE session ADD COLUMN claimed INTEGER NOT NULL DEFAULT 0;
UPDATE session SET claimed = true WHERE session_id IN (SELECT session_id FROM session_execution);
DROP INDEX session_due_idx;
CREATE INDEX session_due_idx ON session (pool, due_at, id) WHERE due_at IS NOT NULL AND NOT claimed;
CREATE INDEX session_execution_expires_idx ON session_execution (expires_at);
-- Whether an append without a fence has come since the claim was taken.
ALTER TABLE session_execution ADD COLUMN has_other_writer INTEGER NOT NULL DEFAULT 0;
CREATE INDEX session_execution_owner_idx ON session_execution (owner, has_other_writer);

-- The remaining tables belong to no session, and no rebuild or deletion touches them.

CREATE TABLE notice (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    directory TEXT NOT NULL,
    root TEXT NOT NULL,
    data TEXT NOT NULL
) STRICT;
CREATE INDEX notice_tenant_idx ON notice (tenant, id);
CREATE INDEX notice_root_idx ON notice (root, id);

-- The last notice of each tenant that has been deleted.
CREATE TABLE notice_horizon (
    tenant TEXT PRIMARY KEY,
    id INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE notice_consumer (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    done_through INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;

-- `cost_micros` covers the responses that have a price, and `unpriced` counts the others.
CREATE TABLE spending (
    tenant TEXT NOT NULL,
    day INTEGER NOT NULL,
    model TEXT NOT NULL,
    directory TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    estimated INTEGER NOT NULL,
    cost_micros INTEGER NOT NULL,
    unpriced INTEGER NOT NULL,
    PRIMARY KEY (tenant, day, model, directory)
) STRICT, WITHOUT ROWID;
