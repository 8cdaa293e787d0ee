//! A SQLite database off the async thread. One thread writes, and commits together whatever has
//! queued up, so concurrent writes share a sync. Another reads, so no read waits for a sync.
//!
//! The file is opened on first use and again after any fault, so a store works as soon as it can.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use rusqlite_migration::{M, Migrations};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Code, Error, Result};

const BATCH: usize = 256;

pub struct Layout {
    pub migrations: &'static [&'static str],
    /// Set on every connection, before the migrations.
    pub pragmas: &'static str,
    pub worth: Worth,
}

/// What becomes of a file that is corrupt, or from a newer release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Worth {
    /// It is left untouched, and the store refuses to work.
    Irreplaceable,
    /// It is deleted and made anew.
    Disposable,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Survives a power cut.
    Synced,
    /// Survives a crash of the daemon.
    Written,
}

#[derive(Clone, Debug)]
enum Fault {
    Corrupt(String),
    Newer(i64),
    Other(String),
}

type Access<'a> = Result<&'a Connection, Fault>;
/// Tells the caller how its job went, given how the commit went.
type Reply = Box<dyn FnOnce(Result<(), Fault>) + Send>;
type Job = Box<dyn FnOnce(Access) -> (Option<Fault>, Reply) + Send>;

pub struct Store {
    file: Arc<File>,
    reads: mpsc::Sender<Job>,
    writes: mpsc::Sender<(Durability, Job)>,
}

struct File {
    path: PathBuf,
    layout: Layout,
    opening: Mutex<()>,
    writer: Mutex<Option<Connection>>,
    reader: Mutex<Option<Connection>>,
    rebuilt_at: Mutex<Option<Instant>>,
}

impl Store {
    pub fn open(path: PathBuf, layout: Layout) -> Self {
        let (opening, writer, reader, rebuilt_at) = Default::default();
        let file = Arc::new(File { path, layout, opening, writer, reader, rebuilt_at });
        let (reads, read_queue) = mpsc::channel();
        let (writes, write_queue) = mpsc::channel();
        let (for_reads, for_writes) = (file.clone(), file.clone());
        std::thread::spawn(move || {
            read_queue.iter().for_each(|job| for_reads.run(&for_reads.reader, job))
        });
        std::thread::spawn(move || {
            while let Ok(first) = write_queue.recv() {
                for_writes
                    .write([first].into_iter().chain(write_queue.try_iter().take(BATCH)).collect());
            }
        });
        Self { file, reads, writes }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, result) = job(query);
        let _ = self.reads.send(job);
        self.file.explain(result.await)
    }

    /// Makes a change whole or not at all. Once polled, it happens even if the future is dropped.
    pub async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, result) = job(|db| {
            db.prepare_cached("SAVEPOINT change")?.execute([])?;
            let result = change(db);
            if result.is_ok() {
                db.prepare_cached("RELEASE change")?.execute([])?;
            } else {
                // A full disk has already rolled back the whole transaction.
                let _ = db.execute_batch("ROLLBACK TO change; RELEASE change");
            }
            result
        });
        let _ = self.writes.send((durability, job));
        self.file.explain(result.await)
    }

    /// Folds the write-ahead log into the file. Until then, both still hold what was deleted.
    pub async fn empty_log(&self) -> Result<()> {
        let (job, result) = job(|db| db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"));
        let file = self.file.clone();
        tokio::task::spawn_blocking(move || file.run(&file.writer, job));
        self.file.explain(result.await)
    }

    /// When a disposable file was last thrown away. Nothing written before then is in it.
    pub fn rebuilt_at(&self) -> Option<Instant> {
        *self.file.rebuilt_at.lock()
    }

    /// Finishes the queued writes, and folds the write-ahead log into the file.
    pub async fn close(&self) {
        let _ = self.write(Durability::Written, |_| Ok(())).await;
        let file = self.file.clone();
        let _ = tokio::task::spawn_blocking(move || file.close(None)).await;
    }
}

fn job<T: Send + 'static>(
    run: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> (Job, oneshot::Receiver<Result<T, Fault>>) {
    let (sender, receiver) = oneshot::channel();
    let job: Job = Box::new(move |access| {
        let result = access.and_then(|db| Ok(run(db)?));
        let fault = result.as_ref().err().cloned();
        (
            fault,
            Box::new(move |commit| {
                drop(sender.send(result.and_then(|value| commit.map(|()| value))))
            }),
        )
    });
    (job, receiver)
}

impl File {
    /// Runs a job outside any transaction.
    fn run(&self, slot: &Mutex<Option<Connection>>, job: Job) {
        let (fault, reply) = job(self.connect(&mut slot.lock()));
        if fault.is_some() {
            self.close(fault.as_ref());
        }
        reply(Ok(()));
    }

    fn write(&self, batch: Vec<(Durability, Job)>) {
        let synced = batch.iter().any(|(durability, _)| *durability == Durability::Synced);
        let begin = match synced {
            true => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
            false => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        };
        let mut slot = self.writer.lock();
        let mut access =
            self.connect(&mut slot).and_then(|db| Ok(db.execute_batch(begin).map(|()| db)?));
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
        let commit = access.and_then(|db| Ok(db.execute_batch("COMMIT")?));
        drop(slot);
        if let Some(fault) = commit.as_ref().err().or(faults.first()) {
            self.close(Some(fault));
        }
        replies.into_iter().for_each(|reply| reply(commit.clone()));
    }

    fn connect<'a>(&self, slot: &'a mut Option<Connection>) -> Access<'a> {
        match slot {
            Some(db) => Ok(db),
            None => Ok(slot.insert(self.open()?)),
        }
    }

    fn open(&self) -> Result<Connection, Fault> {
        let _alone = self.opening.lock();
        let mut db = Connection::open(&self.path)?;
        // Until the file has passed inspection, not even a checkpoint may change it.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        db.busy_timeout(Duration::from_secs(2))?;
        let format: i64 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if format > self.layout.migrations.len() as i64 {
            return Err(Fault::Newer(format));
        }
        if self.layout.worth == Worth::Irreplaceable {
            let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                return Err(Fault::Corrupt(verdict.replace('\n', " ")));
            }
        }
        db.execute_batch(self.layout.pragmas)?;
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608")?;
        db.set_prepared_statement_cache_capacity(64);
        let steps = self.layout.migrations.iter().map(|sql| M::up(sql)).collect();
        Migrations::new(steps).to_latest(&mut db).map_err(|why| Fault::Other(why.to_string()))?;
        Ok(db)
    }

    fn close(&self, fault: Option<&Fault>) {
        let mut slots = [self.writer.lock(), self.reader.lock()];
        for db in slots.iter_mut().filter_map(|slot| slot.take()) {
            let _ = db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, fault.is_some());
        }
        let Some(fault) = fault else { return };
        tracing::warn!(file = %self.path.display(), ?fault, "storage fault");
        if self.layout.worth == Worth::Disposable && !matches!(fault, Fault::Other(_)) {
            for suffix in ["", "-wal", "-shm"] {
                let mut path = self.path.clone().into_os_string();
                path.push(suffix);
                let _ = fs::remove_file(path);
            }
            *self.rebuilt_at.lock() = Some(Instant::now());
        }
    }

    fn explain<T>(&self, result: Result<Result<T, Fault>, oneshot::error::RecvError>) -> Result<T> {
        let fault = match result {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(fault)) => fault,
            Err(_) => Fault::Other("its thread has ended".into()),
        };
        let path = self.path.display();
        let problem = match &fault {
            Fault::Corrupt(detail) => format!("{path} is corrupt ({detail})."),
            Fault::Newer(format) => {
                format!("{path} has format {format}, from a newer release of roomd.")
            }
            Fault::Other(detail) => format!("{path} cannot be used: {detail}."),
        };
        let fix = match (fault, self.layout.worth) {
            (Fault::Other(_), _) => {
                "Check the disk's free space and the file's permissions, then try again.".into()
            }
            (_, Worth::Disposable) => "It has been made anew. Try again.".into(),
            (Fault::Newer(_), _) => "It was left untouched. Upgrade roomd.".into(),
            (Fault::Corrupt(_), _) => format!(
                "It was left untouched. To set it aside, run `roomd shutdown` and move {path} and its \
                 -wal and -shm files to another folder. Earlier requests are then no longer recognised as repeats."
            ),
        };
        Err(Error::new(Code::StorageUnavailable, problem).guide(fix))
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Corrupt(error.to_string())
            }
            _ => Self::Other(error.to_string()),
        }
    }
}
