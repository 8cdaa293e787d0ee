//! One followed thread: when its picture may be trusted, and how readers share one refresh.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::git_snapshot::Reading;
use super::thread_state::OpenJobs;
use super::{MessageRef, ThreadState};
use crate::backends::cloudroom::Server;
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::model::ClippedOutput;
use crate::backends::cloudroom::names::{ProjectId, ThreadId};
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::transport::Transport;
use crate::core::Result;
use crate::core::journal::Entry;

/// How long a first read waits for its subscription, so that it need not be read twice.
const SUBSCRIBE_PATIENCE: Duration = Duration::from_millis(250);
const POLL_FASTEST: Duration = Duration::from_millis(250);
const POLL_SLOWEST: Duration = Duration::from_secs(5);
/// With no waiter, a hint is left this long: more may follow, and a write's answer goes first.
const GATHER: Duration = Duration::from_millis(2);
const PINNED: usize = 64;

pub struct TrackedThread {
    pub id: ThreadId,
    pub(super) server: &'static Server,
    pub(super) thread_state: watch::Sender<ThreadState>,
    pub(super) sync_state: Mutex<SyncState>,
    pub(super) subscription: watch::Sender<Subscription>,
    /// Held by whoever reads from Cloudroom into the picture.
    pub(super) turn: tokio::sync::Mutex<()>,
    pub(super) restored: tokio::sync::OnceCell<()>,
    /// The thread's output, and when the reading began that it goes with.
    pub(super) output: tokio::sync::Mutex<Option<(Instant, Arc<ClippedOutput>)>>,
    pub(super) turn_end: Mutex<Option<Reading>>,
}

/// Whether the push socket tells of this thread's changes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subscription {
    Unwanted,
    Subscribing,
    Covered,
    /// The socket is down.
    Lost,
}

pub(super) struct SyncState {
    /// The last hint, write or gap.
    pub changed_at: Instant,
    pub read: Option<LastRead>,
    /// When a reading last found news.
    pub lively_at: Instant,
    pub wanted_at: Instant,
    /// Hints were missed, or one told of a rewrite or an interaction.
    pub needs_thorough_read: bool,
    /// The cache may hold rows that are gone, so events are read from Cloudroom.
    pub cache_missed_a_change: bool,
    pub open_jobs: OpenJobs,
    /// When the picture has to be read again, even if no hint has come.
    pub expires_at: Instant,
    /// The task that does so.
    pub next_check: Option<AbortHandle>,
    /// While a read runs, when it began or last had an answer.
    pub progress_at: Option<Instant>,
    pub answered_at: Option<Instant>,
    pub is_scheduled: bool,
    pub is_backfilling: bool,
}

#[derive(Clone)]
pub(super) struct LastRead {
    pub began: Instant,
    by: TransportKind,
    pub outcome: Result<()>,
}

impl LastRead {
    /// `room-cli` shows less than HTTP does, and each agent has a `room-cli` of its own to fail.
    fn serves(&self, reader: TransportKind) -> bool {
        match self.outcome {
            Ok(()) => self.by == TransportKind::Http || reader == TransportKind::Cli,
            Err(_) => self.by == TransportKind::Http && reader == TransportKind::Http,
        }
    }
}

impl TrackedThread {
    pub(super) fn new(server: &'static Server, id: ThreadId) -> Self {
        let now = Instant::now();
        let sync_state = SyncState {
            changed_at: now,
            read: None,
            lively_at: now,
            wanted_at: now,
            needs_thorough_read: true,
            cache_missed_a_change: false,
            open_jobs: OpenJobs::default(),
            expires_at: now,
            next_check: None,
            progress_at: None,
            answered_at: None,
            is_scheduled: false,
            is_backfilling: false,
        };
        Self {
            id,
            server,
            thread_state: watch::Sender::default(),
            sync_state: Mutex::new(sync_state),
            subscription: watch::Sender::new(Subscription::Unwanted),
            turn: Default::default(),
            restored: Default::default(),
            output: Default::default(),
            turn_end: Default::default(),
        }
    }

    /// Must not be held across an `await`.
    pub fn thread_state(&self) -> watch::Ref<'_, ThreadState> {
        self.thread_state.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<ThreadState> {
        self.thread_state.subscribe()
    }

    pub fn project(&self) -> Option<ProjectId> {
        Some(self.thread_state().snapshot.as_ref()?.details.thread.project_id.clone())
    }

    pub fn is_fresh(&self) -> bool {
        let sync_state = self.sync_state.lock();
        let is_current = |read: &LastRead| {
            read.began > sync_state.changed_at
                && read.by == TransportKind::Http
                && read.outcome.is_ok()
        };
        sync_state.read.as_ref().is_some_and(is_current)
            && Instant::now() < sync_state.expires_at
            && self.is_covered()
    }

    pub(super) fn is_covered(&self) -> bool {
        *self.subscription.borrow() == Subscription::Covered && self.server.push.is_live()
    }

    pub async fn await_push(&self) {
        if *self.subscription.borrow() == Subscription::Subscribing {
            let mut subscription = self.subscription.subscribe();
            let _ = timeout(
                SUBSCRIBE_PATIENCE,
                subscription.wait_for(|now| *now != Subscription::Subscribing),
            )
            .await;
        }
    }

    /// Brings the picture up to the moment of this call. Callers who arrive together share one read.
    pub async fn refresh(self: &Arc<Self>, transport: &dyn Transport) -> Result<()> {
        self.refresh_since(transport, Instant::now()).await
    }

    async fn refresh_since(
        self: &Arc<Self>,
        transport: &dyn Transport,
        since: Instant,
    ) -> Result<()> {
        // Pushed changes are read over HTTP anyway, and others rely on all that this shows.
        let is_pushed = transport.kind() == TransportKind::Cli && self.is_covered();
        if is_pushed && self.read_since(&*self.server.client, since).await.is_ok() {
            return Ok(());
        }
        self.read_since(transport, since).await
    }

    async fn read_since(self: &Arc<Self>, transport: &dyn Transport, since: Instant) -> Result<()> {
        if self.is_fresh() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        if self.is_fresh() {
            return Ok(());
        }
        let (by, last) = (transport.kind(), self.sync_state.lock().read.clone());
        if let Some(shared) = last.filter(|read| read.began > since && read.serves(by)) {
            return shared.outcome;
        }
        let began = Instant::now();
        let _reading = self.begin_read();
        let outcome = Box::pin(self.sync(transport, began)).await;
        self.sync_state.lock().read = Some(LastRead { began, by, outcome: outcome.clone() });
        self.plan_next_check(began);
        self.backfill();
        outcome
    }

    /// Returns when the picture may have changed. Without hints it polls, the more slowly the longer
    /// nothing happens, on a schedule that all waiters share.
    pub async fn changed(
        self: &Arc<Self>,
        changes: &mut watch::Receiver<ThreadState>,
        transport: &dyn Transport,
    ) -> Result<()> {
        let (last_read, pause) = {
            let sync_state = self.sync_state.lock();
            let last_read =
                sync_state.read.as_ref().map_or(sync_state.changed_at, |read| read.began);
            (last_read, (sync_state.lively_at.elapsed() / 4).clamp(POLL_FASTEST, POLL_SLOWEST))
        };
        let due = if self.is_fresh() {
            (Instant::now() + Duration::from_secs(1)).min(self.sync_state.lock().expires_at)
        } else {
            last_read + pause
        };
        tokio::select! {
            _ = changes.changed() => Ok(()),
            () = sleep_until(due) => self.refresh_since(transport, last_read).await,
        }
    }

    /// Notes that Cloudroom has changed, and reads the change if the thread is being pushed.
    pub fn touch(self: &Arc<Self>) {
        let mut sync_state = self.sync_state.lock();
        sync_state.changed_at = Instant::now();
        if *self.subscription.borrow() != Subscription::Covered
            || std::mem::replace(&mut sync_state.is_scheduled, true)
        {
            return;
        }
        let tracked = self.clone();
        tokio::spawn(async move {
            if tracked.thread_state.receiver_count() == 0 {
                tokio::time::sleep(GATHER).await;
            }
            let _place = tracked.server.threads.background.acquire().await;
            // Hints that come during a reading share the next one.
            drop(tracked.turn.lock().await);
            tracked.sync_state.lock().is_scheduled = false;
            tracked.refresh_in_background().await;
        });
    }

    pub(super) fn cover(self: &Arc<Self>, subscription: Subscription) {
        self.subscription.send_replace(subscription);
        self.sync_state.lock().needs_thorough_read = true;
        self.touch();
    }

    /// Follows a request of roomd's until it has ended.
    pub fn track(self: &Arc<Self>, entry: &Entry, message: Message) -> MessageRef {
        let mut is_new = false;
        self.thread_state.send_if_modified(|thread_state| {
            let before = thread_state.requests.len();
            thread_state.track(entry, message.clone());
            is_new = thread_state.requests.len() > before;
            false
        });
        if is_new && entry.ending.is_none() {
            let mut sync_state = self.sync_state.lock();
            (sync_state.open_jobs.is_busy, sync_state.open_jobs.has_open_request) = (true, true);
            drop(sync_state);
            self.touch();
        }
        let thread_state = self.thread_state();
        let known = thread_state.requests.iter().rfind(|request| request.seq == entry.seq);
        MessageRef {
            message: known.map_or(message, |request| request.message.clone()),
            request_id: Some(entry.id.clone()),
        }
    }

    /// Has a queued message of someone else's looked up if it leaves the queue without a turn.
    pub fn pin(&self, message_ref: &MessageRef) {
        self.thread_state.send_if_modified(|ThreadState { pinned, .. }| {
            if message_ref.request_id.is_none()
                && message_ref.message.key().is_some()
                && !pinned.contains(&message_ref.message)
            {
                pinned.drain(..pinned.len().saturating_sub(PINNED));
                pinned.push(message_ref.message.clone());
            }
            false
        });
    }
}
