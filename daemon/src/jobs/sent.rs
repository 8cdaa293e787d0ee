//! The work that was sent from one directory, for a caller that has lost track of it.

use std::collections::HashMap;

use rusqlite::{Connection, params};

use super::{GroupId, TaskId};
use crate::core::journal::RequestId;
use crate::core::{Core, Result};

/// Only this many of a directory's newest requests are looked at, since writes share the reader.
const NEWEST_REQUESTS: i64 = 5000;
const OPEN_GROUPS: i64 = 10;

const REQUESTS: &str = "SELECT target, tool, id, group_id, name
    FROM (SELECT request FROM request_directories WHERE directory = ?1 ORDER BY request DESC LIMIT ?2)
    CROSS JOIN requests ON requests.seq = request
    LEFT JOIN group_jobs ON request_id = id
    WHERE directory = ?1 AND target IS NOT NULL AND stage IN ('sending', 'unknown', 'done')
    ORDER BY request";

const GROUPS: &str = "SELECT group_id FROM groups
    CROSS JOIN group_jobs AS job ON group_id = groups.id AND NOT is_replaced
    CROSS JOIN requests ON requests.seq = job.batch
    WHERE is_open AND directory = ? GROUP BY group_id ORDER BY max(job.seq) DESC LIMIT ?";

#[derive(Default)]
pub struct SentWork {
    /// The newest job of each thread or task, by the id of that.
    pub jobs: HashMap<String, SentJob>,
    /// The newest groups that have not ended. None of their jobs need have a thread yet.
    pub open_groups: Vec<GroupId>,
}

pub struct SentJob {
    pub request_id: RequestId,
    pub group: Option<GroupId>,
    pub name: Option<String>,
}

pub(super) async fn read(core: &'static Core, directory: String) -> Result<SentWork> {
    let read = move |db: &Connection| {
        let mut work = SentWork::default();
        let mut requests = db.prepare_cached(REQUESTS)?;
        let mut rows = requests.query(params![directory, NEWEST_REQUESTS])?;
        while let Some(row) = rows.next()? {
            let (target, tool): (String, String) = (row.get(0)?, row.get(1)?);
            if core.turn_started_by(&tool).is_some() || target.starts_with(TaskId::PREFIX) {
                let group = row.get::<_, Option<String>>(3)?.and_then(|id| id.parse().ok());
                work.jobs
                    .insert(target, SentJob { request_id: row.get(2)?, group, name: row.get(4)? });
            }
        }
        let mut groups = db.prepare_cached(GROUPS)?;
        for id in
            groups.query_map(params![directory, OPEN_GROUPS], |row| row.get::<_, String>(0))?
        {
            work.open_groups.extend(id?.parse::<GroupId>());
        }
        Ok(work)
    };
    core.journal.store.read(read).await
}
