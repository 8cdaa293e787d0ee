//! A SQLite database off the async thread. One thread writes, and commits together whatever has
//! queued up, so concurrent writes share a sync. Another reads, so no read waits for a sync.
//!
//! The file is opened on first use and again after a fault, so a store works as soon as it can.

mod database;
mod fault;
mod files;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use rusqlite::Connection;
use tokio::sync::oneshot;
use tokio::time::Instant;

use self::database::Database;
use self::fault::Fault;
use super::Result;

const BATCH: usize = 256;

pub struct Schema {
    pub migrations: &'static [&'static str],
    /// Set on every connection, before the migrations.
    pub pragmas: &'static str,
    pub on_corruption: OnCorruption,
}

/// What becomes of a file that is corrupt, from a newer release, or cannot be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnCorruption {
    /// It is left untouched, and the store refuses what it cannot do.
    Refuse,
    /// It is deleted and made anew: in memory, for as long as the disk will not take it.
    Rebuild,
}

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
type Job = Box<dyn FnOnce(Access) -> (Option<Fault>, Reply) + Send>;
type Answer<T> = oneshot::Receiver<Result<T, Fault>>;

pub struct Store {
    database: Arc<Database>,
    reads: mpsc::Sender<Job>,
    writes: mpsc::Sender<(Durability, Job)>,
}

impl Store {
    pub fn open(path: PathBuf, schema: Schema) -> Self {
        let database = Arc::new(Database::new(path, schema));
        let (reads, read_queue) = mpsc::channel();
        let (writes, write_queue) = mpsc::channel();
        let (for_reads, for_writes) = (database.clone(), database.clone());
        std::thread::spawn(move || read_queue.iter().for_each(|job| for_reads.read(job)));
        std::thread::spawn(move || {
            while let Ok(first) = write_queue.recv() {
                for_writes
                    .write([first].into_iter().chain(write_queue.try_iter().take(BATCH)).collect());
            }
        });
        Self { database, reads, writes }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, answer) = job(query);
        let _ = self.reads.send(job);
        self.outcome(answer).await
    }

    /// Makes a change whole or not at all. Once polled, it happens even if the future is dropped.
    pub async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (job, answer) = job(|db| {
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
        self.outcome(answer).await
    }

    /// Folds the write-ahead log into the file. Until then, both still hold what was deleted.
    pub async fn empty_log(&self) -> Result<()> {
        let (job, answer) = job(files::empty_log);
        let database = self.database.clone();
        tokio::task::spawn_blocking(move || database.run_on_writer(job));
        self.outcome(answer).await
    }

    /// When a disposable file was last thrown away. Nothing written before then is in it.
    pub fn rebuilt_at(&self) -> Option<Instant> {
        self.database.rebuilt_at()
    }

    /// Finishes the queued writes, and leaves everything in one file. For the daemon's last moment:
    /// whoever uses the store after this gets no answer, so their call goes to the next daemon.
    pub async fn close(&self) {
        // A fault is logged where it is met.
        let _ = self.write(Durability::Written, |_| Ok(())).await;
        let database = self.database.clone();
        let _ = tokio::task::spawn_blocking(move || database.close()).await;
    }

    async fn outcome<T>(&self, answer: Answer<T>) -> Result<T> {
        match answer.await.unwrap_or_else(|_| Err(Fault::Other("its thread has ended".into()))) {
            Ok(value) => Ok(value),
            Err(Fault::Closed) => std::future::pending().await,
            Err(fault) => {
                Err(fault.explain(&self.database.path, self.database.schema.on_corruption))
            }
        }
    }
}

fn job<T: Send + 'static>(
    run: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> (Job, Answer<T>) {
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
