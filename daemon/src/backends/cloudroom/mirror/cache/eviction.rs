//! Keeping the cache within its limit.
//!
//! A thread that is in use loses only its oldest events. It keeps their marks, which are small and
//! are all that a job's state is worked out from, so a turn may be larger than the cache.

use std::sync::LazyLock;
use std::time::Duration;

use roomd_proto::environment::Environment;
use rusqlite::{Connection, OptionalExtension, params};

use super::events::{StoredRange, set_range};
use super::row_id;
use crate::backends::cloudroom::history::SeqRange;
use crate::backends::cloudroom::settings::cache_limit;
use crate::core::clock;
use crate::core::settings::Settings;

/// A thread that was read this recently may still be followed.
const IN_USE_FOR: Duration = Duration::from_mins(10);

/// Left free under the limit, for one more page of events and for the write-ahead log.
const HEADROOM_BYTES: i64 = 32 << 20;

/// All callers share the cache, so the limit comes from the person's own file alone. Only the
/// store's threads use this, since reading the file blocks.
static LIMIT_BYTES: LazyLock<i64> = LazyLock::new(|| {
    let read = || -> anyhow::Result<i64> {
        let file = Environment::load_inheriting(None, |_| false)?;
        Ok(cache_limit(Settings(&file))?)
    };
    read().unwrap_or_else(|error| {
        tracing::warn!(%error, "the cache has its default limit");
        cache_limit(Settings(&Environment::default())).expect("the default is valid")
    })
});

struct Space {
    used: i64,
    /// Eviction begins above this.
    full: i64,
}

impl Space {
    fn of(db: &Connection) -> rusqlite::Result<Self> {
        let pragma = |name: &str| -> rusqlite::Result<i64> {
            db.prepare_cached(&format!("PRAGMA {name}"))?.query_row([], |row| row.get(0))
        };
        let page_bytes = pragma("page_size")?;
        // SQLite's own limit is the lower one while the cache is kept in memory.
        let limit = (pragma("max_page_count")? * page_bytes).min(*LIMIT_BYTES);
        Ok(Self {
            used: (pragma("page_count")? - pragma("freelist_count")?) * page_bytes,
            full: limit - HEADROOM_BYTES.min(limit / 4),
        })
    }

    fn has_room(&self) -> bool {
        self.used < self.full / 6 * 5
    }
}

/// Whether there is room for older history, which never evicts anything.
pub(super) fn has_room(db: &Connection) -> rusqlite::Result<bool> {
    Ok(Space::of(db)?.has_room())
}

/// Evicts until the cache is within its limit, and says whether it has room. The thread with the key
/// `written` has just been added to.
pub(super) fn enforce_limit(db: &Connection, written: i64) -> rusqlite::Result<bool> {
    loop {
        let space = Space::of(db)?;
        // Freeing somewhat more spares the next writes from evicting again.
        let excess = space.used - space.full + space.full / 32;
        if space.used <= space.full || !evict(db, written, excess)? {
            return Ok(space.has_room());
        }
    }
}

/// Takes from the thread that was read longest ago. False if nothing is left to take.
fn evict(db: &Connection, written: i64, bytes: i64) -> rusqlite::Result<bool> {
    let mut oldest = db.prepare_cached(
        "SELECT key, floor, head, head_id, dropped, in_use AND has_events
         FROM (SELECT *, (key = ?1 OR as_of > ?2) AS in_use, max(floor, dropped) < head AS has_events
               FROM threads WHERE head > 0)
         WHERE has_events OR key != ?1
         ORDER BY in_use AND NOT has_events, as_of LIMIT 1",
    )?;
    let found = oldest.query_row([written, clock::ago(IN_USE_FOR)], |row| {
        Ok((StoredRange::from_row(row)?, row.get::<_, bool>(5)?))
    });
    let Some((stored, keeps_marks)) = found.optional()? else { return Ok(false) };
    if keeps_marks {
        drop_oldest_events(db, &stored, bytes)?;
    } else {
        set_range(db, &stored, &SeqRange::default(), 0)?;
        db.execute("UPDATE threads SET behind = 1 WHERE key = ?", [stored.key])?;
    }
    Ok(true)
}

/// Deletes at least `bytes` of a thread's events, or all of them.
fn drop_oldest_events(db: &Connection, stored: &StoredRange, bytes: i64) -> rusqlite::Result<()> {
    let (first, last) = (row_id(stored.key, 0), row_id(stored.key, stored.marks.head.seq));
    let mut sizes =
        db.prepare_cached("SELECT row, octet_length(data) FROM events WHERE row BETWEEN ? AND ?")?;
    let (mut through, mut freed) = (last, 0);
    for size in sizes.query_map([first, last], |row| Ok((row.get(0)?, row.get(1)?)))? {
        let (row, size): (i64, i64) = size?;
        freed += size;
        if freed >= bytes {
            through = row;
            break;
        }
    }
    db.prepare_cached("DELETE FROM events WHERE row BETWEEN ? AND ?")?.execute([first, through])?;
    db.prepare_cached("UPDATE threads SET dropped = ? WHERE key = ?")?
        .execute(params![through - first, stored.key])
        .map(drop)
}
