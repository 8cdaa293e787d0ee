//! The cached list of threads, with those that need the person first.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::search::{self, Search};
use super::{Cache, TurnEnd, events, row_id};
use crate::backends::cloudroom::history::Cursor;
use crate::backends::cloudroom::model::{Status, Thread};
use crate::backends::cloudroom::names::ThreadId;
use crate::core::clock::{self, Millis};
use crate::core::store::Json;
use crate::core::{Code, Error, Result};
use crate::jobs::State;
use crate::jobs::git::GitSnapshot;
use crate::jobs::list::{SortKey, States, urgency};

/// How often a list is read again because the cache was emptied under it.
const TRIES: usize = 3;

/// What an archived thread has in its sort key, in place of the column's NULL.
const ARCHIVED_URGENCY: i64 = i64::MAX;

/// The threads in which a filter by state, or with `?1` a search, may miss a match. The first line
/// is the condition of the index `threads_unread`.
const UNREAD: &str = "urgency IS NOT NULL AND (behind OR floor > 0 OR head = 0)
    AND (behind OR ?1) AND (?2 IS NULL OR server = ?2)";

/// The threads in order, from an urgency, a time and a key on. An urgency of NULL gives the archived
/// ones. The index alone answers it, so passing over thousands of threads costs little.
const SCAN: &str = "SELECT urgency, updated_at, key, project, state, server FROM threads
        WHERE urgency IS ?1 AND (updated_at, key) < (?2, ?3)
    UNION ALL SELECT urgency, updated_at, key, project, state, server FROM threads WHERE urgency > ?1
    ORDER BY urgency, updated_at DESC, key DESC";

#[derive(Clone, Default)]
pub struct Query {
    /// `None` for every server.
    pub server: Option<String>,
    /// `None` for every project.
    pub projects: Option<HashSet<String>>,
    /// `None` for every thread.
    pub threads: Option<Arc<HashSet<String>>>,
    pub states: States,
    pub words: Option<String>,
    pub is_archived: bool,
    pub after: Option<SortKey>,
    pub limit: usize,
}

impl Query {
    /// Whether it can miss a thread whose events have not been read.
    pub fn needs_events(&self) -> bool {
        self.words.is_some() || self.states.is_filter()
    }

    /// Whether a thread is among those that it looks at.
    pub fn covers(&self, project: &str, thread: &str) -> bool {
        self.covers_project(project)
            && self.threads.as_ref().is_none_or(|only| only.contains(thread))
    }

    fn covers_project(&self, project: &str) -> bool {
        self.projects.as_ref().is_none_or(|projects| projects.contains(project))
    }
}

#[derive(Serialize)]
pub struct Entry {
    pub thread_id: String,
    pub state: State,
    pub title: Option<String>,
    pub project_id: String,
    pub server: String,
    pub updated_at: Millis,
    pub as_of: Millis,
    /// Its events have not been read since it last changed, so `state` is only Cloudroom's status.
    #[serde(skip)]
    pub is_behind: bool,
    /// Its oldest events are not cached, or none are.
    #[serde(skip)]
    pub is_partial: bool,
    #[serde(skip)]
    pub sort_key: SortKey,
    #[serde(skip)]
    pub summary: Summary,
    /// As its newest turn left it, if that has been read.
    #[serde(skip)]
    pub work: Option<GitSnapshot>,
}

/// What a list shows of a thread whose events have been read.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub model: Option<String>,
    /// Of its newest job.
    pub duration_ms: Option<Millis>,
    /// What it needs from the person.
    pub hold_up: Option<String>,
    /// The event that ended its newest turn.
    pub last_turn_end: Option<Cursor>,
}

const SELECT: &str = "SELECT id, state, title, project, server, updated_at, as_of, behind, urgency, key, floor > 0 OR head = 0,
    summary, (SELECT reading FROM turn_ends WHERE turn_ends.key = threads.key) FROM threads";

impl Cache {
    /// Runs `read` again if the cache was emptied meanwhile, as it is after a write that failed.
    pub async fn consistently<T, F>(&self, read: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for _ in 0..TRIES {
            let began = Instant::now();
            let outcome = read().await;
            if self.rebuilt_at().is_none_or(|rebuilt_at| rebuilt_at < began) {
                return outcome;
            }
        }
        Err(Error::new(Code::StorageUnavailable, "The cache keeps losing what is put in it.")
            .guide("Check the disk's free space, then try again. `roomd status` names the log."))
    }

    /// The newest of the threads in which `query` may miss a match.
    pub async fn unread(&self, query: Query, limit: usize) -> Result<Vec<Entry>> {
        let read = move |db: &Connection| {
            let mut select =
                db.prepare_cached(&format!("{SELECT} WHERE {UNREAD} ORDER BY updated_at DESC"))?;
            let entries = select.query_map(params![query.words.is_some(), query.server], entry)?;
            let is_wanted = |entry: &rusqlite::Result<Entry>| {
                entry
                    .as_ref()
                    .map_or(true, |entry| query.covers(&entry.project_id, &entry.thread_id))
            };
            entries.filter(is_wanted).take(limit).collect()
        };
        self.0.read(read).await
    }

    /// How many such threads there are, besides those in `except`.
    pub async fn count_unread(&self, query: Query, except: HashSet<String>) -> Result<usize> {
        let count = move |db: &Connection| {
            let mut select =
                db.prepare_cached(&format!("SELECT project, id FROM threads WHERE {UNREAD}"))?;
            let mut rows = select.query(params![query.words.is_some(), query.server])?;
            let mut count = 0;
            while let Some(row) = rows.next()? {
                let (project, id) = (row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?);
                if query.covers(project, id) && !except.contains(id) {
                    count += 1;
                }
            }
            Ok(count)
        };
        self.0.read(count).await
    }

    pub async fn list(&self, query: Query) -> Result<Vec<Entry>> {
        self.0.read(move |db| list(db, &query)).await
    }

    /// The newest entry under this id, on any server.
    pub async fn entry(&self, id: ThreadId) -> Result<Option<Entry>> {
        let query = format!("{SELECT} WHERE id = ? ORDER BY as_of DESC");
        self.0.read(move |db| db.prepare_cached(&query)?.query_row([&*id], entry).optional()).await
    }

    /// The ids that start with `prefix`, at most ten.
    pub async fn ids_starting(&self, server: &str, prefix: &str) -> Result<Vec<String>> {
        let bounds = [server.to_owned(), prefix.to_owned(), format!("{prefix}~")];
        let query = "SELECT id FROM threads WHERE id >= ?2 AND id < ?3 AND server = ?1 LIMIT 10";
        self.0
            .read(move |db| {
                db.prepare_cached(query)?.query_map(bounds, |row| row.get(0))?.collect()
            })
            .await
    }

    /// The `count` threads that changed last. Empty only if the cache knows none at all.
    pub async fn newest(&self, server: &str, count: usize) -> Result<Vec<Entry>> {
        let (server, query) = (
            server.to_owned(),
            format!("{SELECT} WHERE server = ? ORDER BY updated_at DESC LIMIT ?"),
        );
        self.0
            .read(move |db| {
                db.prepare_cached(&query)?
                    .query_map(params![server, count as i64], entry)?
                    .collect()
            })
            .await
    }

    /// The threads that are queued or running, and were last read more than `age` ago. An entry from
    /// the future was read before the clock was set back, so it counts too.
    pub async fn under_way_and_older(
        &self,
        server: &str,
        age: Duration,
    ) -> Result<HashSet<ThreadId>> {
        let server = server.to_owned();
        let read = move |db: &Connection| {
            // The `+` makes SQLite use the index on `urgency`.
            let mut select = db.prepare_cached(
                "SELECT id FROM threads WHERE urgency = ? AND +server = ? AND as_of NOT BETWEEN ? AND ?",
            )?;
            let values = params![urgency(State::Running), server, clock::ago(age), clock::now()];
            select.query_map(values, |row| row.get(0))?.collect()
        };
        let ids: Vec<String> = self.0.read(read).await?;
        Ok(ids.iter().filter_map(|id| id.parse().ok()).collect())
    }

    pub async fn save_entry(&self, server: &str, thread: Thread) -> Result<()> {
        let server = server.to_owned();
        self.write(move |db| save_unread(db, &server, &[&thread], clock::now())).await
    }

    /// Takes Cloudroom's whole list as of then. The `changed` threads are known to have news, even
    /// if their entries look the same.
    pub async fn replace_list(
        &self,
        server: &str,
        threads: Vec<Thread>,
        changed: HashSet<ThreadId>,
        as_of: Millis,
    ) -> Result<()> {
        let server = server.to_owned();
        self.write(move |db| {
            // These were seen before the clock was set back, so they are older than this list.
            db.execute(
                "UPDATE threads SET as_of = ?1 - 1 WHERE server = ?2 AND as_of > ?3",
                params![as_of, server, clock::now()],
            )?;
            let mut query = db.prepare(
                "SELECT id, key, version, as_of, urgency IS NULL FROM threads WHERE server = ?",
            )?;
            let rows = query.query_map([&server], |row| {
                Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?)))
            })?;
            let mut known: HashMap<String, (i64, String, Millis, bool)> =
                rows.collect::<rusqlite::Result<_>>()?;
            let mut unread = Vec::new();
            for thread in &threads {
                let is_known = known.remove(&*thread.id).is_some_and(|(_, known, seen, _)| {
                    seen > as_of || (known == version(thread) && !changed.contains(&thread.id))
                });
                if !is_known {
                    unread.push(thread);
                }
            }
            save_unread(db, &server, &unread, as_of)?;
            let mut gone = known
                .into_values()
                .filter(|(_, _, seen, is_archived)| *seen < as_of && !is_archived);
            gone.try_for_each(|(key, ..)| delete(db, key))
        })
        .await
    }
}

fn list(db: &Connection, query: &Query) -> rusqlite::Result<Vec<Entry>> {
    let _snapshot = db.unchecked_transaction()?;
    let mut search = query.words.as_deref().map(|words| Search::new(db, words)).transpose()?;
    let keys = query.threads.as_deref().map(|ids| keys_of(db, ids)).transpose()?;
    let after = query.after.filter(|after| !query.is_archived || after.urgency == ARCHIVED_URGENCY);
    let after = after.unwrap_or(SortKey::FIRST);
    let urgency = if query.is_archived { None } else { Some(after.urgency) };
    let (updated_at, key) = after.time_and_key();
    let mut scan = db.prepare_cached(SCAN)?;
    let mut fetch = db.prepare_cached(&format!("{SELECT} WHERE key = ?"))?;
    let (mut rows, mut entries) = (scan.query(params![urgency, updated_at, key])?, Vec::new());
    while let Some(row) = rows.next()?.filter(|_| entries.len() < query.limit) {
        let key: i64 = row.get(2)?;
        let text = |column| {
            row.get_ref(column).ok().and_then(|value| value.as_str().ok()).unwrap_or_default()
        };
        let is_wanted = query.covers_project(text(3))
            && keys.as_ref().is_none_or(|keys| keys.contains(&key))
            && query.states.includes(text(4).parse().unwrap_or_default())
            && query.server.as_ref().is_none_or(|server| server == text(5));
        if is_wanted && search.as_mut().map_or(Ok(true), |search| search.finds(key))? {
            entries.push(fetch.query_row([key], entry)?);
        }
    }
    Ok(entries)
}

fn keys_of(db: &Connection, ids: &HashSet<String>) -> rusqlite::Result<HashSet<i64>> {
    let query = "SELECT key FROM threads WHERE id IN (SELECT value FROM json_each(?))";
    db.prepare_cached(query)?.query_map([Json(ids)], |row| row.get(0))?.collect()
}

/// Saves threads whose events have yet to be read. An idle thread may be running background work,
/// so one that was under way and looks the same keeps its state, and its place near the top.
fn save_unread(
    db: &Connection,
    server: &str,
    threads: &[&Thread],
    as_of: Millis,
) -> rusqlite::Result<()> {
    let mut keep_state = db.prepare_cached(
        "UPDATE threads SET behind = 1, as_of = ? WHERE server = ? AND id = ? AND version = ? AND urgency = ?",
    )?;
    let mut retitled = Vec::new();
    for thread in threads {
        let values = params![as_of, server, &*thread.id, version(thread), urgency(State::Running)];
        if keep_state.execute(values)? == 0 {
            let (key, has_new_title) = save_row(db, server, thread, guess(thread), true, as_of)?;
            if has_new_title {
                retitled.push((key, thread));
            }
        }
    }
    // The titles come last, since each change to another table makes FTS5 write out its index.
    retitled.into_iter().try_for_each(|(key, thread)| index_title(db, key, thread))
}

/// Returns the thread's key.
pub(super) fn save(
    db: &Connection,
    server: &str,
    thread: &Thread,
    state: State,
    is_behind: bool,
    as_of: Millis,
) -> rusqlite::Result<i64> {
    let (key, has_new_title) = save_row(db, server, thread, state, is_behind, as_of)?;
    if has_new_title {
        index_title(db, key, thread)?;
    }
    Ok(key)
}

fn index_title(db: &Connection, key: i64, thread: &Thread) -> rusqlite::Result<()> {
    search::index(db, row_id(key, 0), thread.title().unwrap_or_default())
}

/// Returns the thread's key, and whether its title has changed.
fn save_row(
    db: &Connection,
    server: &str,
    thread: &Thread,
    state: State,
    is_behind: bool,
    as_of: Millis,
) -> rusqlite::Result<(i64, bool)> {
    let (id, title) = (&*thread.id, thread.title());
    let old_title: Option<Option<String>> = db
        .prepare_cached("SELECT title FROM threads WHERE server = ? AND id = ?")?
        .query_row([server, id], |row| row.get(0))
        .optional()?;
    let mut upsert = db.prepare_cached(
        "INSERT INTO threads (server, id, project, title, state, urgency, updated_at, version, behind, as_of)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
         ON CONFLICT DO UPDATE SET
             project = ?3, title = ?4, state = ?5, urgency = ?6, updated_at = ?7, version = ?8, behind = ?9, as_of = ?10
         RETURNING key",
    )?;
    let (urgency, updated_at) =
        ((!thread.is_archived()).then(|| urgency(state)), thread.updated_at.unwrap_or_default());
    let row = params![
        server,
        id,
        &*thread.project_id,
        title,
        <&str>::from(state),
        urgency,
        updated_at,
        version(thread),
        is_behind,
        as_of
    ];
    let key = upsert.query_row(row, |row| row.get(0))?;
    Ok((key, old_title.flatten().as_deref() != title))
}

pub(super) fn delete(db: &Connection, key: i64) -> rusqlite::Result<()> {
    events::delete_from(db, key, 0)?;
    db.prepare_cached("DELETE FROM threads WHERE key = ?")?.execute([key]).map(drop)
}

fn version(thread: &Thread) -> String {
    let Thread { updated_at, status, has_pending_interaction, project_id, .. } = thread;
    format!(
        "{updated_at:?} {status:?} {has_pending_interaction:?} {project_id} {} {:?}",
        thread.is_archived(),
        thread.title()
    )
}

/// Idle does not mean success, so without its events an idle thread's state is not known.
fn guess(thread: &Thread) -> State {
    match thread.status {
        _ if thread.has_pending_interaction == Some(true) => State::NeedsInput,
        Status::Pending | Status::Starting | Status::Active | Status::Stopping => State::Running,
        Status::Error => State::Failed,
        Status::Idle | Status::Unrecognised => State::Unknown,
    }
}

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    let summary = row.get::<_, Option<Json<Summary>>>(11)?.map(|json| json.0).unwrap_or_default();
    let turn_end = row.get::<_, Option<Json<TurnEnd>>>(12)?.map(|json| json.0);
    let turn_end = turn_end.filter(|end| Some(&end.turn) == summary.last_turn_end.as_ref());
    Ok(Entry {
        work: turn_end.map(|end| end.git_snapshot),
        summary,
        thread_id: row.get(0)?,
        state: row.get_ref(1)?.as_str()?.parse().unwrap_or_default(),
        title: row.get(2)?,
        project_id: row.get(3)?,
        server: row.get(4)?,
        updated_at: row.get(5)?,
        as_of: row.get(6)?,
        is_behind: row.get(7)?,
        is_partial: row.get(10)?,
        sort_key: SortKey::new(
            row.get::<_, Option<i64>>(8)?.unwrap_or(ARCHIVED_URGENCY),
            row.get(5)?,
            row.get(9)?,
        ),
    })
}
