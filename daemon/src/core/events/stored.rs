//! The `events` table of the journal. An event is written in the transaction of the change that it
//! reports, so a crash loses both or neither.

use std::time::Duration;

use roomd_proto::event::{Announcement, Event};
use roomd_proto::job::State;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use uuid::Uuid;

use crate::core::clock;
use crate::core::store::{Json, json_column};
use crate::core::view::inert;

/// How long an event is kept.
pub const LIFETIME: Duration = Duration::from_hours(7 * 24);

const TITLE_CHARS: usize = 200;

pub struct StoredEvent {
    /// Its place in the order of all events.
    pub position: i64,
    pub at: clock::Millis,
    pub event: Event,
}

impl StoredEvent {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { position: row.get(0)?, at: row.get(1)?, event: json_column(row, 2)? })
    }
}

/// Stores a job, group or consent event, unless it repeats the last one. Returns its position.
pub(super) fn add(db: &Connection, mut event: Event) -> Result<Option<i64>> {
    let (kind, is_job) = (event.name(), matches!(event, Event::Job(_)));
    let (is_group, is_consent) =
        (matches!(event, Event::Group(_)), matches!(event, Event::Consent(_)));
    let Some(announcement) = event.announcement_mut() else { return Ok(None) };
    let (subject, state) = (format!("{kind} {}", announcement.subject()), announcement.state);

    let last_state = last_state(db, &subject)?;
    // A request can ask again after its question has expired.
    if last_state == Some(state) && !is_consent {
        return Ok(None);
    }
    let is_old_news = is_job && last_state.is_none() && is_from_long_ago(db, announcement)?;
    let is_due = !state.is_under_way() && !is_old_news;
    let is_shown = !(is_group && state.is_under_way());
    announcement.event_id = Uuid::new_v4().to_string();
    if is_job {
        fill_from_group(db, announcement)?;
    }
    if let Some(title) = &mut announcement.title {
        *title = inert::excerpt(title, TITLE_CHARS).into_owned();
    }

    let mut insert = db.prepare_cached(
        "INSERT INTO events (subject, state, event, is_shown, is_due, created_at)
         VALUES (?, ?, ?, ?, ?, ?)",
    )?;
    insert.execute(params![subject, Json(state), Json(&event), is_shown, is_due, clock::now()])?;
    Ok(Some(db.last_insert_rowid()))
}

fn fill_from_group(db: &Connection, job: &mut Announcement) -> Result<()> {
    let query = "SELECT group_id, name, title FROM group_jobs WHERE request_id = ?";
    let read = |row: &Row| Ok((row.get(0)?, row.get(1)?, row.get::<_, Option<String>>(2)?));
    let member = db.prepare_cached(query)?.query_row([&job.request_id], read).optional()?;
    if let Some((group, name, title)) = member {
        (job.group, job.name) = (Some(group), Some(name));
        job.title = job.title.take().or(title);
    }
    Ok(())
}

fn last_state(db: &Connection, subject: &str) -> Result<Option<State>> {
    let query = "SELECT state FROM events WHERE subject = ? ORDER BY position DESC LIMIT 1";
    db.prepare_cached(query)?.query_row([subject], |row| json_column(row, 0)).optional()
}

/// Reading an old thread can turn up the endings of its old requests, which nobody waits for.
fn is_from_long_ago(db: &Connection, job: &Announcement) -> Result<bool> {
    let mut query = db.prepare_cached(
        "SELECT max(updated_at) < max(?, (SELECT at FROM events_began)) FROM requests WHERE id = ?",
    )?;
    let values = params![clock::ago(LIFETIME), job.request_id];
    Ok(query.query_row(values, |row| row.get::<_, Option<bool>>(0))?.unwrap_or(false))
}

/// The events after `position`, oldest first.
pub(super) fn after(
    db: &Connection,
    position: i64,
    limit: Option<i64>,
) -> Result<Vec<StoredEvent>> {
    let mut query = db.prepare_cached(
        "SELECT position, created_at, event FROM events WHERE position > ? AND is_shown
         ORDER BY position LIMIT coalesce(?, -1)",
    )?;
    query.query_map(params![position, limit], StoredEvent::from_row)?.collect()
}

pub(super) fn last_position(db: &Connection) -> Result<i64> {
    let query = "SELECT coalesce(max(position), 0) FROM events";
    db.prepare_cached(query)?.query_row([], |row| row.get(0))
}

pub(in crate::core) fn forget_old(db: &Connection) -> Result<()> {
    let cutoff = clock::bounds().earliest - LIFETIME.as_millis() as clock::Millis;
    db.execute("DELETE FROM events WHERE created_at < ? AND NOT is_due", [cutoff]).map(drop)
}
