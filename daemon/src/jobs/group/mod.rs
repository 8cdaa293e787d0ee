//! A group is a set of named jobs that are started, followed and stopped together.

mod member;
mod names;
mod search;
pub mod store;
pub mod unsent;

pub use self::member::{Dependency, Member, existing_member, member_of, members, visible_members};
pub use self::names::{GroupId, JobName};
pub use self::search::{jobs_named, of_threads};
use crate::core::{Code, Core, Error, Result};

/// The most jobs in a group, not counting those that a retry has replaced.
pub const MAX_JOBS: usize = 100;

pub fn unknown(id: &GroupId) -> Error {
    Error::new(Code::UnknownId, format!("roomd has no group {id}."))
}

/// The groups that the scheduler has not finished with.
pub async fn open_ids(core: &Core) -> Result<Vec<GroupId>> {
    core.journal.store.read(store::open_ids).await
}

/// The request ids of jobs that begin with `start`, whether or not they have been sent.
pub async fn job_ids_starting(core: &Core, start: String, limit: usize) -> Result<Vec<String>> {
    let read = move |db: &rusqlite::Connection| {
        let query = "SELECT request_id FROM group_jobs
            WHERE request_id >= lower(?1) AND request_id < lower(?1) || '~' LIMIT ?2";
        db.prepare_cached(query)?.query_map((start, limit as i64), |row| row.get(0))?.collect()
    };
    core.journal.store.read(read).await
}

/// The ids that begin with `start`, in order.
pub async fn ids_starting(core: &Core, start: String, limit: usize) -> Result<Vec<String>> {
    let read = move |db: &rusqlite::Connection| {
        let query = "SELECT id FROM groups WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id LIMIT ?2";
        db.prepare_cached(query)?.query_map((start, limit as i64), |row| row.get(0))?.collect()
    };
    core.journal.store.read(read).await
}
