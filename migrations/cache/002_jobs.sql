-- A job now includes its background work, so states and marks are worked out again.
DELETE FROM situations;
DELETE FROM turn_ends;
DELETE FROM threads;
DELETE FROM events;
DELETE FROM marks;
INSERT INTO search (search) VALUES ('delete-all');

-- The message that a wait on a thread id follows.
CREATE TABLE waits (
    -- The call's id and the thread's.
    wait    TEXT NOT NULL UNIQUE,
    message TEXT NOT NULL
) STRICT;

-- The listed threads whose events are not all cached. Every search counts them.
CREATE INDEX threads_unread ON threads (server, project, id, behind, floor, head, urgency)
    WHERE urgency IS NOT NULL AND (behind OR floor > 0 OR head = 0);
