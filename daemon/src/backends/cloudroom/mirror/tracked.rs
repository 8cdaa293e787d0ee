//! One followed thread, as its callers see it. It answers from memory or the cache where they hold
//! the answer, and from Cloudroom where they do not.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::context::Context;
use super::endings::{end_request, record_endings};
use super::local_copy::LocalCopy;
use super::sync::ThreadSync;
use super::thread_state::{MessageRef, OpenJobs, ThreadState};
use crate::backends::cloudroom::completion::{Assessment, Certainty};
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::model::{ClippedOutput, Event};
use crate::backends::cloudroom::names::{ProjectId, ThreadId};
use crate::backends::cloudroom::transport::Transport;
use crate::core::journal::Entry;
use crate::core::task::spawn_task;
use crate::core::{Code, Error, Result};
use crate::jobs::git::GitSnapshot;
use crate::jobs::{JobStatus, State};

/// How often a waiter checks that a fresh copy still is, since the push socket can go silent.
const RECHECK_EVERY: Duration = Duration::from_secs(1);

pub struct TrackedThread {
    pub id: ThreadId,
    sync: Arc<ThreadSync>,
    /// The thread's output, with the start of the refresh that it was read after.
    output: tokio::sync::Mutex<Option<(Instant, Arc<ClippedOutput>)>>,
}

impl TrackedThread {
    pub(super) fn new(context: &'static Context, id: ThreadId) -> Self {
        let sync = ThreadSync::new(LocalCopy::new(context, id.clone()));
        Self { id, sync, output: Default::default() }
    }

    pub(super) fn sync(&self) -> &Arc<ThreadSync> {
        &self.sync
    }

    pub(super) fn open_jobs(&self) -> OpenJobs {
        self.copy().open_jobs()
    }

    fn copy(&self) -> &LocalCopy {
        &self.sync.copy
    }

    /// Must not be held across an `await`.
    pub fn thread_state(&self) -> watch::Ref<'_, ThreadState> {
        self.copy().state()
    }

    pub fn changes(&self) -> watch::Receiver<ThreadState> {
        self.copy().changes()
    }

    pub fn project(&self) -> Option<ProjectId> {
        Some(self.thread_state().snapshot.as_ref()?.details.thread.project_id.clone())
    }

    /// Whether the copy may be served without asking Cloudroom.
    pub fn is_fresh(&self) -> bool {
        self.sync.is_fresh()
    }

    /// The error of the last read, if Cloudroom could not be read.
    pub fn outage(&self) -> Option<Error> {
        self.copy().reads.outage()
    }

    /// Why it is not known whether the thread waits for the person.
    pub fn interactions_error(&self) -> Option<String> {
        self.thread_state().interactions_error().map(str::to_owned)
    }

    /// Waits briefly for a pending subscription, so that the next read stays fresh.
    pub async fn await_push(&self) {
        self.sync.await_subscription().await;
    }

    /// Brings the copy up to the moment of this call.
    pub async fn refresh(&self, transport: &dyn Transport) -> Result<()> {
        // Boxed, like the other reads from Cloudroom, so that a cached read has little to copy.
        Box::pin(self.sync.refresh(transport, Instant::now())).await
    }

    /// Refreshes it, but stops waiting once Cloudroom has stalled. The read then continues in the
    /// background, so that a slow Cloudroom is still read. The caller began to wait at `since`.
    pub async fn refresh_unless_stalled(
        &self,
        transport: &Arc<dyn Transport>,
        since: Instant,
    ) -> Result<()> {
        if self.is_fresh() {
            return Ok(());
        }
        let (sync, reader) = (self.sync.clone(), transport.clone());
        let task = spawn_task(
            async move { sync.refresh(&*reader, Instant::now()).await }.in_current_span(),
        );
        let refresh = async { task.await.map_err(|why| Error::new(Code::OperationFailed, why))? };
        self.copy().progress.unless_stalled(transport.stall_limit(), since, refresh).await
    }

    /// Drops `read` once Cloudroom has given this thread no answer for too long.
    pub async fn unless_stalled<T>(
        &self,
        transport: &dyn Transport,
        read: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.copy().progress.unless_stalled(transport.stall_limit(), Instant::now(), read).await
    }

    /// Returns when a read of this thread has had no answer for too long, whoever began it.
    pub async fn stall(&self, transport: &dyn Transport) -> Error {
        self.copy().progress.until_stalled(transport.stall_limit()).await
    }

    /// Returns when the copy may have changed. Without change notices it polls, on a schedule that
    /// all waiters share.
    pub async fn changed(
        &self,
        changes: &mut watch::Receiver<ThreadState>,
        transport: &dyn Transport,
    ) -> Result<()> {
        let copy = self.copy();
        let last_read = copy.reads.last_read_or_change();
        let due = if self.is_fresh() {
            (Instant::now() + RECHECK_EVERY).min(copy.reads.expires_at())
        } else {
            last_read + copy.progress.poll_interval()
        };
        tokio::select! {
            _ = changes.changed() => Ok(()),
            () = sleep_until(due) => self.sync.refresh(transport, last_read).await,
        }
    }

    /// Follows a request of roomd's until it has ended.
    pub fn track(&self, entry: &Entry, mut message: Message) -> MessageRef {
        let mut is_new = false;
        self.copy().modify_quietly(|state| {
            let before = state.requests.len();
            message = state.track(entry, message.clone());
            is_new = state.requests.len() > before;
        });
        if is_new && entry.ending.is_none() {
            self.copy().note_new_request();
            self.sync.note_change();
        }
        MessageRef { message, request_id: Some(entry.id.clone()) }
    }

    /// Has someone else's queued message looked up if it leaves the queue without a turn.
    pub fn pin(&self, message_ref: &MessageRef) {
        self.copy().modify_quietly(|state| state.pin(message_ref));
    }

    /// Records that roomd took this message out of the queue, which an older server cannot confirm.
    pub async fn note_cancelled(&self, id: &str) {
        self.copy().restore().await;
        let request = self.thread_state().request_queued_as(id);
        if let Some(seq) = request {
            let cancelled = JobStatus { state: State::Cancelled, ..JobStatus::default() };
            end_request(self.copy(), seq, cancelled, None).await;
        }
    }

    /// Records the endings that the copy proves, without waiting for a read to finish.
    pub async fn record_endings(&self, transport: &dyn Transport) {
        record_endings(self.copy(), &self.sync.turn_end, transport).await;
    }

    /// What became of `message_ref`, or of the newest message, reading further if that depends on
    /// events that are not here yet. Also returns the message, once it is known which that is.
    pub async fn find(
        &self,
        transport: &dyn Transport,
        message_ref: Option<MessageRef>,
    ) -> Result<(Option<MessageRef>, Assessment)> {
        loop {
            let (known, assessment) = self.cached_assessment(message_ref.clone());
            let is_behind = self.thread_state().is_behind;
            if is_behind && assessment.certainty != Certainty::Proved {
                self.refresh(transport).await?;
            } else if assessment.certainty == Certainty::NeedsHistory {
                // If this reads nothing, another caller has, so the job is judged again either way.
                self.read_older(transport).await?;
            } else {
                return Ok((known, assessment));
            }
        }
    }

    /// Like [`Self::find`], without asking Cloudroom.
    pub fn cached_assessment(
        &self,
        message_ref: Option<MessageRef>,
    ) -> (Option<MessageRef>, Assessment) {
        self.thread_state().judge_or_newest(message_ref)
    }

    /// Like [`Self::cached_assessment`], while Cloudroom cannot be read. Events that are missing for
    /// that reason do not make a job unknown.
    pub fn last_known(&self, message_ref: Option<MessageRef>) -> (Option<MessageRef>, Assessment) {
        match self.cached_assessment(message_ref) {
            (message_ref, Assessment { certainty: Certainty::NeedsHistory, status, .. })
                if status.state == State::Unknown =>
            {
                (message_ref, Assessment::new(State::Running, Certainty::NeedsHistory))
            }
            // The message may have arrived since the copy was read.
            (message_ref, Assessment { certainty: Certainty::Absent, status, .. })
                if status.state == State::Unknown =>
            {
                (message_ref, Assessment::new(State::Queued, Certainty::Absent))
            }
            known => known,
        }
    }

    /// Up to `limit` events after `seq`, and whether there may be more.
    pub async fn events(
        &self,
        transport: &dyn Transport,
        seq: u64,
        limit: usize,
    ) -> Result<(Vec<Event>, bool)> {
        self.copy().events(transport, seq, limit).await
    }

    /// The `seq` after which the cache has its events, so that they can be read during an outage.
    pub async fn cached_floor(&self) -> u32 {
        let copy = self.copy();
        // The store logs a fault.
        let cached = copy.context.cache.event_range(copy.key()).await.unwrap_or_default();
        cached.floor.max(copy.state().history.extent.floor)
    }

    /// The text of the answer at `seq`.
    pub async fn answer(&self, transport: &dyn Transport, seq: u32) -> Result<Option<Arc<str>>> {
        self.copy().answer(transport, seq).await
    }

    /// The thread's latest output, which is read once for each refresh, and only if asked for.
    pub async fn output(&self, transport: &dyn Transport) -> Result<Arc<ClippedOutput>> {
        let mut known = self.output.lock().await;
        let last_read_at = self.copy().reads.last_read_at();
        if let Some((read_at, output)) = &*known
            && Some(*read_at) == last_read_at
        {
            return Ok(output.clone());
        }
        let output = Arc::new(transport.output(&self.id).await?.clipped().await?);
        *known = last_read_at.map(|read_at| (read_at, output.clone()));
        Ok(output)
    }

    /// The work as the newest turn left it, if that can be had soon. Over HTTP only.
    pub async fn git_snapshot(&self) -> Option<GitSnapshot> {
        self.sync.turn_end.git_snapshot(self.copy()).await
    }

    /// What [`Self::git_snapshot`] has not waited for.
    pub async fn late_git_snapshot(&self) -> Option<GitSnapshot> {
        self.sync.turn_end.late_git_snapshot().await
    }

    /// Whether [`Self::late_git_snapshot`] would have to wait.
    pub fn is_git_snapshot_pending(&self) -> bool {
        self.sync.turn_end.is_reading()
    }

    /// Reads on until the newest event is here.
    pub async fn read_newest(&self, transport: &dyn Transport) -> Result<()> {
        while self.thread_state().is_behind {
            self.refresh(transport).await?;
        }
        Ok(())
    }

    /// Reads every event that is not here yet.
    pub async fn read_whole(&self, transport: &dyn Transport) -> Result<()> {
        loop {
            self.read_newest(transport).await?;
            if self.read_older(transport).await?.is_none() {
                return Ok(());
            }
        }
    }

    /// Reads one more page backwards. `None` at the start of the history, else whether the cache has
    /// room for more.
    pub async fn read_older(&self, transport: &dyn Transport) -> Result<Option<bool>> {
        Box::pin(self.sync.read_older(transport)).await
    }

    /// Brings its entry in the cached list up to date. A guess from Cloudroom's list may have
    /// replaced that entry since the last read, so even a fresh copy is saved again.
    pub async fn refresh_entry(&self, transport: &dyn Transport) -> Result<()> {
        if self.is_fresh() {
            self.copy().save().await;
        }
        self.refresh(transport).await?;
        self.find(transport, None).await?;
        Ok(())
    }

    /// Reads its events again if only memory has them, as after the cache was emptied. A search
    /// sees only the cache.
    pub async fn refill_cache(&self, transport: &dyn Transport) -> Result<()> {
        let copy = self.copy();
        let cached = copy.context.cache.extent(copy.key()).await?;
        if cached == self.thread_state().history.extent {
            return Ok(());
        }
        self.sync.realign_with_cache().await;
        self.refresh(transport).await
    }
}
