//! Keeping the copy of one thread up to date: when to read it, and how callers share one read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::endings::record_endings;
use super::event_reader::EventReader;
use super::freshness::{Freshness, LastRead, MAX_AGE};
use super::local_copy::LocalCopy;
use super::push::Subscription;
use super::snapshot_reader::SnapshotReader;
use super::turn_end::TurnEndReader;
use crate::backends::cloudroom::completion::Certainty;
use crate::backends::cloudroom::model::Event;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::{Code, is_outage, is_thread_deleted};
use crate::core::Result;
use crate::core::task::spawn_task;

/// How long a first read waits for its subscription, so that the thread need not be read twice.
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_millis(250);

/// If nobody waits, a change is read after this delay: more may follow, and the answer to a write
/// should go out first.
const DEBOUNCE: Duration = Duration::from_millis(2);

/// Cloudroom gives a queue only whole, so a read costs more the longer the queue is. Spacing the
/// background reads out in proportion keeps the cost of a burst of messages linear.
const INTERVAL_PER_QUEUED: Duration = Duration::from_micros(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

const RETRY_FAILED_READ: Duration = Duration::from_secs(5);

pub(super) struct ThreadSync {
    pub copy: LocalCopy,
    pub turn_end: TurnEndReader,
    subscription: watch::Sender<Subscription>,
    /// Held by whoever reads from Cloudroom into the copy.
    sync_lock: tokio::sync::Mutex<()>,
    /// The task that reads the thread again when the copy expires.
    expiry_task: Mutex<Option<AbortHandle>>,
    is_read_scheduled: AtomicBool,
    is_backfilling: AtomicBool,
    is_released: AtomicBool,
}

impl ThreadSync {
    pub fn new(copy: LocalCopy) -> Arc<Self> {
        Arc::new(Self {
            copy,
            turn_end: TurnEndReader::default(),
            subscription: watch::Sender::new(Subscription::Unwanted),
            sync_lock: Default::default(),
            expiry_task: Mutex::default(),
            is_read_scheduled: AtomicBool::new(false),
            is_backfilling: AtomicBool::new(false),
            is_released: AtomicBool::new(false),
        })
    }

    pub fn is_fresh(&self) -> bool {
        self.copy.reads.freshness(self.is_watched()) == Freshness::Fresh
    }

    /// Whether a change notice would arrive if the thread changed.
    pub fn is_watched(&self) -> bool {
        self.subscription() == Subscription::Active && self.copy.context.push.is_live()
    }

    fn subscription(&self) -> Subscription {
        *self.subscription.borrow()
    }

    pub fn subscribe(&self) {
        self.copy.context.push.subscribe(&self.copy.id, &self.subscription);
    }

    pub async fn await_subscription(&self) {
        let mut subscription = self.subscription.subscribe();
        let answered = subscription.wait_for(|now| *now != Subscription::Pending);
        // After a timeout, the thread is read now, and again once the subscription is confirmed.
        let _ = timeout(SUBSCRIBE_TIMEOUT, answered).await;
    }

    /// Stops following the thread. Whoever asks for it next gets a new copy.
    pub fn release(&self) {
        if self.is_released.swap(true, Ordering::SeqCst) {
            return;
        }
        let (context, id) = (self.copy.context, &self.copy.id);
        context.parents.lock().retain(|_, parent| parent != id);
        context.push.unsubscribe(id, &self.subscription);
    }

    pub fn is_released(&self) -> bool {
        self.is_released.load(Ordering::SeqCst)
    }

    /// Whether anything but its one owner holds it, such as a read in the background.
    pub fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    /// Notes that the thread has changed, and reads it in the background if it is subscribed to.
    pub fn note_change(self: &Arc<Self>) {
        self.copy.reads.note_change();
        if self.subscription() != Subscription::Active
            || self.is_read_scheduled.swap(true, Ordering::SeqCst)
        {
            return;
        }
        let sync = self.clone();
        spawn_task(async move {
            if !sync.copy.has_waiters() {
                sleep(DEBOUNCE).await;
            }
            sync.wait_out_interval().await;
            let _permit = sync.copy.context.background_reads.acquire().await;
            // All changes that come during a read share the next one.
            drop(sync.sync_lock.lock().await);
            sync.is_read_scheduled.store(false, Ordering::SeqCst);
            sync.refresh_in_background().await;
        });
    }

    /// Returns once the next background read may begin, after any read that is running.
    async fn wait_out_interval(&self) {
        drop(self.sync_lock.lock().await);
        let queued = self.copy.state().snapshot.as_ref().map_or(0, |known| known.queue.len());
        let interval = (INTERVAL_PER_QUEUED * queued as u32).min(LONGEST_INTERVAL);
        if let Some(began) = self.copy.reads.last_read_at()
            && began.elapsed() < interval
        {
            sleep_until(began + interval).await;
        }
    }

    /// Brings the copy up to the moment `since`. Callers who arrive together share one read.
    pub async fn refresh(
        self: &Arc<Self>,
        transport: &dyn Transport,
        since: Instant,
    ) -> Result<()> {
        // A watched thread is read over HTTP anyway, and other callers rely on all that HTTP shows.
        // If that fails, the caller's own transport decides the outcome.
        if transport.kind() == TransportKind::Cli
            && self.is_watched()
            && self.read_unless_fresh(&*self.copy.context.client, since).await.is_ok()
        {
            return Ok(());
        }
        self.read_unless_fresh(transport, since).await
    }

    async fn refresh_in_background(self: &Arc<Self>) {
        if let Err(error) = self.refresh(&*self.copy.context.client, Instant::now()).await {
            tracing::warn!(thread = %self.copy.id, code = error.code(), "a background read failed");
        }
    }

    async fn read_unless_fresh(
        self: &Arc<Self>,
        transport: &dyn Transport,
        since: Instant,
    ) -> Result<()> {
        if self.is_fresh() {
            return Ok(());
        }
        let _lock = self.sync_lock.lock().await;
        if self.is_fresh() {
            return Ok(());
        }
        if let Some(outcome) = self.copy.reads.shared_outcome(since, transport.kind()) {
            return outcome;
        }
        let began = Instant::now();
        let _running = self.copy.progress.begin_read();
        let outcome = Box::pin(self.read(transport, began)).await;
        self.finish_read(began, transport.kind(), outcome.clone());
        self.start_backfill();
        outcome
    }

    async fn read(self: &Arc<Self>, transport: &dyn Transport, began: Instant) -> Result<()> {
        let copy = &self.copy;
        copy.restore().await;
        let reader = SnapshotReader { copy, transport };
        let outcome = reader.read_until_steady(began, self.is_watched()).await;
        let gone = match &outcome {
            Err(error) if is_thread_deleted(error) => Some("The thread was deleted."),
            Err(error) if error.is(Code::CloudOnly) => {
                Some("The thread no longer runs in the Cloud.")
            }
            _ => None,
        };
        if gone.is_some() {
            copy.modify(|state| state.gone = gone);
            // Its open jobs are now `unknown`, and no later read will say so.
            record_endings(copy, &self.turn_end, transport).await;
            self.release();
            // The store logs a fault.
            let _ = copy.context.cache.forget(copy.key()).await;
        }
        outcome?;
        record_endings(copy, &self.turn_end, transport).await;
        let open_jobs = copy.recount_open_jobs();
        copy.save().await;
        if open_jobs.needs_catch_up && !self.is_released() {
            self.subscribe();
        }
        if copy.state().steady_since.is_none() {
            self.note_change();
        }
        Ok(())
    }

    /// Sets when the copy expires, and has it read again then if a job is open.
    fn finish_read(
        self: &Arc<Self>,
        began: Instant,
        transport: TransportKind,
        outcome: Result<()>,
    ) {
        let has_failed = outcome.as_ref().is_err_and(is_outage)
            || self.copy.state().interactions_error().is_some();
        let open_jobs = self.copy.open_jobs();
        let expires_at = match open_jobs.changes_in {
            _ if has_failed => began,
            Some(span) => (began + MAX_AGE).min(Instant::now() + span),
            None => began + MAX_AGE,
        };
        self.copy.reads.note_read(LastRead { began, transport, outcome, expires_at });

        let mut expiry_task = self.expiry_task.lock();
        if let Some(earlier) = expiry_task.take() {
            earlier.abort();
        }
        if !open_jobs.has_open_request && open_jobs.changes_in.is_none() {
            return;
        }
        let due = if has_failed { Instant::now() + RETRY_FAILED_READ } else { expires_at };
        let sync = Arc::downgrade(self);
        let task = spawn_task(async move {
            sleep_until(due).await;
            let Some(sync) = sync.upgrade() else { return };
            // The read below replaces the expiry task, and must not abort this one.
            *sync.expiry_task.lock() = None;
            // Without a subscription it is read through `room-cli`, which only a caller has.
            if sync.subscription() != Subscription::Unwanted {
                let _permit = sync.copy.context.background_reads.acquire().await;
                sync.refresh_in_background().await;
            }
        });
        *expiry_task = Some(task.abort_handle());
    }

    /// Reads one more page backwards. `None` at the start of the history, else whether the cache has
    /// room for more.
    pub async fn read_older(&self, transport: &dyn Transport) -> Result<Option<bool>> {
        let copy = &self.copy;
        let _lock = self.sync_lock.lock().await;
        if copy.state().history.extent.floor == 0 {
            return Ok(None);
        }
        let needed_history =
            copy.state().judge_or_newest(None).1.certainty == Certainty::NeedsHistory;
        let has_room = EventReader { copy, transport }.read_older().await?;
        record_endings(copy, &self.turn_end, transport).await;
        if needed_history {
            copy.save().await;
        }
        Ok(Some(has_room))
    }

    /// Starts the history again if the cache does not hold what memory does.
    pub async fn realign_with_cache(&self) {
        let _lock = self.sync_lock.lock().await;
        // Even an empty change finds the difference.
        self.copy.change_history(Vec::new(), |_, _: &[Event]| {}).await;
    }

    /// Fetches the older history in the background, for search and for later readers.
    fn start_backfill(self: &Arc<Self>) {
        let is_due = self.copy.state().history.extent.floor > 0 && self.is_watched();
        if !is_due || self.is_backfilling.swap(true, Ordering::SeqCst) {
            return;
        }
        let sync = self.clone();
        spawn_task(async move {
            let context = sync.copy.context;
            let _lock = context.backfill_lock.lock().await;
            loop {
                match sync.read_older(&*context.client).await {
                    Ok(Some(true)) if sync.is_watched() => {}
                    Ok(Some(false)) if sync.is_watched() && sync.copy.state().needs_history() => {}
                    // With the cache full, it is not tried again while the thread is followed.
                    Ok(Some(false)) => return,
                    Ok(_) => break,
                    Err(error) => {
                        let thread = &sync.copy.id;
                        tracing::warn!(%thread, code = error.code(), "older events were not read");
                        break;
                    }
                }
            }
            sync.is_backfilling.store(false, Ordering::SeqCst);
        });
    }
}
