//! The cached events of a thread: one unbroken range of its history. The marks and the search index
//! cover all of that range, and the events themselves its newer part.

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde_json::Value;

use super::{Cache, ThreadKey, eviction, row_id, search};
use crate::backends::cloudroom::history::{Cursor, LifecycleEvent, SeqRange};
use crate::backends::cloudroom::model::{Event, Scope};
use crate::backends::cloudroom::transport::pages::{PAGE_BYTES, Page};
use crate::core::blocking::blocking_if_large;
use crate::core::store::{Json, json_column};
use crate::core::{Code, Error, Result};

/// How much of a thread the cache holds.
#[derive(Default)]
pub(super) struct StoredRange {
    pub key: i64,
    pub marks: SeqRange,
    /// The events up to this `seq` are not stored.
    dropped: u32,
}

impl StoredRange {
    pub fn of(db: &Connection, thread: &ThreadKey) -> rusqlite::Result<Option<Self>> {
        let query =
            "SELECT key, floor, head, head_id, dropped FROM threads WHERE server = ? AND id = ?";
        db.prepare_cached(query)?
            .query_row([&thread.server, &*thread.id], Self::from_row)
            .optional()
    }

    pub fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let head = Cursor { seq: row.get(2)?, id: row.get(3)? };
        let marks = SeqRange { floor: row.get(1)?, head };
        Ok(Self { key: row.get(0)?, marks, dropped: row.get(4)? })
    }

    fn events(&self) -> SeqRange {
        SeqRange { floor: self.marks.floor.max(self.dropped), head: self.marks.head.clone() }
    }
}

impl Cache {
    /// Moves a thread's range from `before` to `after`, adding `events`, and says whether there is
    /// room to spare. `None` if the cache did not hold `before`; it then holds no events of the thread.
    pub async fn rewrite(
        &self,
        thread: ThreadKey,
        before: SeqRange,
        after: SeqRange,
        events: Vec<Event>,
    ) -> Result<Option<bool>> {
        self.write(move |db| {
            let Some(stored) = StoredRange::of(db, &thread)? else { return Ok(None) };
            if stored.marks != before {
                return set_range(db, &stored, &SeqRange::default(), 0).map(|()| None);
            }
            let mut dropped = stored.dropped.min(after.head.seq);
            let adds_older_events = after.floor < before.floor && after.head == before.head;
            if adds_older_events && !eviction::has_room(db)? {
                dropped = dropped.max(before.floor);
            }
            set_range(db, &stored, &after, dropped)?;
            for event in events {
                add_to_marks_and_search(db, stored.key, &event)?;
                if event.seq > dropped {
                    insert(db, stored.key, event)?;
                }
            }
            eviction::enforce_limit(db, stored.key).map(Some)
        })
        .await
    }

    pub async fn has_room(&self) -> bool {
        self.0.read(eviction::has_room).await.unwrap_or(false)
    }

    /// The range that its marks cover. Empty if the thread is not cached.
    pub async fn extent(&self, thread: ThreadKey) -> Result<SeqRange> {
        Ok(self.stored_range(thread).await?.marks)
    }

    /// The part of its extent that [`Self::events`] can give.
    pub async fn event_range(&self, thread: ThreadKey) -> Result<SeqRange> {
        Ok(self.stored_range(thread).await?.events())
    }

    async fn stored_range(&self, thread: ThreadKey) -> Result<StoredRange> {
        Ok(self.0.read(move |db| StoredRange::of(db, &thread)).await?.unwrap_or_default())
    }

    /// Up to `limit` events after `seq`, or fewer if they are large, and the cached head. `None` if
    /// the cached events begin later.
    pub async fn events(
        &self,
        thread: ThreadKey,
        seq: u64,
        limit: usize,
    ) -> Result<Option<(Page, u32)>> {
        let seq = u32::try_from(seq).unwrap_or(u32::MAX);
        let read = move |db: &Connection| {
            let _snapshot = db.unchecked_transaction()?;
            let stored = StoredRange::of(db, &thread)?;
            let Some(StoredRange { key, marks, .. }) =
                stored.filter(|stored| stored.events().floor <= seq)
            else {
                return Ok(None);
            };
            let mut query = db.prepare_cached("SELECT * FROM events WHERE row > ? AND row <= ?")?;
            let mut rows = query.query([row_id(key, seq), row_id(key, u32::MAX)])?;
            let mut page = UnparsedPage { head: marks.head.seq, ..UnparsedPage::default() };
            while !page.is_full
                && let Some(row) = rows.next()?
            {
                let data: String = row.get(5)?;
                page.bytes += data.len();
                page.rows.push((event_without_data(row)?, data));
                page.is_full = page.rows.len() >= limit || page.bytes >= PAGE_BYTES;
            }
            Ok(Some(page))
        };
        let Some(page) = self.0.read(read).await? else { return Ok(None) };
        // Every caller's reads share the store's thread, so a large page is not parsed there.
        blocking_if_large(page.bytes, || page.parse()).await.map(Some)
    }
}

#[derive(Default)]
struct UnparsedPage {
    /// Each event, with its data as JSON.
    rows: Vec<(Event, String)>,
    bytes: usize,
    is_full: bool,
    head: u32,
}

impl UnparsedPage {
    fn parse(self) -> Result<(Page, u32)> {
        let mut events = Vec::with_capacity(self.rows.len());
        for (event, data) in self.rows {
            let Ok(data) = serde_json::from_str(&data) else {
                tracing::warn!(seq = event.seq, "a cached event is damaged");
                return Err(Error::new(Code::StorageUnavailable, "A cached event is damaged."));
            };
            events.push(Event { data, ..event });
        }
        Ok((Page { events, is_full: self.is_full }, self.head))
    }
}

pub(super) fn lifecycle(db: &Connection, key: i64) -> rusqlite::Result<Vec<LifecycleEvent>> {
    let mut query = db.prepare_cached("SELECT mark FROM marks WHERE row BETWEEN ? AND ?")?;
    query.query_map([row_id(key, 0), row_id(key, u32::MAX)], |row| json_column(row, 0))?.collect()
}

/// Deletes the rows from `seq` on.
pub(super) fn delete_from(db: &Connection, key: i64, seq: u32) -> rusqlite::Result<()> {
    for table in ["events", "marks", "search"] {
        let mut delete =
            db.prepare_cached(&format!("DELETE FROM {table} WHERE rowid BETWEEN ? AND ?"))?;
        delete.execute([row_id(key, seq), row_id(key, u32::MAX)])?;
    }
    Ok(())
}

/// Changes what the cache holds of a thread, and deletes the rows after the new head.
pub(super) fn set_range(
    db: &Connection,
    stored: &StoredRange,
    marks: &SeqRange,
    dropped: u32,
) -> rusqlite::Result<()> {
    let SeqRange { floor, head } = marks;
    if head.seq < stored.marks.head.seq {
        delete_from(db, stored.key, head.seq + 1)?;
    }
    let update = "UPDATE threads SET floor = ?, head = ?, head_id = ?, dropped = ? WHERE key = ?";
    db.prepare_cached(update)?
        .execute(params![floor, head.seq, head.id, dropped, stored.key])
        .map(drop)
}

fn add_to_marks_and_search(db: &Connection, key: i64, event: &Event) -> rusqlite::Result<()> {
    let row = row_id(key, event.seq);
    if let Some(lifecycle_event) = LifecycleEvent::of(event) {
        db.prepare_cached("REPLACE INTO marks VALUES (?, ?)")?
            .execute(params![row, Json(&lifecycle_event)])?;
    }
    match event.prompt().as_deref().or(event.answer()) {
        Some(text) => search::index(db, row, text),
        None => Ok(()),
    }
}

fn insert(db: &Connection, key: i64, event: Event) -> rusqlite::Result<()> {
    let Event { id, seq, kind, created_at, scope, data } = event;
    let json = data.to_string();
    // It can be megabytes, of which SQLite is about to make two more copies.
    drop(data);
    db.prepare_cached("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)")?
        .execute(params![row_id(key, seq), id, kind, created_at, scope.turn_id, json])
        .map(drop)
}

fn event_without_data(row: &Row) -> rusqlite::Result<Event> {
    Ok(Event {
        seq: row.get::<_, i64>(0)? as u32,
        id: row.get(1)?,
        kind: row.get(2)?,
        created_at: row.get(3)?,
        scope: Scope { turn_id: row.get(4)? },
        data: Value::Null,
    })
}
