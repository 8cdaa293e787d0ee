-- Groups and their jobs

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
INSERT INTO events_began SELECT coalesce(max(updated_at) + 1, 0) FROM requests;

-- Uploads and checkouts
