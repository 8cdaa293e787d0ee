//! Checking a whole database file for corruption, once in a daemon's life.
//!
//! A small file is checked before it is used. A large one would delay the first write by seconds, so
//! it is checked in the background. Meanwhile SQLite still fails any statement that meets a damaged
//! page, and writes stay in the write-ahead log, so the file itself does not change.

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::watch;

use super::fault::Fault;
use super::files;

/// A file up to this size takes a few milliseconds to check.
const SMALL_FILE_BYTES: i64 = 4 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Integrity {
    #[default]
    Unchecked,
    Checking,
    Sound,
    /// A check or a statement failed. The file has to pass a check before it is used again.
    Suspect,
}

#[derive(Default)]
pub(super) struct IntegrityCheck(watch::Sender<Integrity>);

impl IntegrityCheck {
    pub fn state(&self) -> Integrity {
        *self.0.borrow()
    }

    pub fn mark_suspect(&self) {
        self.set(Integrity::Suspect);
    }

    /// Returns once no check is running in the background.
    pub async fn finished(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|state| *state != Integrity::Checking).await;
    }

    /// Checks the file that `db` has just opened, or starts to, unless that has been done. Blocks.
    pub fn run(self: &Arc<Self>, db: &Connection, path: &Path) -> Result<(), Fault> {
        match self.state() {
            Integrity::Checking | Integrity::Sound => {}
            Integrity::Unchecked if files::space(db)?.total_bytes > SMALL_FILE_BYTES => {
                self.start_in_background(path)?;
            }
            Integrity::Unchecked | Integrity::Suspect => {
                quick_check(db)?;
                self.set(Integrity::Sound);
            }
        }
        Ok(())
    }

    fn start_in_background(self: &Arc<Self>, path: &Path) -> Result<(), Fault> {
        let db = files::connect_to_existing(path)?;
        self.set(Integrity::Checking);
        let check = self.clone();
        let path = path.to_owned();
        std::thread::spawn(move || {
            let outcome = quick_check(&db);
            drop(db);
            check.0.send_modify(|state| {
                if let Err(fault) = outcome {
                    fault.log(&path);
                    *state = Integrity::Suspect;
                } else if *state == Integrity::Checking {
                    *state = Integrity::Sound;
                }
            });
        });
        Ok(())
    }

    fn set(&self, state: Integrity) {
        self.0.send_replace(state);
    }
}

fn quick_check(db: &Connection) -> Result<(), Fault> {
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(Fault::Corrupt(verdict.replace('\n', " ")));
    }
    Ok(())
}
