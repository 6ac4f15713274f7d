-- JSON is kept as text, because jsonb reorders keys and refuses an escaped NUL. Tables whose rows
-- change often leave room in each page, so that an update touches no index.

-- The source of session keys and fencing tokens. It only grows.
CREATE SEQUENCE counter;

-- A session's name, and the key that `session_id` holds in every other table.
CREATE TABLE aggregate (
    id bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL
);
CREATE UNIQUE INDEX aggregate_name_idx ON aggregate (name);

CREATE TABLE event (
    session_id bigint NOT NULL,
    seq bigint NOT NULL,
    type text NOT NULL,
    time bigint NOT NULL,
    data text NOT NULL
);
CREATE UNIQUE INDEX event_aggregate_seq_idx ON event (session_id, seq);
CREATE INDEX event_aggregate_type_seq_idx ON event (session_id, type, seq)
    WHERE type = 'session.next.todo.updated.1'
        OR type = 'session.next.compaction.ended.1'
        OR type = 'session.next.compaction.failed.1';

CREATE TABLE session_execution (
    session_id bigint PRIMARY KEY,
    owner text NOT NULL,
    token bigint NOT NULL,
    expires_at bigint NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE blob (
    id text COLLATE "C" PRIMARY KEY,
    bytes bytea NOT NULL
);

CREATE TABLE session_blob (
    session_id bigint NOT NULL,
    blob_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (session_id, blob_id)
);
CREATE INDEX session_blob_blob_idx ON session_blob (blob_id);

-- The remaining tables are projections of the log.

CREATE TABLE session (
    session_id bigint PRIMARY KEY,
    id text COLLATE "C" NOT NULL,
    pool text COLLATE "C" NOT NULL,
    status text NOT NULL,
    due_at bigint,
    head bigint NOT NULL,
    phase text NOT NULL,
    usage text NOT NULL,
    time_updated bigint NOT NULL,
    details text NOT NULL,
    -- Not projected: a node has set the session aside, until this time or another head.
    reserved_until bigint,
    reserved_head bigint
) WITH (fillfactor = 70);
CREATE INDEX session_due_idx ON session (pool, due_at, id) WHERE due_at IS NOT NULL;

CREATE TABLE session_input (
    session_id bigint NOT NULL,
    id text COLLATE "C" NOT NULL,
    delivery text NOT NULL,
    admitted_seq bigint NOT NULL,
    time_created bigint NOT NULL,
    promoted_seq bigint,
    cancelled_seq bigint,
    wake_pending boolean NOT NULL,
    verdict text,
    prompt text NOT NULL,
    PRIMARY KEY (session_id, id)
);
CREATE UNIQUE INDEX session_input_session_admitted_seq_idx
    ON session_input (session_id, admitted_seq);
CREATE UNIQUE INDEX session_input_session_promoted_seq_idx
    ON session_input (session_id, promoted_seq) WHERE promoted_seq IS NOT NULL;
CREATE INDEX session_input_session_pending_delivery_seq_idx
    ON session_input (session_id, delivery, admitted_seq)
    WHERE promoted_seq IS NULL AND cancelled_seq IS NULL;

CREATE TABLE session_message (
    session_id bigint NOT NULL,
    seq bigint NOT NULL,
    type text NOT NULL,
    source_seq bigint
);
CREATE UNIQUE INDEX session_message_session_seq_idx ON session_message (session_id, seq);
CREATE INDEX session_message_session_type_seq_idx ON session_message (session_id, type, seq)
    WHERE type <> 'assistant';

CREATE TABLE session_request (
    session_id bigint NOT NULL,
    seq bigint NOT NULL,
    id text COLLATE "C" NOT NULL,
    pending boolean NOT NULL,
    data text NOT NULL,
    PRIMARY KEY (session_id, seq)
);
CREATE UNIQUE INDEX session_request_id_idx ON session_request (id);
CREATE INDEX session_request_pending_idx ON session_request (session_id, seq) WHERE pending;

CREATE TABLE session_recovery (
    session_id bigint NOT NULL,
    seq bigint NOT NULL,
    attempt bigint NOT NULL,
    phase text NOT NULL,
    wake_pending boolean NOT NULL,
    recovery_error text,
    PRIMARY KEY (session_id, seq)
);

CREATE TABLE session_context_epoch (
    session_id bigint PRIMARY KEY,
    seq bigint NOT NULL,
    version bigint NOT NULL,
    state text NOT NULL
);
