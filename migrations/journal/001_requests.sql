-- One row per write that got as far as asking for consent or leaving the machine.
CREATE TABLE requests (
    seq         INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL,
    server      TEXT NOT NULL,
    tool        TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    client      TEXT NOT NULL,
    directory   TEXT NOT NULL,
    target      TEXT,
    -- Its order among the writes to its target. A request that is tried again moves to the end.
    place       INTEGER NOT NULL,
    stage       TEXT NOT NULL,
    -- What the tool needs in order to look for the outcome.
    note        TEXT NOT NULL DEFAULT 'null',
    -- The result, less the fields that quote a prompt.
    result      TEXT,
    -- Why it failed, or why its outcome is not known.
    reason      TEXT,
    -- Whether the agent got a definite answer.
    answered    INTEGER NOT NULL DEFAULT 0,
    -- How the work that it started ended, once that is proved.
    ending      TEXT,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    UNIQUE (id, server)
) STRICT;

CREATE INDEX requests_unanswered ON requests (fingerprint) WHERE NOT answered;
CREATE INDEX requests_by_target ON requests (target, server, place);
CREATE INDEX requests_unended ON requests (updated_at) WHERE ending IS NULL;

-- Ids under which a careless retry continued an earlier request.
CREATE TABLE aliases (
    id      TEXT NOT NULL,
    server  TEXT NOT NULL,
    request INTEGER NOT NULL REFERENCES requests,
    PRIMARY KEY (id, server)
) STRICT, WITHOUT ROWID;

-- Whatever may hold a prompt or an answer. It is deleted after 30 days.
CREATE TABLE texts (
    request    INTEGER NOT NULL REFERENCES requests,
    kind       TEXT NOT NULL,
    written_at INTEGER NOT NULL,
    text       TEXT NOT NULL,
    PRIMARY KEY (request, kind)
) STRICT;

CREATE INDEX texts_by_age ON texts (written_at);

CREATE TABLE consents (
    request    INTEGER PRIMARY KEY REFERENCES requests,
    digest     TEXT NOT NULL,
    question   TEXT NOT NULL,
    -- NULL until the person has answered.
    verdict    TEXT,
    expires_at INTEGER NOT NULL
) STRICT;

-- Local tasks. A row that has not ended, and that no run owns, was cut short by a crash.
CREATE TABLE tasks (
    id         TEXT PRIMARY KEY,
    -- Its place in the order in which tasks ended, or NULL.
    ended      INTEGER,
    -- It is deleted when this many later tasks have ended, or after 30 days.
    history    INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    summary    TEXT NOT NULL,
    output     TEXT NOT NULL
) STRICT;
