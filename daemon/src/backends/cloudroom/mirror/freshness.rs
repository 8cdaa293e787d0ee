//! How old a followed thread's picture may get, and what callers are told when it cannot be read.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::TrackedThread;
use super::tracked::Subscription;
use crate::backends::cloudroom::is_outage;
use crate::backends::cloudroom::transport::Transport;
use crate::core::{Code, Error, Result};

/// A hint can be lost while the socket stays up. This leaves time to have read the thread again
/// within 30 seconds.
const LONGEST_TRUST: Duration = Duration::from_secs(28);

const RETRY_FAILED_READ: Duration = Duration::from_secs(5);

/// Even after a slow start, a read gets this long.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);

/// Marks a read as running until it is dropped.
pub(super) struct ReadGuard<'a>(&'a TrackedThread);

impl Drop for ReadGuard<'_> {
    fn drop(&mut self) {
        self.0.sync_state.lock().progress_at = None;
    }
}

impl TrackedThread {
    pub(super) fn begin_read(&self) -> ReadGuard<'_> {
        self.sync_state.lock().progress_at = Some(Instant::now());
        ReadGuard(self)
    }

    /// The error of the last read, if Cloudroom could not be read.
    pub fn outage(&self) -> Option<Error> {
        self.sync_state.lock().read.as_ref()?.outcome.clone().err().filter(is_outage)
    }

    /// Why it is not known whether the thread waits for the person.
    pub fn interactions_error(&self) -> Option<String> {
        self.thread_state().snapshot.as_ref()?.interactions_error.clone()
    }

    /// Refreshes it, but stops waiting once Cloudroom has stalled. The read then goes on alone, so
    /// that a slow Cloudroom is still read in the end. The caller began to wait at `since`.
    pub async fn refresh_unless_stalled(
        self: &Arc<Self>,
        transport: &Arc<dyn Transport>,
        since: Instant,
    ) -> Result<()> {
        if self.is_fresh() {
            return Ok(());
        }
        let (tracked, reader) = (self.clone(), transport.clone());
        let refresh = tokio::spawn(async move { tracked.refresh(&*reader).await });
        let refresh =
            async { refresh.await.map_err(|why| Error::new(Code::OperationFailed, why))? };
        self.unless_stalled_since(&**transport, since, refresh).await
    }

    /// Drops `read` once Cloudroom has given this thread no answer for too long.
    pub async fn unless_stalled<T>(
        &self,
        transport: &dyn Transport,
        read: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.unless_stalled_since(transport, Instant::now(), read).await
    }

    async fn unless_stalled_since<T>(
        &self,
        transport: &dyn Transport,
        since: Instant,
        read: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let stall = async {
            let (limit, began) = (transport.stall_limit(), Instant::now());
            sleep_until((since + limit).max(began + SHORTEST_WAIT)).await;
            // A long history takes many answers, and each shows that Cloudroom works.
            let answered_since = || self.sync_state.lock().answered_at.filter(|at| *at > began);
            while let Some(at) = answered_since().filter(|at| at.elapsed() < limit) {
                sleep_until(at + limit).await;
            }
        };
        tokio::select! {
            biased;
            answer = read => answer,
            () = stall => Err(stalled()),
        }
    }

    /// Returns when a read of this thread has had no answer for too long, whoever began it.
    pub async fn stall(&self, transport: &dyn Transport) -> Error {
        let limit = transport.stall_limit();
        loop {
            let progress_at = self.sync_state.lock().progress_at;
            match progress_at {
                Some(at) if at.elapsed() >= limit => return stalled(),
                Some(at) => sleep_until(at + limit).await,
                None => sleep(limit).await,
            }
        }
    }

    pub(super) fn note_answer(&self) {
        let mut sync_state = self.sync_state.lock();
        sync_state.answered_at = Some(Instant::now());
        sync_state.progress_at = sync_state.progress_at.and(sync_state.answered_at);
    }

    /// After a read that began at `began`: sets when the picture expires, and has it read again then
    /// if a job is open.
    pub(super) fn plan_next_check(self: &Arc<Self>, began: Instant) {
        let has_failed = self.outage().is_some() || self.interactions_error().is_some();
        let mut sync_state = self.sync_state.lock();
        let open_jobs = sync_state.open_jobs;
        sync_state.expires_at = if has_failed {
            began
        } else {
            let changes_at = open_jobs.changes_in.map(|span| Instant::now() + span);
            changes_at.into_iter().fold(began + LONGEST_TRUST, Instant::min)
        };
        if let Some(earlier) = sync_state.next_check.take() {
            earlier.abort();
        }
        if !open_jobs.has_open_request && open_jobs.changes_in.is_none() {
            return;
        }
        let due =
            if has_failed { Instant::now() + RETRY_FAILED_READ } else { sync_state.expires_at };
        let tracked = Arc::downgrade(self);
        let check = tokio::spawn(async move {
            sleep_until(due).await;
            let Some(tracked) = tracked.upgrade() else { return };
            // From here on the read itself plans the next check, and must not abort this task.
            tracked.sync_state.lock().next_check = None;
            // Without a subscription it is read through `room-cli`, which only a caller has.
            if *tracked.subscription.borrow() != Subscription::Unwanted {
                let _permit = tracked.server.threads.background.acquire().await;
                tracked.refresh_in_background().await;
            }
        });
        sync_state.next_check = Some(check.abort_handle());
    }

    pub(super) async fn refresh_in_background(self: &Arc<Self>) {
        if let Err(error) = self.refresh(&*self.server.client).await {
            tracing::debug!(thread = %self.id, code = error.code(), "a background read failed");
        }
    }
}

pub fn stalled() -> Error {
    Error::new(Code::Timeout, "Cloudroom is not answering.")
}
