//! Finding the groups that threads belong to, and jobs by their names.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::member::parsed;
use super::{GroupId, JobName};
use crate::core::{Core, Result};

const OF_THREAD: &str = "SELECT group_id FROM requests CROSS JOIN group_jobs ON request_id = id
    WHERE target = ? AND NOT is_replaced";

/// Names have no index of their own, so only the newest jobs are searched.
const NAMED: &str = "SELECT request_id, is_open FROM group_jobs AS job
    CROSS JOIN groups ON groups.id = group_id
    WHERE job.seq > (SELECT max(seq) FROM group_jobs) - 1000
        AND name = ? AND server = ? AND NOT is_replaced
    ORDER BY job.seq DESC";

/// The request ids of the jobs with this name in open groups, or else that of the newest one.
pub async fn jobs_named(core: &Core, server: &str, name: JobName) -> Result<Vec<String>> {
    let server = server.to_owned();
    let read = move |db: &Connection| {
        let mut named = db.prepare_cached(NAMED)?;
        let jobs = named.query_map([&*name, &*server], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut jobs: Vec<(String, bool)> = jobs.collect::<rusqlite::Result<_>>()?;
        if jobs.iter().any(|(_, is_open)| *is_open) {
            jobs.retain(|(_, is_open)| *is_open);
        } else {
            jobs.truncate(1);
        }
        Ok(jobs.into_iter().map(|(id, _)| id).collect())
    };
    core.journal.store.read(read).await
}

/// The groups with a job in one of these threads.
pub async fn of_threads(core: &Core, threads: Vec<String>) -> Result<BTreeSet<GroupId>> {
    let read = move |db: &Connection| {
        let mut groups = BTreeSet::new();
        let mut of_thread = db.prepare_cached(OF_THREAD)?;
        for thread in &threads {
            for group in of_thread.query_map([thread], |row| parsed(row, 0))? {
                groups.insert(group?);
            }
        }
        Ok(groups)
    };
    core.journal.store.read(read).await
}
