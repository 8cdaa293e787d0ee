-- The listed threads whose events are not all cached. Every search counts them.
CREATE INDEX threads_unread ON threads (server, project, id, behind, floor, urgency)
    WHERE urgency IS NOT NULL AND (behind OR floor > 0);
