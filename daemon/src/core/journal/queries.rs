//! Reading the journal.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, ToSql, params};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Activity, Draft, Entry, Journal, ROWS_PER_STEP, RequestId, Stage, Text};
use crate::core::route::{LONGEST_PAGE, USUAL_PAGE};
use crate::core::{Code, Error, Result, clock};

/// How long a request without a definite answer can be continued by a call that looks like it.
const RETRY_WINDOW: Duration = Duration::from_mins(10);

/// `~` sorts after every character of an id.
const WITH_PREFIX: &str =
    "seq IN (SELECT seq FROM requests WHERE id >= lower(?1) AND id < lower(?1) || '~')";
const WITH_TARGET: &str = "seq IN (SELECT seq FROM requests WHERE target = ?1)";
const IN_RANGE: &str = "seq >= ?1 AND seq < ?2";

const BY_ID: &str = "WHERE seq IN (SELECT seq FROM requests WHERE id = ?1
        UNION ALL SELECT request FROM aliases WHERE id = ?1)
    AND (?2 IS NULL OR server = ?2) ORDER BY seq";
const UNENDED: &str = "INDEXED BY requests_unended
    WHERE ending IS NULL AND updated_at > ? AND stage NOT IN ('waiting', 'failed') ORDER BY seq";
const REACHING: &str = "WHERE server = ? AND target = ? AND stage IN ('sending', 'unknown', 'done')
    ORDER BY place DESC LIMIT 256";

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
        let Some(last) = entries.get(filter.limit() - 1) else { return Ok((entries, None)) };
        let cursor = Some(last.seq);
        let next = self.list(Filter { cursor, limit: Some(1), ..filter }).await?;
        Ok((entries, if next.is_empty() { None } else { cursor }))
    }

    pub async fn list(&self, mut filter: Filter) -> Result<Vec<Entry>> {
        let limit = filter.limit();
        let mut entries = Vec::new();
        loop {
            let step = filter.clone();
            let (found, cursor) = self.store.read(move |db| list_step(db, &step)).await?;
            entries.extend(found);
            if cursor.is_none() || entries.len() >= limit {
                return Ok(entries);
            }
            filter.cursor = cursor;
            filter.limit = Some(limit - entries.len());
        }
    }

    /// Entries of the last `span` that were sent and whose work is not known to have ended.
    pub async fn unended(&self, span: Duration) -> Result<Vec<Entry>> {
        self.store.read(move |db| select(db, UNENDED, [clock::ago(span)])).await
    }

    /// The newest entries that may have reached `target`, newest first.
    pub async fn reaching(&self, server: &str, target: &str) -> Result<Vec<Entry>> {
        let key = [server.to_owned(), target.to_owned()];
        self.store.read(move |db| select(db, REACHING, key)).await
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

    /// Earlier requests that this one may be retrying without their id, oldest first.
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
    Ok(select(db, BY_ID, params![id, server])?.pop())
}

/// Some of the entries that `filter` asks for, and the cursor to go on from if that is not all.
fn list_step(db: &Connection, filter: &Filter) -> rusqlite::Result<(Vec<Entry>, Option<i64>)> {
    let Filter { stage, target, prefix, .. } = filter;
    let before = filter.cursor.unwrap_or(i64::MAX);
    let list = |rows: &str, key: &dyn ToSql| {
        select(db, &listing(rows), params![key, before, stage, target, filter.limit() as i64])
    };
    if let Some(prefix) = prefix {
        return Ok((list(WITH_PREFIX, prefix)?, None));
    }
    if let Some(target) = target {
        return Ok((list(WITH_TARGET, target)?, None));
    }
    // No index covers `stage`, so a list by stage alone reads the table.
    let newest: Option<i64> = db
        .prepare_cached("SELECT max(seq) FROM requests WHERE seq < ?")?
        .query_row([before], |row| row.get(0))?;
    let Some(newest) = newest else { return Ok((Vec::new(), None)) };
    let oldest = newest - ROWS_PER_STEP;
    Ok((list(IN_RANGE, &oldest)?, Some(oldest)))
}

/// `rows` chooses the index. The `+` keeps SQLite from choosing another for the other conditions.
fn listing(rows: &str) -> String {
    format!(
        "WHERE {rows} AND +seq < ?2 AND (?3 IS NULL OR stage = ?3) AND (?4 IS NULL OR +target = ?4)
         ORDER BY seq DESC LIMIT ?5"
    )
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_use_an_index() {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(&super::super::SCHEMA.migrations.concat()).unwrap();
        for (rest, index) in [
            (listing(WITH_PREFIX), "sqlite_autoindex_requests_1 (id>? AND id<?)"),
            (listing(WITH_TARGET), "requests_by_target (target=?)"),
            (listing(IN_RANGE), "PRIMARY KEY (rowid>? AND rowid<?)"),
            (BY_ID.to_owned(), "sqlite_autoindex_requests_1 (id=?)"),
            (UNENDED.to_owned(), "requests_unended (updated_at>?)"),
            (REACHING.to_owned(), "requests_by_target (target=? AND server=?)"),
        ] {
            let explain = format!("EXPLAIN QUERY PLAN {} {rest}", Entry::SELECT);
            let mut explain = db.prepare(&explain).unwrap();
            let steps = explain.raw_query().mapped(|row| row.get::<_, String>(3));
            let plan = steps.map(Result::unwrap).collect::<Vec<_>>().join("\n");
            assert!(plan.contains(index) && !plan.contains("SCAN"), "{rest}\n{plan}");
        }
    }
}
