//! Reading the journal.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Activity, Draft, Entry, Journal, RequestId, Stage, Text};
use crate::core::route::{LONGEST_PAGE, USUAL_PAGE};
use crate::core::{Code, Error, Result, clock};

/// How long a request without a definite answer can be continued by a call that looks like it.
const RETRY_WINDOW: Duration = Duration::from_mins(10);

/// Which entries to list, newest first.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    pub stage: Option<Stage>,
    pub target: Option<String>,
    /// The start of a request id.
    pub prefix: Option<String>,
    pub limit: Option<usize>,
    /// The `seq` of the last entry of the page before.
    pub cursor: Option<i64>,
}

impl Filter {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(USUAL_PAGE).clamp(1, LONGEST_PAGE)
    }
}

impl Journal {
    /// The entry under this id or alias. With no server named, the newest on any.
    pub async fn find(&self, server: Option<&str>, id: &RequestId) -> Result<Option<Entry>> {
        let (server, id) = (server.map(str::to_owned), id.clone());
        self.store.read(move |db| find(db, server.as_deref(), &id)).await
    }

    /// The newest entry under this id or alias, which has to exist.
    pub async fn get(&self, id: &RequestId) -> Result<Entry> {
        let unknown = || Error::new(Code::UnknownId, format!("The journal has no request {id}."));
        self.find(None, id).await?.ok_or_else(unknown)
    }

    /// Like [`Self::list`], with the cursor of the next page if there is one.
    pub async fn page(&self, filter: Filter) -> Result<(Vec<Entry>, Option<i64>)> {
        let entries = self.list(filter.clone()).await?;
        let cursor = entries.get(filter.limit() - 1).map(|last| last.seq);
        let next = Filter { cursor, limit: Some(1), ..filter };
        let has_more = cursor.is_some() && !self.list(next).await?.is_empty();
        Ok((entries, cursor.filter(|_| has_more)))
    }

    pub async fn list(&self, filter: Filter) -> Result<Vec<Entry>> {
        self.store
            .read(move |db| {
                let limit = filter.limit() as i64;
                let Filter { stage, target, prefix, cursor, .. } = filter;
                let rest = "WHERE seq < ?1 AND (?2 IS NULL OR stage = ?2) AND (?3 IS NULL OR target = ?3)
                    AND (?4 IS NULL OR substr(id, 1, length(?4)) = lower(?4)) ORDER BY seq DESC LIMIT ?5";
                select(db, rest, params![cursor.unwrap_or(i64::MAX), stage, target, prefix, limit])
            })
            .await
    }

    /// Entries of the last `span` that have left and whose work is not known to have ended.
    pub async fn unended(&self, span: Duration) -> Result<Vec<Entry>> {
        let rest = "WHERE ending IS NULL AND updated_at > ? AND stage NOT IN ('waiting', 'failed') ORDER BY seq";
        self.store.read(move |db| select(db, rest, [clock::ago(span)])).await
    }

    /// The newest entries that may have reached `target`, newest first.
    pub async fn reaching(&self, server: &str, target: &str) -> Result<Vec<Entry>> {
        let key = [server.to_owned(), target.to_owned()];
        let rest = "WHERE server = ? AND target = ? AND stage IN ('sending', 'unknown', 'done')
            ORDER BY place DESC LIMIT 256";
        self.store.read(move |db| select(db, rest, key)).await
    }

    /// `None` once it has been forgotten.
    pub async fn text(&self, entry: &Entry, kind: Text) -> Result<Option<String>> {
        let seq = entry.seq;
        self.store
            .read(move |db| {
                db.prepare_cached("SELECT text FROM texts WHERE request = ? AND kind = ?")?
                    .query_row(params![seq, <&str>::from(kind)], |row| row.get(0))
                    .optional()
            })
            .await
    }

    /// The resolved arguments, or `None` once they have been forgotten.
    pub async fn arguments<T: DeserializeOwned>(&self, entry: &Entry) -> Result<Option<T>> {
        let text = self.text(entry, Text::Arguments).await?;
        text.map(|text| serde_json::from_str(&text).map_err(unreadable)).transpose()
    }

    /// The result of an entry that is done.
    pub async fn result<T: DeserializeOwned>(&self, entry: &Entry) -> Result<T> {
        let seq = entry.seq;
        let result = self.store.read(move |db| {
            db.prepare_cached(
                "SELECT coalesce((SELECT text FROM texts WHERE request = seq AND kind = 'result'), result)
                 FROM requests WHERE seq = ?",
            )?
            .query_row([seq], |row| row.get::<_, Value>(0))
        });
        serde_json::from_value(result.await?).map_err(unreadable)
    }
}

impl Draft {
    pub(in crate::core) fn entry(&self, db: &Connection) -> rusqlite::Result<Option<Entry>> {
        find(db, Some(&self.server), &self.id)
    }

    /// Requests that this one may be a careless retry of, oldest first.
    pub(in crate::core) fn look_alikes(
        &self,
        db: &Connection,
        activity: &Activity,
    ) -> rusqlite::Result<Vec<Entry>> {
        let rest =
            "AS earlier WHERE NOT answered AND fingerprint = ? AND client = ? AND directory = ?
            AND NOT EXISTS (
                SELECT 1 FROM requests AS later
                WHERE later.target = earlier.target AND later.server = earlier.server
                    AND later.place > earlier.place AND later.stage IN ('sending', 'unknown', 'done'))
            ORDER BY seq";
        let mut entries = select(db, rest, [&self.fingerprint, &self.client, &self.directory])?;
        entries.retain(|entry| activity.age(entry) < RETRY_WINDOW);
        Ok(entries)
    }
}

fn find(db: &Connection, server: Option<&str>, id: &RequestId) -> rusqlite::Result<Option<Entry>> {
    let rest = "WHERE seq IN (SELECT seq FROM requests WHERE id = ?1 UNION ALL SELECT request FROM aliases WHERE id = ?1)
        AND (?2 IS NULL OR server = ?2) ORDER BY seq";
    Ok(select(db, rest, params![id, server])?.pop())
}

fn select(db: &Connection, rest: &str, values: impl Params) -> rusqlite::Result<Vec<Entry>> {
    db.prepare_cached(&format!("{} {rest}", Entry::SELECT))?
        .query_map(values, Entry::from_row)?
        .collect()
}

fn unreadable(why: serde_json::Error) -> Error {
    Error::new(
        Code::OperationFailed,
        format!("The journal's record of this request cannot be read: {why}"),
    )
}
