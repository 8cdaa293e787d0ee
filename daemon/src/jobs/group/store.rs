//! Changing the tables of groups. Each function runs within its caller's transaction.

use std::sync::Arc;

use roomd_proto::event::{Announcement, Event};
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Result, params};
use serde_json::Value;

use super::member::{parsed, select_members};
use super::{Dependency, GroupId, JobName, Member};
use crate::core::caller::CallerIdentity;
use crate::core::journal::RequestId;
use crate::core::store::Json;
use crate::core::{Core, clock};
use crate::jobs::{JobStatus, State};

pub struct Group {
    pub server: String,
    pub label: Option<String>,
    pub max_parallel: Option<usize>,
    /// Rises with each batch that adds to it.
    pub revision: i64,
    pub members: Vec<Member>,
}

/// The jobs of one batch.
pub struct Addition {
    /// `None` makes a new group.
    pub group: Option<GroupId>,
    pub batch: RequestId,
    pub server: String,
    pub label: Option<String>,
    pub max_parallel: Option<usize>,
    pub jobs: Vec<NewJob>,
    /// Of jobs outside the group that have ended, by the id that the batch gave. By the time that a
    /// job is due, their thread may have a newer message.
    pub answers: Vec<(String, Arc<str>)>,
}

pub struct NewJob {
    pub name: JobName,
    pub request_id: RequestId,
    pub title: String,
    pub repo: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub waits_on: Vec<Dependency>,
    /// What its launcher needs in order to send it.
    pub instruction: Value,
}

/// The request that added some jobs.
pub struct Batch {
    pub id: RequestId,
    pub identity: CallerIdentity,
    /// What its caller may do, in the backend's own form.
    pub policy: Value,
}

/// A job takes the place of any other of its name. `batch_seq` is the `seq` of the batch's request.
pub fn add(core: &Core, db: &Connection, batch_seq: i64, addition: Addition) -> Result<GroupId> {
    let Addition { group, batch, server, label, max_parallel, jobs, answers } = addition;
    let id = match group {
        Some(id) => id,
        None => free_id(db, label.as_deref(), &batch)?,
    };
    db.prepare_cached(
        "INSERT INTO groups (id, server, label, max_parallel, revision, is_open)
         VALUES (?1, ?2, ?3, ?4, 1, 1)
         ON CONFLICT DO UPDATE SET label = coalesce(?3, label), revision = revision + 1,
             max_parallel = coalesce(?4, max_parallel), is_open = 1",
    )?
    .execute(params![&*id, server, label, max_parallel.map(|limit| limit as i64)])?;

    let mut replace = db.prepare_cached(
        "UPDATE group_jobs SET is_replaced = 1 WHERE group_id = ? AND name = ? AND NOT is_replaced",
    )?;
    let mut insert = db.prepare_cached(
        "INSERT INTO group_jobs
             (request_id, group_id, batch, name, title, repo, provider, model, waits_on, state, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?)",
    )?;
    let mut keep = db.prepare_cached("REPLACE INTO texts VALUES (?, ?, ?, ?)")?;
    let now = clock::now();
    for job in jobs {
        let NewJob { name, request_id, title, repo, provider, model, waits_on, instruction } = job;
        replace.execute([&*id, &*name])?;
        let waits_on = Json(waits_on);
        insert.execute(params![
            request_id, &*id, batch_seq, &*name, title, repo, provider, model, waits_on, now
        ])?;
        keep.execute(params![batch_seq, instruction_kind(&name), now, instruction])?;
    }
    for (job, answer) in answers {
        keep.execute(params![batch_seq, answer_kind(&job), now, answer])?;
    }
    announce(core, db, &id, label, State::Running)?;
    Ok(id)
}

fn free_id(db: &Connection, label: Option<&str>, batch: &RequestId) -> Result<GroupId> {
    let mut taken = db.prepare_cached("SELECT 1 FROM groups WHERE id = ?")?;
    for id in GroupId::candidates(label, batch) {
        if !taken.exists([&*id])? {
            return Ok(id);
        }
    }
    Err(rusqlite::Error::QueryReturnedNoRows)
}

fn instruction_kind(name: &JobName) -> String {
    format!("job {name}")
}

fn answer_kind(job: &str) -> String {
    format!("answer of {job}")
}

pub fn read(db: &Connection, id: &GroupId) -> Result<Group> {
    // The revision is read first, so it is never newer than the members.
    let query = "SELECT server, label, max_parallel, revision FROM groups WHERE id = ?";
    let (server, label, max_parallel, revision): (_, _, Option<u32>, _) =
        db.prepare_cached(query)?.query_row([&**id], |row| row.try_into())?;
    let max_parallel = max_parallel.map(|limit| limit as usize);
    let members = select_members(db, id)?;
    Ok(Group { server, label, max_parallel, revision, members })
}

/// The groups for which the scheduler has something left to do, oldest first.
pub fn open_ids(db: &Connection) -> Result<Vec<GroupId>> {
    let query = "SELECT id FROM groups INDEXED BY groups_open WHERE is_open ORDER BY rowid";
    db.prepare_cached(query)?.query_map([], |row| parsed(row, 0))?.collect()
}

/// How many jobs of this server may yet be sent.
pub fn count_pending(db: &Connection, server: &str) -> Result<usize> {
    let mut count = 0;
    for id in open_ids(db)? {
        let members = select_members(db, &id)?;
        count += members.iter().filter(|it| it.server == server && it.is_pending()).count();
    }
    Ok(count)
}

pub fn batch(db: &Connection, seq: i64) -> Result<Batch> {
    let query = "SELECT id, client, directory, note FROM requests WHERE seq = ?";
    let (id, client, directory, policy) =
        db.prepare_cached(query)?.query_row([seq], |row| row.try_into())?;
    Ok(Batch { id, identity: CallerIdentity { client, directory }, policy })
}

/// `None` once it has been forgotten, as every prompt is.
pub fn instruction(db: &Connection, member: &Member) -> Result<Option<Value>> {
    text(db, member.batch, instruction_kind(&member.name))
}

/// One of [`Addition::answers`].
pub fn kept_answer(db: &Connection, batch: i64, job: &str) -> Result<Option<Arc<str>>> {
    text(db, batch, answer_kind(job))
}

fn text<T: FromSql>(db: &Connection, batch: i64, kind: String) -> Result<Option<T>> {
    db.prepare_cached("SELECT text FROM texts WHERE request = ? AND kind = ?")?
        .query_row(params![batch, kind], |row| row.get(0))
        .optional()
}

pub fn mark_stopped(db: &Connection, request: &RequestId) -> Result<()> {
    let update = "UPDATE group_jobs SET is_stopped = 1 WHERE request_id = ?";
    db.prepare_cached(update)?.execute([request]).map(drop)
}

/// Records where an unsent job stands, and announces a change of state.
pub fn set_status(core: &Core, db: &Connection, member: &Member, status: &JobStatus) -> Result<()> {
    db.prepare_cached("UPDATE group_jobs SET state = ?, reason = ? WHERE request_id = ?")?
        .execute(params![<&str>::from(status.state), status.error, member.request_id])?;
    if member.status().state == status.state {
        return Ok(());
    }
    let job = Announcement {
        state: status.state,
        request_id: Some(member.request_id.to_string()),
        thread_id: member.thread_id.as_ref().map(ToString::to_string),
        group: Some(member.group.to_string()),
        name: Some(member.name.to_string()),
        title: member.title.clone(),
        ..Announcement::default()
    };
    core.events.announce(db, Event::Job(job))
}

/// Announces the state of a group as it was at `revision`, and closes it if there is nothing left
/// to do. Does nothing if a batch has added to it since.
pub fn set_state(
    core: &Core,
    db: &Connection,
    (id, revision): (&GroupId, i64),
    state: State,
    is_open: bool,
) -> Result<()> {
    let update = "UPDATE groups SET is_open = ? WHERE id = ? AND revision = ? RETURNING label";
    let values = params![is_open, &**id, revision];
    match db.prepare_cached(update)?.query_row(values, |row| row.get(0)).optional()? {
        Some(label) => announce(core, db, id, label, state),
        None => Ok(()),
    }
}

fn announce(
    core: &Core,
    db: &Connection,
    id: &GroupId,
    title: Option<String>,
    state: State,
) -> Result<()> {
    let group = Announcement { state, group: Some(id.to_string()), title, ..Default::default() };
    core.events.announce(db, Event::Group(group))
}
