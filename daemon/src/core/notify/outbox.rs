//! The stored events that the hook has yet to hear of.

use roomd_proto::event::Event;
use rusqlite::{Connection, Result, Row};

use crate::core::clock::{self, Millis};
use crate::core::events::LIFETIME;
use crate::core::store::json_column;

pub struct DueEvent {
    pub position: i64,
    /// The same for all events of one job or group.
    pub subject: String,
    pub event: Event,
    pub failures: usize,
    created_at: Millis,
}

impl DueEvent {
    pub fn has_expired(&self) -> bool {
        clock::is_surely_older(self.created_at, LIFETIME)
    }
}

/// The next few after `position`, oldest first.
pub fn due_after(db: &Connection, position: i64) -> Result<Vec<DueEvent>> {
    let mut query = db.prepare_cached(
        "SELECT position, subject, event, failures, created_at FROM events INDEXED BY events_due
         WHERE is_due AND position > ? ORDER BY position LIMIT 200",
    )?;
    let read = |row: &Row| {
        Ok(DueEvent {
            position: row.get(0)?,
            subject: row.get(1)?,
            event: json_column(row, 2)?,
            failures: row.get::<_, u32>(3)? as usize,
            created_at: row.get(4)?,
        })
    };
    query.query_map([position], read)?.collect()
}

pub fn remove(db: &Connection, position: i64) -> Result<()> {
    let update = "UPDATE events SET is_due = 0 WHERE position = ?";
    db.prepare_cached(update)?.execute([position]).map(drop)
}

pub fn count_failure(db: &Connection, position: i64) -> Result<()> {
    let update = "UPDATE events SET failures = failures + 1 WHERE position = ?";
    db.prepare_cached(update)?.execute([position]).map(drop)
}

/// Whether its job or group has changed state since.
pub fn is_superseded(db: &Connection, position: i64) -> Result<bool> {
    let mut query = db.prepare_cached(
        "SELECT 1 FROM events
         WHERE subject = (SELECT subject FROM events WHERE position = ?1) AND position > ?1",
    )?;
    query.exists([position])
}
