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

-- The calls that are offered to workers. The last five columns are set while one is claimed.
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
