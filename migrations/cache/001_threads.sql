CREATE TABLE projects (
    server TEXT NOT NULL,
    id     TEXT NOT NULL,
    -- NULL if its remote is not on GitHub.
    repo   TEXT,
    PRIMARY KEY (server, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE threads (
    key        INTEGER PRIMARY KEY,
    server     TEXT NOT NULL,
    id         TEXT NOT NULL,
    project    TEXT NOT NULL,
    title      TEXT,
    state      TEXT NOT NULL,
    -- Lower comes first in a list. NULL keeps an archived thread out of it.
    urgency    INTEGER,
    updated_at INTEGER NOT NULL,
    -- Differs whenever the thread's entry in Cloudroom's list does.
    version    TEXT NOT NULL,
    -- Whether it changed after its events were last read.
    behind     INTEGER NOT NULL,
    as_of      INTEGER NOT NULL,
    -- The rows with floor < seq <= head are all in `events`.
    floor      INTEGER NOT NULL DEFAULT 0,
    head       INTEGER NOT NULL DEFAULT 0,
    head_id    TEXT,
    UNIQUE (id, server)
) STRICT;

CREATE INDEX threads_in_order ON threads (urgency, updated_at DESC, key DESC, project, state, server);
CREATE INDEX threads_by_age ON threads (server, updated_at);

-- All else that is known of a thread that has been read. It is apart so that lists stay quick.
CREATE TABLE situations (
    key       INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    situation TEXT NOT NULL,
    rewinds   TEXT NOT NULL
) STRICT;

-- A thread's branch and diffstat, as they were read when a turn last ended.
CREATE TABLE turn_ends (
    key     INTEGER PRIMARY KEY REFERENCES threads ON DELETE CASCADE,
    reading TEXT NOT NULL
) STRICT;

-- In the three tables below a row's id is (thread key << 32) + seq, so a thread is one range.
CREATE TABLE events (
    row        INTEGER PRIMARY KEY,
    id         TEXT,
    type       TEXT,
    created_at INTEGER,
    turn       TEXT,
    data       TEXT NOT NULL
) STRICT;

-- The few events that a proof of completion reads.
CREATE TABLE marks (
    row  INTEGER PRIMARY KEY,
    mark TEXT NOT NULL
) STRICT;

-- Prompts and answers, and the title at seq 0.
CREATE VIRTUAL TABLE search USING fts5(
    words, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2'
);

CREATE VIRTUAL TABLE terms USING fts5vocab(search, instance);
