-- Groups and their jobs

CREATE TABLE groups (
    id           TEXT PRIMARY KEY,
    server       TEXT NOT NULL,
    label        TEXT,
    max_parallel INTEGER,
    -- Rises with each batch that adds to it.
    revision     INTEGER NOT NULL,
    -- Whether the scheduler has anything left to do for it.
    is_open      INTEGER NOT NULL
) STRICT;

CREATE INDEX groups_open ON groups (id) WHERE is_open;

-- A job has a row in `requests` only once it has been sent. Until then its instruction is one of the
-- `texts` of its batch.
CREATE TABLE group_jobs (
    seq         INTEGER PRIMARY KEY,
    request_id  TEXT NOT NULL UNIQUE,
    group_id    TEXT NOT NULL REFERENCES groups,
    -- The request that added it. That row's note is the caller's policy.
    batch       INTEGER NOT NULL REFERENCES requests,
    name        TEXT NOT NULL,
    title       TEXT,
    repo        TEXT,
    provider    TEXT,
    model       TEXT,
    -- A JSON list of the jobs that it depends on.
    waits_on    TEXT NOT NULL,
    -- Where it stands for as long as it has not been delivered, and why.
    state       TEXT NOT NULL,
    reason      TEXT,
    -- A stop has asked that it not be sent.
    is_stopped  INTEGER NOT NULL DEFAULT 0,
    -- A retry has taken over its name.
    is_replaced INTEGER NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL
) STRICT;

CREATE UNIQUE INDEX group_jobs_by_name ON group_jobs (group_id, name) WHERE NOT is_replaced;
CREATE INDEX group_jobs_with_text ON group_jobs (created_at) WHERE title IS NOT NULL;

-- The requests that were made from each directory. It is not an index, since building one reads the
-- whole journal while the first write waits. Of the requests made so far, it gets only the newest.
CREATE TABLE request_directories (
    directory TEXT NOT NULL,
    request   INTEGER NOT NULL REFERENCES requests,
    PRIMARY KEY (directory, request)
) STRICT, WITHOUT ROWID;

INSERT INTO request_directories SELECT directory, seq FROM requests ORDER BY seq DESC LIMIT 5000;

-- Job, group and consent events. They are deleted after 7 days.
CREATE TABLE events (
    position   INTEGER PRIMARY KEY AUTOINCREMENT,
    -- The kind of event, and the id of its job or group.
    subject    TEXT NOT NULL,
    state      TEXT NOT NULL,
    event      TEXT NOT NULL,
    -- 0 where a group is under way again, which is only noted.
    is_shown   INTEGER NOT NULL,
    -- Whether the hook has yet to hear of it.
    is_due     INTEGER NOT NULL,
    -- How often the hook has failed on it.
    failures   INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL
) STRICT;

CREATE INDEX events_by_subject ON events (subject);
CREATE INDEX events_due ON events (position) WHERE is_due;

-- When the journal began to keep events. Endings from before then are not news.
CREATE TABLE events_began (at INTEGER NOT NULL) STRICT;
INSERT INTO events_began SELECT coalesce(max(updated_at) + 1, 0) FROM requests WHERE ending IS NULL;

-- Uploads and checkouts

-- Where Cloudroom keeps a file that was uploaded, so that a retry does not upload it again. A row is
-- deleted after 30 days.
CREATE TABLE uploads (
    server     TEXT NOT NULL,
    -- The request that attached it. For the jobs of a batch, that is the batch.
    request_id TEXT NOT NULL,
    project    TEXT NOT NULL,
    -- A digest of its name and content.
    digest     TEXT NOT NULL,
    path       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (server, request_id, project, digest)
) STRICT, WITHOUT ROWID;
