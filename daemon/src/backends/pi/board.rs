//! All of a person's tasks, whichever agent dispatched them: the running ones in memory, and every
//! one in the journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use roomd_proto::event::{Event, TaskEvent, TaskState};
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::error::Code;
use super::records;
use super::task::{Ending, State, Summary, Task, TaskId};
use crate::core::lifetime::{Busy, Work};
use crate::core::store::{Durability, Store};
use crate::core::{self, Core, Error, Result, Shared, clock};
use crate::jobs::{JobStatus, JobTracker};

pub struct Board {
    core: &'static Core,
    live: Mutex<HashMap<TaskId, Arc<Live>>>,
    taken_slots: AtomicUsize,
    recovered: OnceCell<()>,
    stopping: CancellationToken,
    pub runs: TaskTracker,
}

/// A task that this daemon runs.
pub struct Live {
    pub task: watch::Sender<Task>,
    /// Unlike `task`, this does not change with each word that the model writes.
    status: watch::Sender<JobStatus>,
    tracker: JobTracker,
    pub stop: CancellationToken,
}

/// The right to run one task. An upgrade waits for it.
pub struct Slot {
    board: &'static Board,
    _busy: Busy,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.board.taken_slots.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Shared for Board {
    fn create(core: &'static Core) -> Self {
        Self {
            core,
            live: Mutex::default(),
            taken_slots: AtomicUsize::new(0),
            recovered: OnceCell::new(),
            stopping: CancellationToken::new(),
            runs: TaskTracker::new(),
        }
    }
}

impl Board {
    pub fn of(core: &'static Core) -> &'static Self {
        core.shared()
    }

    pub async fn reserve(&'static self, limit: usize) -> Result<Slot> {
        let busy = self.core.lifetime.busy(Work::Job).await;
        let running = self.taken_slots.fetch_add(1, Ordering::Relaxed);
        let slot = Slot { board: self, _busy: busy };
        if running >= limit {
            let message = format!(
                "PI_EXEC_MAX_CONCURRENCY is {limit}, and your agents already run {running}."
            );
            let ids: Vec<TaskId> = self.live.lock().keys().cloned().collect();
            return Err(Error::new(Code::TooManyTasks, message).with("running", ids));
        }
        Ok(slot)
    }

    pub async fn add(&self, task: Task, history: u32) -> Result<Arc<Live>> {
        let stored = task.clone();
        let add = move |db: &_| records::add(db, &stored, history);
        self.store().await?.write(Durability::Written, add).await?;

        let id = task.summary.id.clone();
        let live = Arc::new(Live {
            status: watch::Sender::new(task.summary.status()),
            tracker: JobTracker::of_task(&id),
            task: watch::Sender::new(task),
            stop: self.stopping.child_token(),
        });
        self.live.lock().insert(id, live.clone());
        self.announce(&live);
        Ok(live)
    }

    pub fn update(&self, live: &Live, change: impl FnOnce(&mut Task)) {
        live.task.send_modify(|task| {
            change(task);
            task.summary.updated_at = clock::now();
        });
        self.publish_status(live);
    }

    pub async fn save(&self, live: &Live, durability: Durability) -> Result<()> {
        let task = live.task.borrow().clone();
        self.store().await?.write(durability, move |db| records::save(db, &task)).await
    }

    /// Records the ending and frees the slot before it notifies any waiter.
    pub async fn end(&self, live: &Live, ending: Ending, slot: Slot) {
        let mut task = live.task.borrow().clone();
        task.end(ending);
        task.summary.updated_at = clock::now();
        let (id, state) = (task.summary.id.clone(), task.summary.state);
        let code = task.summary.error.as_ref().map(Error::code);
        tracing::info!(%id, ?state, code, "task ended");

        let stored = task.clone();
        let save = move |db: &_| records::save(db, &stored).map(|()| true);
        let (state, label) = (task.summary.status().state, task.summary.label.as_deref());
        // If the journal cannot take the result, memory keeps it.
        if live.tracker.end_with(self.core, state, label, save).await.is_ok() {
            self.live.lock().remove(&id);
        }
        drop(slot);
        live.task.send_replace(task);
        self.publish_status(live);
    }

    pub fn live(&self, id: &TaskId) -> Option<Arc<Live>> {
        self.live.lock().get(id).cloned()
    }

    /// The task now, and each change after.
    pub async fn follow(&self, id: &TaskId) -> Result<watch::Receiver<Task>> {
        if let Some(live) = self.live(id) {
            return Ok(live.task.subscribe());
        }
        let wanted = id.clone();
        let found = self.store().await?.read(move |db| records::find(db, &wanted)).await?;
        found.map(|task| watch::channel(task).1).ok_or_else(|| {
            Error::new(core::Code::UnknownId, format!("There is no task {id}."))
                .guide("Only the last PI_EXEC_HISTORY finished tasks are kept, for 30 days.")
        })
    }

    /// The task's status now, and each change of it after.
    pub async fn watch_status(&self, id: &TaskId) -> Result<watch::Receiver<JobStatus>> {
        match self.live(id) {
            Some(live) => Ok(live.status.subscribe()),
            None => Ok(watch::channel(self.follow(id).await?.borrow().summary.status()).1),
        }
    }

    /// Newest first.
    pub async fn list(&self) -> Result<Vec<Summary>> {
        let stored = self.store().await?.read(records::summaries).await?;
        let freshest = |stored: Summary| match self.live(&stored.id) {
            Some(live) => live.task.borrow().summary.clone(),
            None => stored,
        };
        Ok(stored.into_iter().map(freshest).collect())
    }

    pub async fn evict_old(&self) -> Result<()> {
        self.store().await?.write(Durability::Written, records::evict).await
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.runs.close();
        self.runs.wait().await;
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Before anyone reads or adds a task, those that the last daemon left running are closed.
    async fn store(&self) -> Result<&Store> {
        let store = &self.core.journal.store;
        let events = &self.core.events;
        let close_leftovers = move |db: &_| {
            records::unfinished(db)?.into_iter().try_for_each(|mut task| {
                let message = "The daemon crashed or was killed while the task ran.";
                task.end(Ending::Failed(Error::new(Code::DaemonEnded, message)));
                records::save(db, &task)?;
                let (tracker, summary) = (JobTracker::of_task(&task.summary.id), &task.summary);
                events.announce(db, tracker.event(summary.status().state, summary.label.as_deref()))
            })
        };
        let recover = || async {
            // With nothing to close, tasks can be read even if the journal cannot be written.
            if store.read(records::unfinished).await?.is_empty() {
                return Ok(());
            }
            store.write(Durability::Written, close_leftovers).await
        };
        self.recovered.get_or_try_init(recover).await?;
        Ok(store)
    }

    fn publish_status(&self, live: &Live) {
        let status = live.task.borrow().summary.status();
        if live.status.borrow().state != status.state {
            self.announce(live);
        }
        if *live.status.borrow() != status {
            live.status.send_replace(status);
        }
    }

    fn announce(&self, live: &Live) {
        let task = &live.task.borrow().summary;
        // An ending is announced as it is recorded.
        if !task.state.has_ended() {
            live.tracker.update(self.core, task.status().state, task.label.as_deref());
        }
        let state = match task.state {
            State::Starting => TaskState::Starting,
            State::Running => TaskState::Running,
            State::Done => TaskState::Done,
            State::Aborted => TaskState::Aborted,
            State::Error => TaskState::Error,
        };
        self.core.events.publish(Event::Task(TaskEvent { task_id: task.id.to_string(), state }));
    }
}
