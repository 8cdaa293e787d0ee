//! Closing what an earlier daemon left unfinished, and erasing old text. Both run beside the first
//! writes of a daemon, so they go in steps that are short however large the journal is.

use rusqlite::{Connection, params};

use super::{Journal, ROWS_PER_STEP, text_cutoff};
use crate::core::clock::{self, Millis};
use crate::core::store::Durability;
use crate::core::{Result, consent, events};

/// The start of 2026. A clock that shows less has not been set yet.
const EARLIEST_PLAUSIBLE: Millis = 1_767_225_600_000;

const TEXTS_PER_STEP: i64 = 100;

const UNENDED_AFTER: &str = "SELECT updated_at, seq, stage IN ('sending', 'preparing')
    FROM requests INDEXED BY requests_unended
    WHERE ending IS NULL AND (updated_at, seq) > (?, ?) ORDER BY updated_at, seq LIMIT ?";

const CLOSE: &str = "UPDATE requests SET stage = iif(stage = 'sending', 'unknown', 'failed'),
        reason = iif(stage = 'sending', 'The daemon ended before the answer came.',
                     'The daemon ended before it was sent.')
    WHERE seq = ? AND stage IN ('sending', 'preparing')";

impl Journal {
    /// Marks the requests that an earlier daemon left unfinished as unknown or failed. Toolsets then
    /// reconcile the unknown ones.
    pub async fn close_interrupted(&'static self) -> Result<()> {
        let unfinished = self.unfinished().await?;
        let close = move |db: &Connection| {
            for seq in unfinished.into_iter().filter(|seq| !self.activity.includes(*seq)) {
                db.execute(CLOSE, [seq])?;
            }
            Ok(())
        };
        self.store.write(Durability::Written, close).await
    }

    /// The `seq` of each request whose attempt has no outcome.
    async fn unfinished(&self) -> Result<Vec<i64>> {
        let (mut unfinished, mut after) = (Vec::new(), (Millis::MIN, 0));
        loop {
            let step = move |db: &Connection| {
                db.prepare_cached(UNENDED_AFTER)?
                    .query_map(params![after.0, after.1, ROWS_PER_STEP], |row| row.try_into())?
                    .collect()
            };
            let rows: Vec<(Millis, i64, bool)> = self.store.read(step).await?;
            if rows.is_empty() {
                return Ok(unfinished);
            }
            for (updated_at, seq, is_unfinished) in rows {
                after = (updated_at, seq);
                if is_unfinished {
                    unfinished.push(seq);
                }
            }
        }
    }

    pub async fn forget_old_text(&'static self) -> Result<()> {
        self.activity.forget_old();
        let forget = move |db: &Connection| {
            consent::forget_expired(db, &self.activity)?;
            events::stored::forget_old(db)?;
            // The title of a group's job, and why it was not sent, may quote its prompt.
            let erase = "UPDATE group_jobs SET title = NULL, reason = NULL
                WHERE title IS NOT NULL AND created_at < ?";
            db.execute(erase, [text_cutoff()])?;
            let latest = clock::bounds().latest;
            if latest > EARLIEST_PLAUSIBLE {
                // What was written while the clock was ahead would otherwise stay that much longer.
                db.execute("UPDATE texts SET written_at = ?1 WHERE written_at > ?1", [latest])?;
            }
            Ok(())
        };
        self.store.write(Durability::Written, forget).await?;

        // Until the check is over, changes pile up in the write-ahead log. The next write would have
        // to sync them all.
        self.store.until_checked().await;
        let delete_some = |db: &Connection| {
            let delete = "DELETE FROM texts WHERE rowid IN
                (SELECT rowid FROM texts WHERE written_at < ? LIMIT ?)";
            db.prepare_cached(delete)?.execute([text_cutoff(), TEXTS_PER_STEP])
        };
        let mut has_deleted = false;
        while self.store.write(Durability::Written, delete_some).await? > 0 {
            has_deleted = true;
        }
        if has_deleted {
            self.store.empty_log().await?;
        }
        // An earlier daemon may have ended between deleting and shrinking.
        self.store.shrink().await
    }
}
