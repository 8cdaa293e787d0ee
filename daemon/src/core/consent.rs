//! A person's consent. It covers one request exactly as it was shown, is used up when that request
//! is sent, and expires.
//!
//! A write that lacks consent fails with `needs_confirmation`, and so releases its locks. The API
//! then shows a form, or the person runs `roomd approve`, and the call is run again from the start.

use std::time::Duration;

pub use roomd_proto::control::{Checkbox, Question, Verdict};
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde_json::json;
use tokio::sync::watch;

use super::Result;
use super::clock;
use super::journal::{self, Activity, Journal, RequestId};
use super::settings::{BadSetting, Settings, Variable};
use super::store::{Durability, json_column};

/// How long a question stays open, and then how long a yes stays good.
pub const LIFETIME: Duration = Duration::from_mins(10);

pub const FORM_TIMEOUT: Variable = Variable::new(
    "ROOMD_FORM_TIMEOUT_MS",
    "600000",
    "How long a form waits for the person, at most the default, before `roomd approve` takes over",
);

pub fn form_timeout(settings: Settings) -> Result<Duration, BadSetting> {
    settings.number(FORM_TIMEOUT, 1..=LIFETIME.as_millis() as u64).map(Duration::from_millis)
}

/// A question that waits for the person, with its request id parsed.
pub type Pending = roomd_proto::control::Pending<RequestId>;

impl Journal {
    /// Oldest first.
    pub async fn pending_questions(&'static self) -> Result<Vec<Pending>> {
        let query = "SELECT request, expires_at, id, tool, client, directory, question, digest
            FROM consents JOIN requests ON seq = request WHERE verdict IS NULL ORDER BY seq";
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached(query)?;
            let (mut rows, mut pending) = (query.query([])?, Vec::new());
            while let Some(row) = rows.next()? {
                if is_unexpired(row, &self.activity)? {
                    pending.push(Pending {
                        expires_at: row.get(1)?,
                        request_id: row.get(2)?,
                        tool: row.get(3)?,
                        client: row.get(4)?,
                        directory: row.get(5)?,
                        question: json_column(row, 6)?,
                        digest: row.get(7)?,
                    });
                }
            }
            Ok(pending)
        };
        self.store.read(read).await
    }

    /// What the person said to this request's question. `None` if they have not answered.
    pub async fn verdict_on(&self, request: i64) -> Result<Option<Verdict>> {
        let query = "SELECT verdict FROM consents WHERE request = ? AND verdict IS NOT NULL";
        let read = move |db: &Connection| {
            db.prepare_cached(query)?.query_row([request], |row| json_column(row, 0)).optional()
        };
        self.store.read(read).await
    }

    /// Only the API may call this, with what the person said. False if the question has expired,
    /// changed or been answered. A no still overrules a yes that has not been spent.
    pub async fn answer_question(&'static self, digest: String, verdict: Verdict) -> Result<bool> {
        let answer = move |db: &Connection| {
            forget_expired(db, &self.activity)?;
            let update = "UPDATE consents SET verdict = ?, expires_at = ?
                WHERE digest = ? AND (verdict IS NULL OR ?) RETURNING request";
            let (said, is_no) = (json!(verdict).to_string(), verdict == Verdict::No);
            let values = params![said, clock::after(LIFETIME), digest, is_no];
            let request = db.query_row(update, values, |row| row.get(0)).optional()?;
            if let Some(seq) = request {
                journal::touch(db, &self.activity, seq)?;
            }
            Ok(request.is_some())
        };
        let was_open = self.store.write(Durability::Synced, answer).await?;
        self.consent_answers.send_replace(());
        Ok(was_open)
    }

    /// Is marked whenever the person has answered a question, in a form or at the terminal.
    pub fn watch_answers(&self) -> watch::Receiver<()> {
        self.consent_answers.subscribe()
    }
}

/// For a row that starts with `request, expires_at`. Either clock can end a consent, so setting the
/// wall clock back does not prolong one.
fn is_unexpired(row: &Row, activity: &Activity) -> rusqlite::Result<bool> {
    Ok(activity.idle_for(row.get(0)?) < LIFETIME && clock::is_unexpired(row.get(1)?, LIFETIME))
}

pub(super) fn forget_expired(db: &Connection, activity: &Activity) -> rusqlite::Result<()> {
    let mut query = db.prepare_cached("SELECT request, expires_at FROM consents")?;
    let (mut rows, mut expired) = (query.query([])?, Vec::new());
    while let Some(row) = rows.next()? {
        if !is_unexpired(row, activity)? {
            expired.push(row.get(0)?);
        }
    }
    expired.into_iter().try_for_each(|request| spend(db, request))
}

/// What the person said to exactly this question, if it still counts.
pub(super) fn verdict(
    db: &Connection,
    activity: &Activity,
    digest: &str,
) -> rusqlite::Result<Option<Verdict>> {
    let query = "SELECT request, expires_at, verdict FROM consents WHERE digest = ? AND verdict IS NOT NULL";
    let read = |row: &Row| {
        if is_unexpired(row, activity)? { json_column(row, 2).map(Some) } else { Ok(None) }
    };
    Ok(db.query_row(query, [digest], read).optional()?.flatten())
}

/// Replaces whatever was asked or answered for this request before, except an answer to this very
/// question, which may have come in since the caller looked. Call [`forget_expired`] first.
/// True if the question is new, and not one that was open already.
pub(super) fn ask(
    db: &Connection,
    activity: &Activity,
    request: i64,
    pending: &Pending,
) -> rusqlite::Result<bool> {
    if verdict(db, activity, &pending.digest)?.is_some() {
        return Ok(false);
    }
    let was_open =
        db.prepare_cached("SELECT 1 FROM consents WHERE digest = ?")?.exists([&pending.digest])?;
    activity.note(request);
    let values =
        params![request, pending.digest, json!(pending.question).to_string(), pending.expires_at];
    db.execute("REPLACE INTO consents VALUES (?, ?, ?, NULL, ?)", values)?;
    Ok(!was_open)
}

pub(super) fn spend(db: &Connection, request: i64) -> rusqlite::Result<()> {
    db.prepare_cached("DELETE FROM consents WHERE request = ?")?.execute([request]).map(drop)
}
