-- Format 1 code checks the format only when it opens the database. Before each write it runs one
-- statement, which names a column `clock` without its table. This column makes that name
-- ambiguous, so a format 1 process that is still running can no longer write anything.
-- The column stays null. Later code checks the format in every write, and needs no such step.
ALTER TABLE aggregate ADD COLUMN clock bigint;

-- Leads from the key of a call that takes a callback, or that a worker runs, to the event that accepted the call.
CREATE TABLE session_call (
    session_id bigint NOT NULL,
    seq bigint NOT NULL,
    call_key text COLLATE "C" NOT NULL,
    PRIMARY KEY (session_id, seq)
);
CREATE INDEX session_call_key_idx ON session_call (call_key);

-- The calls that are offered to workers. The five columns from `request` on are set while one is claimed.
CREATE TABLE session_remote_call (
    session_id bigint NOT NULL,
    call_key text COLLATE "C" NOT NULL,
    pool text COLLATE "C" NOT NULL,
    queue text COLLATE "C" NOT NULL,
    tool text COLLATE "C" NOT NULL,
    offered_at bigint NOT NULL,
    request text COLLATE "C",
    worker text COLLATE "C",
    token text COLLATE "C",
    lease bigint,
    renewed_at bigint,
    tenant text COLLATE "C" NOT NULL,
    PRIMARY KEY (session_id, call_key)
);
CREATE INDEX session_remote_call_offered_idx
    ON session_remote_call (pool, queue, offered_at, call_key) WHERE request IS NULL;
CREATE INDEX session_remote_call_claimed_idx
    ON session_remote_call (pool, request) WHERE request IS NOT NULL;

-- Finds sessions by attribute. An entry is the first 200 characters of `KEY:VALUE`.
CREATE TABLE session_attribute (
    session_id bigint NOT NULL,
    entry text COLLATE "C" NOT NULL,
    PRIMARY KEY (session_id, entry)
);
CREATE INDEX session_attribute_entry_idx ON session_attribute (entry, session_id);
-- An entry has U+FFFD for NUL. Backslashes are respelt first, so that only real escapes change.
INSERT INTO session_attribute
SELECT DISTINCT session_id, left(attribute.key || ':' || attribute.value, 200)
FROM (SELECT session_id, details FROM session WHERE details LIKE '%"attributes":{%' OFFSET 0) AS labelled,
    json_each_text(
        replace(replace(details, E'\\\\', E'\\u005c'), E'\\u0000', E'\\ufffd')::json
            -> 'profile' -> 'attributes'
    ) AS attribute;

-- The default tenant is the empty text. Another's session and request ids are stored as `TENANT/ID`.
ALTER TABLE session ADD COLUMN tenant text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX session_tenant_idx ON session (tenant, session_id);
CREATE INDEX session_tenant_due_idx ON session (pool, tenant, due_at, id) WHERE due_at IS NOT NULL;
ALTER TABLE session_request ADD COLUMN tenant text COLLATE "C" NOT NULL DEFAULT '';
CREATE INDEX session_request_tenant_idx ON session_request (tenant, session_id, seq) WHERE pending;

-- The type of the reason in `details`, for counting sessions.
ALTER TABLE session ADD COLUMN reason text;
UPDATE session SET reason = substring(details FROM '"reason":[{]"type":"([a-z-]+)"')
WHERE status IN ('waiting', 'parked');

-- The id and the title in lower case. SQL folds only ASCII as Abide does, so a session with any other
-- title has null until its row is next written, and every search reads it.
ALTER TABLE session ADD COLUMN search_text text COLLATE "C";
UPDATE session SET search_text =
    lower(id || ' ' || substring(details FROM '[}],"title":"([] !#-[^-~]*)","reason":'));

-- The time of the last event, unless the session is running. So a step changes no index.
ALTER TABLE session ADD COLUMN rested_at bigint
    GENERATED ALWAYS AS (CASE WHEN status <> 'running' THEN time_updated END) STORED;
CREATE INDEX session_rested_idx ON session (tenant, status, rested_at, id, search_text, session_id)
    WHERE status <> 'running';
CREATE INDEX session_running_idx ON session (tenant, status) WHERE status = 'running';

-- The session's directory, as in `notice`. It is null until the row is next written. While it is null,
-- no list leaves the session out.
ALTER TABLE session ADD COLUMN directory text COLLATE "C";

-- A poll finds claimed sessions through their claims, so that it reads none of those that are running.
ALTER TABLE session ADD COLUMN claimed boolean NOT NULL DEFAULT false;
UPDATE session SET claimed = true WHERE session_id IN (SELECT session_id FROM session_execution);
DROP INDEX session_due_idx;
CREATE INDEX session_due_idx ON session (pool, due_at, id) WHERE due_at IS NOT NULL AND NOT claimed;
CREATE INDEX session_execution_expires_idx ON session_execution (expires_at);
-- Whether an append without a fence has come since the claim was taken.
ALTER TABLE session_execution ADD COLUMN has_other_writer boolean NOT NULL DEFAULT false;
CREATE INDEX session_execution_owner_idx ON session_execution (owner, has_other_writer);

-- The remaining tables belong to no session, and no rebuild or deletion touches them.

CREATE TABLE notice (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    directory text COLLATE "C" NOT NULL,
    root text COLLATE "C" NOT NULL,
    data text NOT NULL
);
CREATE INDEX notice_tenant_idx ON notice (tenant, id);
CREATE INDEX notice_root_idx ON notice (root, id);

-- The last notice of each tenant that has been deleted.
CREATE TABLE notice_horizon (
    tenant text COLLATE "C" PRIMARY KEY,
    id bigint NOT NULL
);

CREATE TABLE notice_consumer (
    name text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    done_through bigint NOT NULL,
    seen_at bigint NOT NULL,
    state text NOT NULL
);

-- `cost_micros` covers the responses that have a price, and `unpriced` counts the others.
CREATE TABLE spending (
    tenant text COLLATE "C" NOT NULL,
    day bigint NOT NULL,
    model text COLLATE "C" NOT NULL,
    directory text COLLATE "C" NOT NULL,
    input bigint NOT NULL,
    output bigint NOT NULL,
    cache_read bigint NOT NULL,
    cache_write bigint NOT NULL,
    estimated bigint NOT NULL,
    cost_micros bigint NOT NULL,
    unpriced bigint NOT NULL,
    PRIMARY KEY (tenant, day, model, directory)
) WITH (fillfactor = 50);
