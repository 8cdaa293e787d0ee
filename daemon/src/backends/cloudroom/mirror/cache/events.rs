//! The cached events of a thread: one unbroken range of its history.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Cache, ThreadKey, row_id, search};
use crate::backends::cloudroom::history::{Cursor, LifecycleEvent, SeqRange};
use crate::backends::cloudroom::model::{Event, Scope};
use crate::core::Result;
use crate::core::store::{Json, json_column};

/// Threads are evicted from here on, which leaves a page of events and the log room under 512 MiB.
const FULL_BYTES: i64 = 480 << 20;

/// Older history is fetched unasked only below this.
const ROOMY_BYTES: i64 = 400 << 20;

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
            let Some((key, stored)) = extent(db, &thread)? else { return Ok(None) };
            if stored != before {
                return set_extent(db, key, &stored, &SeqRange::default()).map(|()| None);
            }
            set_extent(db, key, &before, &after)?;
            events.iter().try_for_each(|event| insert(db, key, event))?;
            while used_bytes(db)? > FULL_BYTES && evict_oldest(db)? {}
            Ok(Some(used_bytes(db)? < ROOMY_BYTES))
        })
        .await
    }

    pub async fn has_room(&self) -> bool {
        self.0.read(used_bytes).await.is_ok_and(|used| used < ROOMY_BYTES)
    }

    /// Empty if the thread is not cached.
    pub async fn extent(&self, thread: ThreadKey) -> Result<SeqRange> {
        let found = self.0.read(move |db| extent(db, &thread)).await?;
        Ok(found.map(|(_, extent)| extent).unwrap_or_default())
    }

    /// Up to `limit` events after `seq`, and the cached head. `None` if the range begins later.
    pub async fn events(
        &self,
        thread: ThreadKey,
        seq: u64,
        limit: usize,
    ) -> Result<Option<(Vec<Event>, u32)>> {
        let seq = u32::try_from(seq).unwrap_or(u32::MAX);
        let read = move |db: &Connection| {
            let _snapshot = db.unchecked_transaction()?;
            let Some((key, extent)) =
                extent(db, &thread)?.filter(|(_, extent)| extent.floor <= seq)
            else {
                return Ok(None);
            };
            let mut query =
                db.prepare_cached("SELECT * FROM events WHERE row > ? AND row <= ? LIMIT ?")?;
            let rows =
                query.query_map([row_id(key, seq), row_id(key, u32::MAX), limit as i64], event)?;
            Ok(Some((rows.collect::<rusqlite::Result<_>>()?, extent.head.seq)))
        };
        self.0.read(read).await
    }
}

pub(super) fn extent(
    db: &Connection,
    thread: &ThreadKey,
) -> rusqlite::Result<Option<(i64, SeqRange)>> {
    db.prepare_cached("SELECT key, floor, head, head_id FROM threads WHERE server = ? AND id = ?")?
        .query_row([&thread.server, &*thread.id], keyed_extent)
        .optional()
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

fn set_extent(
    db: &Connection,
    key: i64,
    before: &SeqRange,
    after: &SeqRange,
) -> rusqlite::Result<()> {
    if after.head.seq < before.head.seq {
        delete_from(db, key, after.head.seq + 1)?;
    }
    db.prepare_cached("UPDATE threads SET floor = ?, head = ?, head_id = ? WHERE key = ?")?
        .execute(params![after.floor, after.head.seq, after.head.id, key])
        .map(drop)
}

fn insert(db: &Connection, key: i64, event: &Event) -> rusqlite::Result<()> {
    let row = row_id(key, event.seq);
    db.prepare_cached("REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)")?.execute(params![
        row,
        event.id,
        event.kind,
        event.created_at,
        event.scope.turn_id,
        event.data.to_string()
    ])?;
    if let Some(lifecycle_event) = LifecycleEvent::of(event) {
        db.prepare_cached("REPLACE INTO marks VALUES (?, ?)")?
            .execute(params![row, Json(&lifecycle_event)])?;
    }
    match event.prompt().as_deref().or(event.answer()) {
        Some(text) => search::index(db, row, text),
        None => Ok(()),
    }
}

/// False if no thread has events left.
fn evict_oldest(db: &Connection) -> rusqlite::Result<bool> {
    let query =
        "SELECT key, floor, head, head_id FROM threads WHERE head > 0 ORDER BY as_of LIMIT 1";
    let Some((key, extent)) = db.query_row(query, [], keyed_extent).optional()? else {
        return Ok(false);
    };
    set_extent(db, key, &extent, &SeqRange::default())?;
    db.execute("UPDATE threads SET behind = 1 WHERE key = ?", [key]).map(|_| true)
}

fn used_bytes(db: &Connection) -> rusqlite::Result<i64> {
    let query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    db.prepare_cached(query)?.query_row([], |row| row.get(0))
}

fn keyed_extent(row: &Row) -> rusqlite::Result<(i64, SeqRange)> {
    Ok((
        row.get(0)?,
        SeqRange { floor: row.get(1)?, head: Cursor { seq: row.get(2)?, id: row.get(3)? } },
    ))
}

fn event(row: &Row) -> rusqlite::Result<Event> {
    Ok(Event {
        seq: row.get::<_, i64>(0)? as u32,
        id: row.get(1)?,
        kind: row.get(2)?,
        created_at: row.get(3)?,
        scope: Scope { turn_id: row.get(4)? },
        data: row.get(5)?,
    })
}
