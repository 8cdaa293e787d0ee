//! `cache.db`: threads and their events. It is bounded, and anything in it can be read again.

mod events;
mod eviction;
mod list;
mod search;
mod waits;

use std::collections::HashMap;
use std::path::PathBuf;

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use self::events::StoredRange;
pub use self::list::{Entry, Query, Summary};
use crate::backends::cloudroom::completion::ThreadSnapshot;
use crate::backends::cloudroom::history::{Cursor, History, Rewind};
use crate::backends::cloudroom::model::Project;
use crate::backends::cloudroom::names::{GithubRepo, ProjectId, ThreadId};
use crate::core::Result;
use crate::core::store::{Durability, Json, OnCorruption, Schema, Store, json_column};
use crate::jobs::State;
use crate::jobs::git::GitSnapshot;

const SCHEMA: Schema = Schema {
    migrations: &[
        include_str!("../../../../../migrations/cache/001_threads.sql"),
        include_str!("../../../../../migrations/cache/002_jobs.sql"),
        include_str!("../../../../../migrations/cache/003_list_rows.sql"),
        include_str!("../../../../../migrations/cache/004_dropped_events.sql"),
    ],
    pragmas: "PRAGMA foreign_keys = ON",
    on_corruption: OnCorruption::Rebuild,
};

pub struct Cache(Store);

#[derive(Clone)]
pub struct ThreadKey {
    pub server: String,
    pub id: ThreadId,
}

/// The GitHub repository of each project, if it has one.
pub type Repos = HashMap<ProjectId, Option<GithubRepo>>;

/// A thread's branch and changes, as they were read when a turn ended.
#[derive(Serialize, Deserialize)]
pub struct TurnEnd {
    pub turn: Cursor,
    pub git_snapshot: GitSnapshot,
    /// Whether the files and patches were read too, so that Cloudroom's copies are of that time.
    pub with_patches: bool,
}

impl Cache {
    pub fn open(path: PathBuf) -> Self {
        Self(Store::open(path, SCHEMA))
    }

    /// When it was last emptied, because it was corrupt or could not be written.
    pub fn rebuilt_at(&self) -> Option<Instant> {
        self.0.rebuilt_at()
    }

    pub async fn load(&self, thread: ThreadKey) -> Result<Option<(ThreadSnapshot, History)>> {
        let load = move |db: &Connection| {
            let _snapshot = db.unchecked_transaction()?;
            let Some(StoredRange { key, marks: extent, .. }) = StoredRange::of(db, &thread)? else {
                return Ok(None);
            };
            let stored = db
                .prepare_cached("SELECT situation, rewinds FROM situations WHERE key = ?")?
                .query_row([key], |row| Ok((json_column(row, 0)?, json_column(row, 1)?)))
                .optional()?;
            let lifecycle = events::lifecycle(db, key)?;
            Ok(stored.map(|(snapshot, rewinds)| {
                (snapshot, History::restore(extent, lifecycle, rewinds))
            }))
        };
        self.0.read(load).await
    }

    pub async fn save(
        &self,
        thread: ThreadKey,
        snapshot: ThreadSnapshot,
        state: State,
        summary: Summary,
        is_behind: bool,
        rewinds: Vec<Rewind>,
    ) -> Result<()> {
        self.write(move |db| {
            let mut entry = snapshot.details.thread.thread.clone();
            entry.has_pending_interaction = Some(snapshot.needs_input);
            let key = list::save(db, &thread.server, &entry, state, is_behind, snapshot.as_of)?;
            db.prepare_cached("UPDATE threads SET summary = ? WHERE key = ?")?
                .execute(params![Json(&summary), key])?;
            db.prepare_cached("REPLACE INTO situations VALUES (?, ?, ?)")?
                .execute(params![key, Json(&snapshot), Json(&rewinds)])
                .map(drop)
        })
        .await
    }

    pub async fn forget(&self, thread: ThreadKey) -> Result<()> {
        self.write(move |db| {
            StoredRange::of(db, &thread)?.map_or(Ok(()), |stored| list::delete(db, stored.key))
        })
        .await
    }

    pub async fn turn_end(&self, thread: ThreadKey) -> Result<Option<TurnEnd>> {
        let query =
            "SELECT reading FROM turn_ends JOIN threads USING (key) WHERE id = ? AND server = ?";
        let read = move |db: &Connection| {
            let key = params![&*thread.id, thread.server];
            db.prepare_cached(query)?.query_row(key, |row| json_column(row, 0)).optional()
        };
        self.0.read(read).await
    }

    pub async fn save_turn_end(&self, thread: ThreadKey, turn_end: &TurnEnd) -> Result<()> {
        let save = "REPLACE INTO turn_ends SELECT key, ? FROM threads WHERE id = ? AND server = ?";
        let turn_end = json!(turn_end);
        self.write(move |db| {
            db.prepare_cached(save)?
                .execute(params![turn_end, &*thread.id, thread.server])
                .map(drop)
        })
        .await
    }

    pub async fn save_projects(&self, server: &str, projects: Vec<Project>) -> Result<()> {
        let server = server.to_owned();
        self.write(move |db| {
            let mut save = db.prepare_cached("REPLACE INTO projects VALUES (?, ?, ?)")?;
            projects.iter().try_for_each(|project| {
                save.execute(params![server, &*project.id, project.repo().as_deref()]).map(drop)
            })
        })
        .await
    }

    /// As they were last seen.
    pub async fn repos(&self, server: &str) -> Result<Repos> {
        let server = server.to_owned();
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached("SELECT id, repo FROM projects WHERE server = ?")?;
            query.query_map([server], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        };
        let rows: Vec<(String, Option<String>)> = self.0.read(read).await?;
        let parse = |(id, repo): (String, Option<String>)| {
            Some((id.parse().ok()?, repo.and_then(|repo| repo.parse().ok())))
        };
        Ok(rows.into_iter().filter_map(parse).collect())
    }

    async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.write(Durability::Written, change).await
    }
}

/// The id of a thread's row in `events`, `marks` and `search`.
fn row_id(key: i64, seq: u32) -> i64 {
    (key << 32) + i64::from(seq)
}
