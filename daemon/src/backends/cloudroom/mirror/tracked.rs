//! One followed thread: when its picture may be trusted, and how readers share one refresh.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::git_snapshot::Reading;
use super::thread_state::Outlook;
use super::{Picture, Subject};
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

pub struct Followed {
    pub id: ThreadId,
    pub(super) server: &'static Server,
    pub(super) picture: watch::Sender<Picture>,
    pub(super) signs: Mutex<Signs>,
    pub(super) coverage: watch::Sender<Coverage>,
    /// Held by whoever reads from Cloudroom into the picture.
    pub(super) turn: tokio::sync::Mutex<()>,
    pub(super) restored: tokio::sync::OnceCell<()>,
    /// The thread's output, and when the reading began that it goes with.
    pub(super) output: tokio::sync::Mutex<Option<(Instant, Arc<ClippedOutput>)>>,
    pub(super) turn_end: Mutex<Option<Reading>>,
}

/// Whether the push socket tells of this thread's changes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    Unwanted,
    Subscribing,
    Covered,
    /// The socket is down.
    Lost,
}

pub(super) struct Signs {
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
    pub outlook: Outlook,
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

impl Followed {
    pub(super) fn new(server: &'static Server, id: ThreadId) -> Self {
        let now = Instant::now();
        let signs = Signs {
            changed_at: now,
            read: None,
            lively_at: now,
            wanted_at: now,
            needs_thorough_read: true,
            cache_missed_a_change: false,
            outlook: Outlook::default(),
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
            picture: watch::Sender::default(),
            signs: Mutex::new(signs),
            coverage: watch::Sender::new(Coverage::Unwanted),
            turn: Default::default(),
            restored: Default::default(),
            output: Default::default(),
            turn_end: Default::default(),
        }
    }

    /// Must not be held across an `await`.
    pub fn picture(&self) -> watch::Ref<'_, Picture> {
        self.picture.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<Picture> {
        self.picture.subscribe()
    }

    pub fn project(&self) -> Option<ProjectId> {
        Some(self.picture().situation.as_ref()?.shown.thread.project_id.clone())
    }

    pub fn is_fresh(&self) -> bool {
        let signs = self.signs.lock();
        let is_current = |read: &LastRead| {
            read.began > signs.changed_at && read.by == TransportKind::Http && read.outcome.is_ok()
        };
        signs.read.as_ref().is_some_and(is_current)
            && Instant::now() < signs.expires_at
            && self.is_covered()
    }

    pub(super) fn is_covered(&self) -> bool {
        *self.coverage.borrow() == Coverage::Covered && self.server.push.is_live()
    }

    pub async fn await_push(&self) {
        if *self.coverage.borrow() == Coverage::Subscribing {
            let mut coverage = self.coverage.subscribe();
            let _ =
                timeout(SUBSCRIBE_PATIENCE, coverage.wait_for(|now| *now != Coverage::Subscribing))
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
        let (by, last) = (transport.kind(), self.signs.lock().read.clone());
        if let Some(shared) = last.filter(|read| read.began > since && read.serves(by)) {
            return shared.outcome;
        }
        let began = Instant::now();
        let _reading = self.begin_read();
        let outcome = Box::pin(self.sync(transport, began)).await;
        self.signs.lock().read = Some(LastRead { began, by, outcome: outcome.clone() });
        self.plan_next_check(began);
        self.backfill();
        outcome
    }

    /// Returns when the picture may have changed. Without hints it polls, the more slowly the longer
    /// nothing happens, on a schedule that all waiters share.
    pub async fn changed(
        self: &Arc<Self>,
        changes: &mut watch::Receiver<Picture>,
        transport: &dyn Transport,
    ) -> Result<()> {
        let (last_read, pause) = {
            let signs = self.signs.lock();
            let last_read = signs.read.as_ref().map_or(signs.changed_at, |read| read.began);
            (last_read, (signs.lively_at.elapsed() / 4).clamp(POLL_FASTEST, POLL_SLOWEST))
        };
        let due = if self.is_fresh() {
            (Instant::now() + Duration::from_secs(1)).min(self.signs.lock().expires_at)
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
        let mut signs = self.signs.lock();
        signs.changed_at = Instant::now();
        if *self.coverage.borrow() != Coverage::Covered
            || std::mem::replace(&mut signs.is_scheduled, true)
        {
            return;
        }
        let followed = self.clone();
        tokio::spawn(async move {
            if followed.picture.receiver_count() == 0 {
                tokio::time::sleep(GATHER).await;
            }
            let _place = followed.server.threads.background.acquire().await;
            // Hints that come during a reading share the next one.
            drop(followed.turn.lock().await);
            followed.signs.lock().is_scheduled = false;
            followed.refresh_in_background().await;
        });
    }

    pub(super) fn cover(self: &Arc<Self>, coverage: Coverage) {
        self.coverage.send_replace(coverage);
        self.signs.lock().needs_thorough_read = true;
        self.touch();
    }

    /// Follows a request of roomd's until it has ended.
    pub fn track(self: &Arc<Self>, entry: &Entry, message: Message) -> Subject {
        let mut is_new = false;
        self.picture.send_if_modified(|picture| {
            let before = picture.requests.len();
            picture.track(entry, message.clone());
            is_new = picture.requests.len() > before;
            false
        });
        if is_new && entry.ending.is_none() {
            let mut signs = self.signs.lock();
            (signs.outlook.is_busy, signs.outlook.has_open_request) = (true, true);
            drop(signs);
            self.touch();
        }
        let picture = self.picture();
        let known = picture.requests.iter().rfind(|request| request.seq == entry.seq);
        Subject {
            message: known.map_or(message, |request| request.message.clone()),
            request_id: Some(entry.id.clone()),
        }
    }

    /// Has a queued message of someone else's looked up if it leaves the queue without a turn.
    pub fn pin(&self, subject: &Subject) {
        self.picture.send_if_modified(|Picture { pinned, .. }| {
            if subject.request_id.is_none()
                && subject.message.key().is_some()
                && !pinned.contains(&subject.message)
            {
                pinned.drain(..pinned.len().saturating_sub(PINNED));
                pinned.push(subject.message.clone());
            }
            false
        });
    }
}
