//! `journal.db`: the record of every write, which is what makes a repeat a replay.

mod activity;
mod entry;
mod maintenance;
mod queries;

use std::path::PathBuf;
use std::time::Duration;

use rusqlite::{Connection, params};
use serde_json::Value;
use tokio::sync::watch;

pub use self::activity::Activity;
pub use self::entry::{Entry, RequestId, Stage};
pub use self::queries::Filter;
use super::clock::Millis;
use super::store::{Durability, OnCorruption, Schema, Store};
use super::{Result, clock};

/// How long prompts and answers are kept. Keys, fingerprints and outcomes stay for good.
pub const TEXT_LIFETIME: Duration = Duration::from_hours(30 * 24);

/// A scan reads this many rows at a time, because every write needs the same reader thread.
const ROWS_PER_STEP: i64 = 1000;

const SCHEMA: Schema = Schema {
    migrations: &[
        include_str!("../../../migrations/journal/001_requests.sql"),
        include_str!("../../../migrations/journal/002_groups.sql"),
    ],
    // Without `fullfsync`, a sync on macOS stops at the drive's cache.
    pragmas: "PRAGMA fullfsync = ON; PRAGMA secure_delete = ON",
    on_corruption: OnCorruption::Refuse,
};

pub struct Journal {
    /// Toolsets that have tables of their own reach them through this.
    pub store: Store,
    pub activity: Activity,
    pub(super) consent_answers: watch::Sender<()>,
}

/// The texts that may be kept beside an entry, for [`TEXT_LIFETIME`].
#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Text {
    Arguments,
    /// The whole result, where the permanent record holds less.
    Result,
    Answer,
}

/// A request on its way into the journal.
#[derive(Clone)]
pub(super) struct Draft {
    pub id: RequestId,
    pub server: String,
    pub tool: &'static str,
    pub fingerprint: String,
    pub client: String,
    pub directory: String,
    pub target: Option<String>,
    pub arguments: String,
}

/// How an attempt came out.
pub(super) enum Outcome {
    Done {
        /// The result, kept for [`TEXT_LIFETIME`].
        whole: Value,
        /// The part of it that is kept for good.
        permanent: Value,
        target: Option<String>,
    },
    Failed(String),
    Unknown(String),
}

impl Outcome {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Done { .. } => Stage::Done,
            Self::Failed(_) => Stage::Failed,
            Self::Unknown(_) => Stage::Unknown,
        }
    }
}

impl Draft {
    /// Creates the entry, or takes over the one under this id. Returns its `seq`.
    pub fn save(
        &self,
        db: &Connection,
        activity: &Activity,
        stage: Stage,
        note: &Value,
    ) -> rusqlite::Result<i64> {
        let mut upsert = db.prepare_cached(
            "INSERT INTO requests
                 (id, server, tool, fingerprint, client, directory, target, stage, note, created_at, updated_at, place)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10,
                 (SELECT coalesce(max(place), 0) + 1 FROM requests WHERE target = ?7 AND server = ?2))
             ON CONFLICT DO UPDATE SET tool = ?3, fingerprint = ?4, client = ?5, directory = ?6, target = ?7,
                 stage = ?8, note = ?9, reason = NULL, answered = 0, updated_at = ?10, place = excluded.place
             RETURNING seq",
        )?;
        let Self { id, server, tool, fingerprint, client, directory, target, arguments } = self;
        let (note, now) = (note.to_string(), clock::now());
        let row =
            params![id, server, tool, fingerprint, client, directory, target, stage, note, now];
        let seq = upsert.query_row(row, |row| row.get(0))?;
        activity.note(seq);
        db.prepare_cached("INSERT OR IGNORE INTO request_directories VALUES (?, ?)")?
            .execute(params![directory, seq])?;
        keep_text(db, seq, Text::Arguments, arguments)?;
        Ok(seq)
    }
}

impl Journal {
    pub fn open(path: PathBuf) -> Self {
        let store = Store::open(path, SCHEMA);
        Self { store, activity: Activity::start(), consent_answers: watch::Sender::new(()) }
    }

    /// Not synced: an outcome lost to a power cut is found again by reconciling.
    pub(super) async fn conclude(&self, seq: i64, outcome: Outcome) -> Result<Entry> {
        self.store.write(Durability::Written, move |db| conclude(db, seq, outcome)).await
    }

    /// Restarts the window in which a retry without an id continues the request.
    pub(super) async fn touch(&'static self, seq: i64) -> Result<()> {
        self.change(move |db| touch(db, &self.activity, seq)).await
    }

    pub(super) async fn replace_note(&self, seq: i64, note: Value) -> Result<()> {
        let update = "UPDATE requests SET note = ? WHERE seq = ?";
        self.change(move |db| db.execute(update, params![note.to_string(), seq])).await
    }

    pub(super) async fn mark_answered(&self, id: RequestId) -> Result<()> {
        self.change(move |db| {
            db.prepare_cached(
                "UPDATE requests SET answered = 1 WHERE id = ? AND stage IN ('done', 'failed')",
            )?
            .execute([id])
        })
        .await
    }

    /// Seeing its job's ending counts as an answer at any stage, even if delivery was never confirmed.
    pub(super) async fn mark_ending_shown(&self, seq: i64) -> Result<()> {
        self.change(move |db| db.execute("UPDATE requests SET answered = 1 WHERE seq = ?", [seq]))
            .await
    }

    pub(super) async fn add_alias(&self, id: RequestId, entry: &Entry) -> Result<()> {
        let (server, seq) = (entry.server.clone(), entry.seq);
        let add = move |db: &Connection| {
            db.execute("INSERT INTO aliases VALUES (?, ?, ?)", params![id, server, seq]).map(drop)
        };
        self.store.write(Durability::Synced, add).await
    }

    async fn change(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    ) -> Result<()> {
        self.store.write(Durability::Written, change).await.map(drop)
    }
}

pub(super) fn conclude(db: &Connection, seq: i64, outcome: Outcome) -> rusqlite::Result<Entry> {
    let stage = outcome.stage();
    let (result, reason, target) = match outcome {
        Outcome::Done { whole, permanent, target } => {
            if whole != permanent {
                keep_text(db, seq, Text::Result, &whole.to_string())?;
            }
            (Some(permanent.to_string()), None, target)
        }
        Outcome::Failed(reason) | Outcome::Unknown(reason) => (None, Some(reason), None),
    };
    db.prepare_cached(
        "UPDATE requests SET stage = ?, result = ?, reason = ?, target = coalesce(?, target) WHERE seq = ?",
    )?
    .execute(params![stage, result, reason, target, seq])?;
    db.prepare_cached(&format!("{} WHERE seq = ?", Entry::SELECT))?
        .query_row([seq], Entry::from_row)
}

/// Records how the work that a request started ended. False if that was recorded already: the first
/// record stands.
pub fn end(
    db: &Connection,
    seq: i64,
    ending: &Value,
    answer: Option<&str>,
) -> rusqlite::Result<bool> {
    let mut end =
        db.prepare_cached("UPDATE requests SET ending = ? WHERE seq = ? AND ending IS NULL")?;
    let is_first = end.execute(params![ending.to_string(), seq])? == 1;
    if is_first && let Some(answer) = answer {
        keep_text(db, seq, Text::Answer, answer)?;
    }
    Ok(is_first)
}

/// Text from before this date is older than [`TEXT_LIFETIME`].
pub fn text_cutoff() -> Millis {
    clock::bounds().earliest - TEXT_LIFETIME.as_millis() as Millis
}

pub(super) fn touch(db: &Connection, activity: &Activity, seq: i64) -> rusqlite::Result<usize> {
    activity.note(seq);
    db.prepare_cached("UPDATE requests SET updated_at = ? WHERE seq = ?")?
        .execute([clock::now(), seq])
}

fn keep_text(db: &Connection, seq: i64, kind: Text, text: &str) -> rusqlite::Result<usize> {
    db.prepare_cached("REPLACE INTO texts VALUES (?, ?, ?, ?)")?.execute(params![
        seq,
        <&str>::from(kind),
        clock::now(),
        text
    ])
}
