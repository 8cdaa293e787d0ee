//! Which threads are followed: those with a request under way, a waiter, or a recent reader.

use std::collections::HashMap;
use std::sync::{Arc, Once};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::context::{BACKGROUND_READS, Context};
use super::push::KEEP_WATCHING_FOR;
use super::tracked::TrackedThread;
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::transport::Transport;
use crate::core::task::spawn_task;
use crate::core::{Error, Result, events};

/// How long a request that never ends keeps its thread followed: for as long as its ending would be
/// news. A job can wait for the person over a whole weekend.
const OPEN_REQUEST_LIMIT: Duration = events::LIFETIME;

/// With more unused threads than this, the oldest are released early.
const MAX_UNUSED: usize = 1024;

pub struct TrackedThreads {
    context: &'static Context,
    /// One lock, so that counting the running threads and taking a slot are a single step.
    table: Mutex<Table>,
    sweeper: Once,
}

#[derive(Default)]
struct Table {
    rows: HashMap<ThreadId, Row>,
    /// Spawns and tells that hold a [`RunningSlot`].
    slots_taken: usize,
}

struct Row {
    tracked: Arc<TrackedThread>,
    wanted_at: Instant,
}

/// Counts a spawn or a tell against the limit on running threads, until its thread is tracked.
pub struct RunningSlot(&'static TrackedThreads);

impl Drop for RunningSlot {
    fn drop(&mut self) {
        self.0.table.lock().slots_taken -= 1;
    }
}

impl TrackedThreads {
    pub(in crate::backends::cloudroom) fn new(context: &'static Context) -> Self {
        Self { context, table: Mutex::default(), sweeper: Once::new() }
    }

    pub fn get(&self, id: &ThreadId) -> Option<Arc<TrackedThread>> {
        self.table.lock().get(id).cloned()
    }

    /// Starts or continues to follow a thread. `with_push` is false for a caller that must not use
    /// HTTP.
    pub fn follow(&'static self, id: &ThreadId, with_push: bool) -> Arc<TrackedThread> {
        self.sweeper.call_once(|| {
            spawn_task(self.sweep());
        });
        let mut table = self.table.lock();
        let tracked = match table.get(id) {
            Some(tracked) => tracked.clone(),
            None => {
                table.make_room();
                Arc::new(TrackedThread::new(self.context, id.clone()))
            }
        };
        table.rows.insert(id.clone(), Row { tracked: tracked.clone(), wanted_at: Instant::now() });
        if with_push {
            tracked.sync().subscribe();
        }
        tracked
    }

    /// The thread as it is remembered, without asking Cloudroom. `None` if it has never been read.
    pub async fn recall(&'static self, id: &ThreadId) -> Option<Arc<TrackedThread>> {
        let tracked = self.follow(id, false);
        tracked.sync().copy.restore().await;
        if tracked.project().is_some() { Some(tracked) } else { None }
    }

    /// Has the thread read again, if it is followed.
    pub fn note_change(&self, id: &ThreadId) {
        if let Some(tracked) = self.get(id) {
            tracked.sync().note_change();
        }
    }

    /// Like [`Self::note_change`], for a change that only a thorough read would find.
    pub fn note_hidden_change(&self, id: &ThreadId) {
        if let Some(tracked) = self.get(id) {
            tracked.sync().copy.reads.note_hidden_change();
            tracked.sync().note_change();
        }
    }

    /// Drops a thread that no longer exists, from memory and from the cache.
    pub(super) async fn forget(&self, id: &ThreadId) {
        self.table.lock().release(id);
        // The store logs a fault.
        let _ = self.context.cache.forget(self.context.key(id)).await;
    }

    /// How many threads count against the limit, as they were last read.
    pub fn running(&self) -> usize {
        self.table.lock().busy().len()
    }

    /// Takes a slot for one more running thread. A `thread` that is running already always gets one.
    pub async fn take_slot(
        &'static self,
        transport: &dyn Transport,
        thread: Option<&ThreadId>,
        limit: usize,
    ) -> Result<RunningSlot> {
        if let Some(slot) = self.try_take_slot(thread, limit) {
            return Ok(slot);
        }
        // Some may have ended unseen. One that cannot be read still counts.
        let refresh = |tracked: Arc<TrackedThread>| async move {
            if let Err(error) = tracked.unless_stalled(transport, tracked.refresh(transport)).await
            {
                let thread = &tracked.id;
                tracing::warn!(%thread, code = error.code(), "a running thread was not read");
            }
        };
        let busy = self.table.lock().busy();
        futures::stream::iter(busy).for_each_concurrent(BACKGROUND_READS, refresh).await;
        self.try_take_slot(thread, limit).ok_or_else(|| {
            let message = format!("roomd has {limit} threads running, which is its limit.");
            Error::new(Code::TooManyRunning, message)
        })
    }

    fn try_take_slot(
        &'static self,
        thread: Option<&ThreadId>,
        limit: usize,
    ) -> Option<RunningSlot> {
        let mut table = self.table.lock();
        let busy = table.busy();
        let is_running = busy.iter().any(|tracked| Some(&tracked.id) == thread);
        if !is_running && busy.len() + table.slots_taken >= limit {
            return None;
        }
        table.slots_taken += 1;
        Some(RunningSlot(self))
    }

    async fn sweep(&self) {
        loop {
            tokio::time::sleep(KEEP_WATCHING_FOR / 4).await;
            let mut table = self.table.lock();
            for (wanted_at, id) in table.unused() {
                if wanted_at.elapsed() > KEEP_WATCHING_FOR {
                    table.release(&id);
                }
            }
        }
    }
}

impl Table {
    /// A thread releases itself when it finds that it was deleted.
    fn get(&self, id: &ThreadId) -> Option<&Arc<TrackedThread>> {
        self.rows.get(id).map(|row| &row.tracked).filter(|tracked| !tracked.sync().is_released())
    }

    fn busy(&self) -> Vec<Arc<TrackedThread>> {
        let all = self.rows.values().map(|row| &row.tracked);
        all.filter(|tracked| tracked.open_jobs().is_busy && !tracked.sync().is_released())
            .cloned()
            .collect()
    }

    /// The threads that no caller holds and no request needs, with when each was last wanted.
    fn unused(&self) -> Vec<(Instant, ThreadId)> {
        let mut unused = Vec::new();
        for (id, Row { tracked, wanted_at }) in &self.rows {
            let is_held = Arc::strong_count(tracked) > 1 || tracked.sync().is_in_use();
            let is_needed =
                tracked.open_jobs().has_open_request && wanted_at.elapsed() < OPEN_REQUEST_LIMIT;
            if tracked.sync().is_released() || !(is_held || is_needed) {
                unused.push((*wanted_at, id.clone()));
            }
        }
        unused
    }

    fn make_room(&mut self) {
        // Sorting them for every new thread would be slow.
        if !self.rows.len().is_multiple_of(MAX_UNUSED / 8) {
            return;
        }
        let mut unused = self.unused();
        unused.sort();
        for (_, id) in unused.iter().rev().skip(MAX_UNUSED) {
            self.release(id);
        }
    }

    fn release(&mut self, id: &ThreadId) {
        if let Some(row) = self.rows.remove(id) {
            row.tracked.sync().release();
        }
    }
}
