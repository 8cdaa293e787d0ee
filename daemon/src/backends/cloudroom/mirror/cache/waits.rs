//! Which message a wait on a thread id follows, so that it follows the same one after a restart.

use rusqlite::{Connection, OptionalExtension, params};

use super::Cache;
use crate::backends::cloudroom::message::Message;
use crate::core::Result;
use crate::core::store::{Json, json_column};

/// Far more than can be open at once.
const WAITS_KEPT: i64 = 100_000;

impl Cache {
    pub async fn save_wait(&self, wait: String, message: Message) -> Result<()> {
        self.write(move |db| {
            db.prepare_cached("REPLACE INTO waits VALUES (?, ?)")?
                .execute(params![wait, Json(&message)])?;
            db.prepare_cached("DELETE FROM waits WHERE rowid <= last_insert_rowid() - ?")?
                .execute([WAITS_KEPT])
                .map(drop)
        })
        .await
    }

    pub async fn awaited_message(&self, wait: String) -> Result<Option<Message>> {
        let read = move |db: &Connection| {
            let mut query = db.prepare_cached("SELECT message FROM waits WHERE wait = ?")?;
            query.query_row([wait], |row| json_column(row, 0)).optional()
        };
        self.0.read(read).await
    }
}
