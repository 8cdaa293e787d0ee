//! The `tasks` table of the journal.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::task::{Summary, Task};
use crate::core::journal::text_cutoff;
use crate::core::store::{Json, json_column};

/// Each task keeps the `history` of the agent that dispatched it, so that one agent's short history
/// never deletes another's result.
pub fn add(db: &Connection, task: &Task, history: u32) -> Result<()> {
    db.prepare_cached("INSERT INTO tasks VALUES (?, NULL, ?, 0, '', '')")?
        .execute(params![&*task.summary.id, history])?;
    save(db, task)
}

pub fn save(db: &Connection, Task { summary, output }: &Task) -> Result<()> {
    let has_ended = summary.state.has_ended();
    let mut update = db.prepare_cached(
        "UPDATE tasks SET summary = ?, output = ?, updated_at = ?,
             ended = iif(?, (SELECT coalesce(max(ended), 0) + 1 FROM tasks), NULL)
         WHERE id = ?",
    )?;
    let (id, updated_at) = (&*summary.id, summary.updated_at);
    update.execute(params![Json(summary), Json(output), updated_at, has_ended, id])?;
    if has_ended { evict(db) } else { Ok(()) }
}

pub fn evict(db: &Connection) -> Result<()> {
    let mut delete = db.prepare_cached(
        "DELETE FROM tasks WHERE ended IS NOT NULL
             AND (ended + history <= (SELECT max(ended) FROM tasks) OR updated_at < ?)",
    )?;
    delete.execute([text_cutoff()]).map(drop)
}

pub fn find(db: &Connection, id: &str) -> Result<Option<Task>> {
    let mut select = db.prepare_cached("SELECT summary, output FROM tasks WHERE id = ?")?;
    select.query_row([id], task).optional()
}

pub fn unfinished(db: &Connection) -> Result<Vec<Task>> {
    let mut select = db.prepare("SELECT summary, output FROM tasks WHERE ended IS NULL")?;
    select.query_map([], task)?.collect()
}

/// Newest first.
pub fn summaries(db: &Connection) -> Result<Vec<Summary>> {
    let mut select = db.prepare_cached("SELECT summary FROM tasks ORDER BY rowid DESC")?;
    select.query_map([], |row| json_column(row, 0))?.collect()
}

fn task(row: &Row) -> Result<Task> {
    Ok(Task { summary: json_column(row, 0)?, output: json_column(row, 1)? })
}
