//! Which threads are followed: those with a request under way, a waiter, or a recent reader.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::TrackedThread;
use super::cache::ThreadKey;
use super::tracked::Subscription;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::{Code, Server};
use crate::core::{Error, Result};

/// How long a thread is followed after someone last asked about it.
pub(super) const INTEREST: Duration = Duration::from_mins(2);

/// How long a request that never ends keeps its thread followed.
const OPEN_REQUEST: Duration = Duration::from_hours(24);

/// Past this many, the threads that are merely of recent interest are let go early.
const FOLLOWED: usize = 1024;

/// Readings that nobody waits for, at once. It keeps a reconnect from becoming a burst.
pub(super) const BACKGROUND_READS: usize = 8;

pub struct TrackedThreads {
    tracked: Mutex<HashMap<ThreadId, Arc<TrackedThread>>>,
    /// The followed parent of each known child, whose state depends on the child's.
    pub(super) parents: Mutex<HashMap<ThreadId, ThreadId>>,
    /// Spawns and tells that have a place under the cap and are not tracked yet.
    starting: AtomicUsize,
    pub(super) background: Semaphore,
    pub(super) backfilling: tokio::sync::Mutex<()>,
    sweeping: std::sync::Once,
}

/// A place under the cap on running threads.
pub struct RunningSlot(&'static TrackedThreads);

impl Default for TrackedThreads {
    fn default() -> Self {
        Self {
            tracked: Mutex::default(),
            parents: Mutex::default(),
            starting: AtomicUsize::new(0),
            background: Semaphore::new(BACKGROUND_READS),
            backfilling: Default::default(),
            sweeping: std::sync::Once::new(),
        }
    }
}

impl TrackedThreads {
    pub fn get(&self, id: &ThreadId) -> Option<Arc<TrackedThread>> {
        self.tracked.lock().get(id).cloned()
    }

    pub(super) fn all(&self) -> Vec<Arc<TrackedThread>> {
        self.tracked.lock().values().cloned().collect()
    }

    fn busy(&self) -> Vec<Arc<TrackedThread>> {
        self.tracked
            .lock()
            .values()
            .filter(|tracked| tracked.sync_state.lock().open_jobs.is_busy)
            .cloned()
            .collect()
    }
}

impl Server {
    /// Shows interest in a thread. `with_push` is false for a caller that must not use HTTP.
    pub fn follow(&'static self, id: &ThreadId, with_push: bool) -> Arc<TrackedThread> {
        let tracked = self.threads.get(id).unwrap_or_else(|| {
            self.threads.sweeping.call_once(|| drop(tokio::spawn(self.sweep())));
            self.make_room();
            let tracked = Arc::new(TrackedThread::new(self, id.clone()));
            self.threads.tracked.lock().insert(id.clone(), tracked.clone());
            tracked
        });
        tracked.sync_state.lock().wanted_at = Instant::now();
        if with_push && *tracked.subscription.borrow() == Subscription::Unwanted {
            self.subscribe(&tracked);
        }
        tracked
    }

    /// The thread as it is remembered, without asking Cloudroom. `None` if it has never been read.
    pub async fn recall(&'static self, id: &ThreadId) -> Option<Arc<TrackedThread>> {
        let tracked = self.follow(id, false);
        tracked.restore().await;
        tracked.project().map(|_| tracked)
    }

    /// Notes that roomd has written to a thread, so that no reader misses it.
    pub fn touch(&self, id: &ThreadId) {
        self.listing.hint(id);
        let parent = self.threads.parents.lock().get(id).cloned();
        for tracked in
            [Some(id), parent.as_ref()].into_iter().flatten().filter_map(|id| self.threads.get(id))
        {
            tracked.touch();
        }
    }

    pub(super) async fn forget(&self, id: &ThreadId) {
        self.let_go(id);
        let _ =
            self.cache().forget(ThreadKey { server: self.name().to_owned(), id: id.clone() }).await;
    }

    /// Takes a place for one more running thread, unless `thread` is running already.
    pub async fn start(
        &'static self,
        transport: &dyn Transport,
        thread: Option<&ThreadId>,
        cap: usize,
    ) -> Result<RunningSlot> {
        let has_room = |busy: &[Arc<TrackedThread>]| {
            busy.len() + self.threads.starting.load(Ordering::Relaxed) < cap
                || busy.iter().any(|tracked| Some(&tracked.id) == thread)
        };
        let busy = self.threads.busy();
        if !has_room(&busy) {
            // Some may have ended unseen. One that cannot be read still counts.
            let refresh = |tracked: Arc<TrackedThread>| async move {
                drop(tracked.unless_stalled(transport, tracked.refresh(transport)).await);
            };
            futures::stream::iter(busy).for_each_concurrent(BACKGROUND_READS, refresh).await;
            if !has_room(&self.threads.busy()) {
                return Err(Error::new(
                    Code::TooManyRunning,
                    format!("roomd has {cap} threads running, which is its limit."),
                ));
            }
        }
        self.threads.starting.fetch_add(1, Ordering::Relaxed);
        Ok(RunningSlot(&self.threads))
    }

    async fn sweep(&self) {
        loop {
            tokio::time::sleep(INTEREST / 4).await;
            let spare = self.spare().into_iter();
            spare
                .filter(|(wanted_at, _)| wanted_at.elapsed() > INTEREST)
                .for_each(|(_, id)| self.let_go(&id));
        }
    }

    fn make_room(&self) {
        if self.threads.tracked.lock().len().is_multiple_of(FOLLOWED / 8) {
            let mut spare = self.spare();
            spare.sort();
            spare.iter().rev().skip(FOLLOWED).for_each(|(_, id)| self.let_go(id));
        }
    }

    /// The threads that no caller holds and no request needs, with when each was last wanted.
    fn spare(&self) -> Vec<(Instant, ThreadId)> {
        let spare = |tracked: &Arc<TrackedThread>| {
            let sync_state = tracked.sync_state.lock();
            let is_needed = Arc::strong_count(tracked) > 1
                || (sync_state.open_jobs.has_open_request
                    && sync_state.wanted_at.elapsed() < OPEN_REQUEST);
            (!is_needed).then(|| (sync_state.wanted_at, tracked.id.clone()))
        };
        self.threads.tracked.lock().values().filter_map(spare).collect()
    }

    fn let_go(&self, id: &ThreadId) {
        self.threads.parents.lock().retain(|_, parent| parent != id);
        let gone = self.threads.tracked.lock().remove(id);
        if gone.is_some_and(|tracked| {
            tracked.subscription.send_replace(Subscription::Unwanted) != Subscription::Unwanted
        }) {
            self.push.unsubscribe(id);
        }
    }
}

impl Drop for RunningSlot {
    fn drop(&mut self) {
        self.0.starting.fetch_sub(1, Ordering::Relaxed);
    }
}
