//! A SQLite database off the async thread. One thread writes, and commits together whatever has
//! queued up, so concurrent writes share a sync. Another reads, so no read waits for a sync.
//!
//! The file is opened on first use and again after a fault, so a store works as soon as it can.

mod database;
mod fault;
mod files;
mod integrity;
mod json;
mod schema;

use std::any::Any;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use rusqlite::Connection;
use tokio::sync::oneshot;
use tokio::time::Instant;

pub use self::database::Durability;
use self::database::{Database, Job};
use self::fault::Fault;
pub use self::json::{Json, json_column};
pub use self::schema::{OnCorruption, Schema};
use super::Result;
use super::blocking::{blocking, in_background};

const BATCH: usize = 256;

// Results travel without their types, so that the queues are compiled once and not for each query.
type AnyValue = Box<dyn Any + Send>;
type AnyQuery = Box<dyn FnOnce(&Connection) -> rusqlite::Result<AnyValue> + Send>;
type Answer = oneshot::Receiver<Result<AnyValue, Fault>>;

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
        self.read_any(erase(query)).await.map(restore)
    }

    async fn read_any(&self, query: AnyQuery) -> Result<AnyValue> {
        let (job, answer) = job(query);
        // If the thread has ended, `outcome` reports that.
        let _ = self.reads.send(job);
        self.outcome(answer).await
    }

    /// Makes a change whole or not at all. Once polled, it happens even if the future is dropped.
    pub async fn write<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queue_write(durability, change).await
    }

    /// Like [`Self::write`], but the change takes its place in the queue before this returns.
    pub fn queue_write<T: Send + 'static>(
        &self,
        durability: Durability,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let answer = self.queue(durability, erase(change));
        async { self.outcome(answer).await.map(restore) }
    }

    fn queue(&self, durability: Durability, change: AnyQuery) -> Answer {
        let (job, answer) = job(Box::new(|db| {
            db.prepare_cached("SAVEPOINT change")?.execute([])?;
            let result = change(db);
            if result.is_ok() {
                db.prepare_cached("RELEASE change")?.execute([])?;
            } else {
                // A full disk has already rolled back the whole transaction.
                let _ = db.execute_batch("ROLLBACK TO change; RELEASE change");
            }
            result
        }));
        // If the thread has ended, `outcome` reports that.
        let _ = self.writes.send((durability, job));
        answer
    }

    /// Returns once no integrity check is running in the background.
    pub async fn until_checked(&self) {
        self.database.integrity.finished().await;
    }

    /// Moves the write-ahead log into the main file, which erases deleted data from both.
    pub async fn empty_log(&self) -> Result<()> {
        self.change_main_file(files::checkpoint).await
    }

    /// Gives free space back to the file system, if there is much of it. Writes wait meanwhile.
    pub async fn shrink(&self) -> Result<()> {
        self.change_main_file(files::shrink).await
    }

    /// The file has to pass its integrity check before it is changed.
    async fn change_main_file(
        &self,
        change: fn(&Connection) -> rusqlite::Result<()>,
    ) -> Result<()> {
        self.until_checked().await;
        let (job, answer) = job(erase(change));
        let database = self.database.clone();
        in_background(move || database.run_on_writer(job));
        self.outcome(answer).await.map(restore)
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
        let close = move || {
            database.close();
            Ok(())
        };
        // It fails only by a panic, which the panic hook logs.
        let _ = blocking(close).await;
    }

    async fn outcome(&self, answer: Answer) -> Result<AnyValue> {
        match answer.await.unwrap_or_else(|_| Err(Fault::Other("its thread has ended".into()))) {
            Ok(value) => Ok(value),
            Err(Fault::Closed) => std::future::pending().await,
            Err(fault) => {
                Err(fault.explain(&self.database.path, self.database.schema.on_corruption))
            }
        }
    }
}

fn erase<T: Send + 'static>(
    query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
) -> AnyQuery {
    Box::new(|db| Ok(Box::new(query(db)?)))
}

fn restore<T: 'static>(value: AnyValue) -> T {
    *value.downcast().expect("a query gets its own result back")
}

fn job(run: AnyQuery) -> (Job, Answer) {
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
