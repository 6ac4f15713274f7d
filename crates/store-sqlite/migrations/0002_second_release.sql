-- Format 1 code checks the format only when it opens the database. Before each write it runs one
-- statement, which names a column `clock` without its table. This column makes that name
-- ambiguous, so a format 1 process that is still running can no longer write anything.
-- The column stays null. Later code checks the format in every write, and needs no such step.
ALTER TABLE aggregate ADD COLUMN clock INTEGER;

-- Leads from the key of a call that takes a callback to the event that accepted the call.
CREATE TABLE session_call (
    session_id INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    call_key TEXT NOT NULL,
    PRIMARY KEY (session_id, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX session_call_key_idx ON session_call (call_key);
