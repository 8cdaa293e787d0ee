//! A store's two connections, and how they recover from a fault. All of it blocks.
//!
//! Locks are taken in the order writer, reader, state.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;
use tokio::time::Instant;

use super::fault::Fault;
use super::files;
use super::integrity::{Integrity, IntegrityCheck};
use super::schema::{OnCorruption, Schema};
use crate::core::lifetime::{Identity, identity};

/// How often a database that is kept in memory tries to go back to the disk.
const TRY_DISK_EVERY: Duration = Duration::from_mins(1);

/// SQLite's default size of the write-ahead log, in pages, at which a commit runs a checkpoint.
const CHECKPOINT_PAGES: i64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Survives a power cut.
    Synced,
    /// Survives a crash of the daemon.
    Written,
}

type Access<'a> = Result<&'a Connection, Fault>;
/// Tells the caller how its job went, given how the commit went.
type Reply = Box<dyn FnOnce(Result<(), Fault>) + Send>;
pub(super) type Job = Box<dyn FnOnce(Access) -> (Option<Fault>, Reply) + Send>;
type Slot<'a> = MutexGuard<'a, Option<Connection>>;

pub(super) struct Database {
    pub path: PathBuf,
    pub schema: Schema,
    writer: Mutex<Option<Connection>>,
    /// Empty while the database is in memory, where the writer serves the reads too.
    reader: Mutex<Option<Connection>>,
    state: Mutex<State>,
    /// Used only with [`OnCorruption::Refuse`]. A file that can be rebuilt is not checked.
    pub integrity: Arc<IntegrityCheck>,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The file that was first opened. The daemon remembers rows by number, so no other will do.
    file: Option<Identity>,
    /// The write-ahead log that the open connections use.
    log: Option<Identity>,
    /// Set while the database is in memory, to when the disk last failed.
    disk_failed_at: Option<Instant>,
    rebuilt_at: Option<Instant>,
    is_closed: bool,
}

impl Database {
    pub fn new(path: PathBuf, schema: Schema) -> Self {
        let (writer, reader, state, integrity) = Default::default();
        Self { path, schema, writer, reader, state, integrity }
    }

    pub fn rebuilt_at(&self) -> Option<Instant> {
        self.state.lock().rebuilt_at
    }

    pub fn read(&self, job: Job) {
        let reader = self.reader.lock();
        let Some(db) = &*reader else {
            drop(reader);
            return self.run_on_writer(job);
        };
        let outcome = job(Ok(db));
        drop(reader);
        self.answer(outcome);
    }

    /// Runs a job outside any transaction, and opens the database first if need be.
    pub fn run_on_writer(&self, job: Job) {
        let mut writer = self.writer.lock();
        self.disconnect_if_suspect(&mut writer);
        let outcome = match self.connect(&mut writer) {
            Err(fault @ (Fault::Full | Fault::Other(_)))
                if self.schema.on_corruption == OnCorruption::Refuse =>
            {
                // If this fails too, the first fault is the one to report.
                let exclusive = files::open_exclusively_to_read(&self.path, &self.schema);
                job(exclusive.as_ref().map_err(|_| fault))
            }
            access => job(access),
        };
        drop(writer);
        self.answer(outcome);
    }

    fn answer(&self, (fault, reply): (Option<Fault>, Reply)) {
        match fault {
            Some(fault @ Fault::Statement(_)) => self.log(&fault),
            Some(fault) => self.recover_from(&fault),
            None => {}
        }
        reply(Ok(()));
    }

    pub fn write(&self, batch: Vec<(Durability, Job)>) {
        let synced = batch.iter().any(|(durability, _)| *durability == Durability::Synced);
        let mut writer = self.writer.lock();
        self.try_disk_again(&mut writer);
        self.disconnect_if_suspect(&mut writer);
        let mut access = self
            .check_files(&mut writer)
            .and_then(|()| self.connect(&mut writer))
            .and_then(|db| self.begin(db, synced));
        let (mut faults, mut replies) = (Vec::new(), Vec::new());
        for (_, job) in batch {
            let (fault, reply) = job(access.clone());
            if let (Some(fault), Ok(db)) = (&fault, &access)
                && db.is_autocommit()
            {
                access = Err(fault.clone());
            }
            faults.extend(fault);
            replies.push(reply);
        }
        let mut commit =
            access.and_then(|db| Ok(db.prepare_cached("COMMIT")?.execute([]).map(drop)?));
        if writer.as_ref().is_some_and(|db| !db.is_autocommit()) {
            // Closing rolls back what could not be committed.
            self.disconnect(&mut writer);
        }
        if synced && commit.is_ok() {
            // A sync takes long enough for a file to go meanwhile.
            commit = self.check_files(&mut writer);
        }
        drop(writer);
        if let Some(fault) = commit.as_ref().err().or(faults.first()) {
            self.recover_from(fault);
        }
        for reply in replies {
            reply(commit.clone());
        }
    }

    fn begin<'a>(&self, db: &'a Connection, is_synced: bool) -> Access<'a> {
        let synchronous = if is_synced { "FULL" } else { "NORMAL" };
        let checkpoint_pages = if self.may_checkpoint() { CHECKPOINT_PAGES } else { 0 };
        db.execute_batch(&format!(
            "PRAGMA synchronous = {synchronous};
             PRAGMA wal_autocheckpoint = {checkpoint_pages};
             BEGIN IMMEDIATE"
        ))?;
        Ok(db)
    }

    /// A checkpoint changes the main file, which must not happen to one that may be corrupt.
    fn may_checkpoint(&self) -> bool {
        self.schema.on_corruption == OnCorruption::Rebuild
            || self.integrity.state() == Integrity::Sound
    }

    /// Opening the file again runs the check that refuses it.
    fn disconnect_if_suspect(&self, writer: &mut Slot) {
        if self.integrity.state() == Integrity::Suspect {
            self.disconnect(writer);
        }
    }

    pub fn close(&self) {
        let mut writer = self.writer.lock();
        self.state.lock().is_closed = true;
        *self.reader.lock() = None;
        if let Some(db) = writer.take()
            && self.may_checkpoint()
            && let Err(error) = files::close_cleanly(db)
        {
            self.log(&error.into());
        }
    }

    fn connect<'a>(&self, writer: &'a mut Slot) -> Access<'a> {
        let db = match writer.take() {
            Some(db) => db,
            None => self.open()?,
        };
        Ok(writer.insert(db))
    }

    /// Opens both connections, and gives the writer's.
    fn open(&self) -> Result<Connection, Fault> {
        let state = *self.state.lock();
        if state.is_closed {
            return Err(Fault::Closed);
        }
        if state.disk_failed_at.is_some() {
            return files::open_in_memory(&self.schema);
        }
        if self.has_moved() {
            return Err(Fault::Moved);
        }
        let check = |db: &Connection| match self.schema.on_corruption {
            OnCorruption::Refuse => self.integrity.run(db, &self.path),
            OnCorruption::Rebuild => Ok(()),
        };
        let (writer, reader) = files::open(&self.path, &self.schema, check)?;
        *self.reader.lock() = Some(reader);
        let (file, log) = (identity(&self.path), identity(&files::log_of(&self.path)));
        let mut state = self.state.lock();
        (state.file, state.log) = (file, log);
        Ok(writer)
    }

    fn disconnect(&self, writer: &mut Slot) {
        **writer = None;
        *self.reader.lock() = None;
        self.state.lock().log = None;
    }

    fn has_moved(&self) -> bool {
        let opened = self.state.lock().file;
        opened.is_some() && identity(&self.path) != opened
    }

    /// SQLite goes on writing to a file that has been deleted, where no later daemon would look.
    fn check_files(&self, writer: &mut Slot) -> Result<(), Fault> {
        let log = self.state.lock().log;
        let has_lost_log = log.is_some() && identity(&files::log_of(&self.path)) != log;
        let has_moved = self.has_moved();
        if !has_moved && !has_lost_log {
            return Ok(());
        }
        if self.schema.on_corruption == OnCorruption::Rebuild {
            self.log(&Fault::Moved);
            self.discard(writer);
            return Ok(());
        }
        // This saves what a deleted log holds, and keeps ours from being applied to another file.
        if let Some(Err(error)) = writer.as_ref().map(files::checkpoint) {
            // The connection may be the only way left to those records, so it has to stay open.
            return Err(Fault::Statement(error.to_string()));
        }
        if has_moved {
            return Err(Fault::Moved);
        }
        tracing::warn!(file = %self.path.display(), "its write-ahead log was deleted, and is saved");
        self.disconnect(writer);
        Ok(())
    }

    fn recover_from(&self, fault: &Fault) {
        if matches!(fault, Fault::Closed) {
            return;
        }
        self.log(fault);
        let mut writer = self.writer.lock();
        let is_in_memory = self.state.lock().disk_failed_at.is_some();
        match (self.schema.on_corruption, fault) {
            (OnCorruption::Refuse, Fault::Statement(_) | Fault::Full | Fault::Moved) => {}
            (OnCorruption::Refuse, Fault::Corrupt(_)) => {
                self.integrity.mark_suspect();
                self.disconnect(&mut writer);
            }
            (OnCorruption::Refuse, _) => self.disconnect(&mut writer),
            (OnCorruption::Rebuild, Fault::Statement(_)) if is_in_memory => {}
            (OnCorruption::Rebuild, Fault::Corrupt(_) | Fault::Newer(_) | Fault::Moved) => {
                self.discard(&mut writer);
            }
            // A file that has missed a change would give wrong answers. Deleting it also frees
            // disk space that the journal may need.
            (OnCorruption::Rebuild, _) => {
                self.discard(&mut writer);
                self.state.lock().disk_failed_at = Some(Instant::now());
            }
        }
    }

    fn discard(&self, writer: &mut Slot) {
        self.disconnect(writer);
        files::delete(&self.path);
        let mut state = self.state.lock();
        (state.file, state.rebuilt_at) = (None, Some(Instant::now()));
    }

    /// Moves a database from memory back to its file, with all that it holds.
    fn try_disk_again(&self, writer: &mut Slot) {
        let failed_at = self.state.lock().disk_failed_at;
        let is_due = failed_at.is_some_and(|failed_at| failed_at.elapsed() >= TRY_DISK_EVERY);
        let (true, Some(db), Some(path)) = (is_due, writer.as_ref(), self.path.to_str()) else {
            return;
        };
        let copied = db.execute("VACUUM INTO ?", [path]).map_err(Fault::from);
        // The copy is opened once as a trial, since that takes more room.
        match copied.and_then(|_| files::open(&self.path, &self.schema, |_| Ok(()))) {
            Ok(_) => {
                self.disconnect(writer);
                self.state.lock().disk_failed_at = None;
            }
            Err(fault) => {
                self.log(&fault);
                files::delete(&self.path);
                self.state.lock().disk_failed_at = Some(Instant::now());
            }
        }
    }

    fn log(&self, fault: &Fault) {
        fault.log(&self.path);
    }
}
