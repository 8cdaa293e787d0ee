//! Finding the groups that threads belong to.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::GroupId;
use super::member::parsed;
use crate::core::{Core, Result};

const OF_THREAD: &str = "SELECT group_id FROM requests CROSS JOIN group_jobs ON request_id = id
    WHERE target = ? AND NOT is_replaced";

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
