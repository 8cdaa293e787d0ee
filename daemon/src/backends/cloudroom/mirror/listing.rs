//! Keeping the cache's list of all Cloud threads current: read whole once, then mended by hints.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::TrackedThread;
use super::threads::BACKGROUND_READS;
use crate::backends::cloudroom::model::Interaction;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::{Code, Server, is_gone, session};
use crate::core::{self, Error, Result, clock};

/// With more changes than this, reading the whole list again is the cheaper way.
const HINTS: usize = 200;

/// How long a caller waits for Cloudroom when there is a cached list to show instead.
const WAIT_FOR_LIST: Duration = Duration::from_secs(4);

/// How long one changed thread may take before the whole list is read instead.
const WAIT_FOR_THREAD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ListSync {
    changes: Mutex<Changes>,
    /// When the last whole reading began. Held while the list is brought up to date.
    read_at: tokio::sync::Mutex<Option<Instant>>,
    /// How many rows of that reading could not be read.
    skipped: AtomicUsize,
}

#[derive(Default)]
struct Changes {
    invalidated_at: Option<Instant>,
    threads: HashSet<ThreadId>,
}

impl ListSync {
    pub(super) fn hint(&self, id: &ThreadId) {
        let mut changes = self.changes.lock();
        changes.threads.insert(id.clone());
        if changes.threads.len() > HINTS {
            *changes = Changes { invalidated_at: Some(Instant::now()), threads: HashSet::new() };
        }
    }

    pub(super) fn invalidate(&self) {
        self.changes.lock().invalidated_at = Some(Instant::now());
    }
}

impl Server {
    /// Gives up on `read` after a few seconds, unless the cache has no thread to show instead.
    pub async fn unless_slow<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let mut read = pin!(read);
        match timeout(WAIT_FOR_LIST, &mut read).await {
            Ok(outcome) => outcome,
            Err(_) if self.cache().newest(self.name(), 1).await?.is_empty() => read.await,
            Err(_) => Err(too_slow()),
        }
    }

    /// A reading goes on if its caller gives up, so that even a slow list gets into the cache.
    pub async fn refresh_list(&'static self, transport: &Arc<dyn Transport>) -> Result<()> {
        let arrived = Instant::now();
        if transport.kind() == TransportKind::Http {
            self.subscribe_to_list().await;
        }
        let mut read_at = self.listing.read_at.lock().await;
        let (is_current, hinted) = {
            let mut changes = self.listing.changes.lock();
            let is_current = *read_at > Some(arrived)
                || (*read_at > changes.invalidated_at && self.push.is_live());
            let is_in_cache = *read_at > self.cache().rebuilt_at();
            (is_current && is_in_cache, std::mem::take(&mut changes.threads))
        };
        if is_current && hinted.is_empty() {
            return Ok(());
        }
        // A change may have repaired a row that was skipped, which only the whole list shows.
        let may_mend = is_current && self.skipped_threads() == 0;
        let transport = transport.clone();
        let reading = tokio::spawn(async move {
            // If this fails halfway, the next caller reads the whole list.
            let last_read_at = read_at.take();
            if may_mend && self.mend_entries(&*transport, hinted.clone()).await {
                *read_at = last_read_at;
                return Ok(());
            }
            let began = Instant::now();
            self.read_whole_list(&*transport, hinted).await?;
            *read_at = Some(began);
            Ok(())
        });
        reading.await.map_err(|why| Error::new(core::Code::OperationFailed, why))?
    }

    /// How many rows of Cloudroom's list could not be read, and so are not in the cache.
    pub fn skipped_threads(&self) -> usize {
        self.listing.skipped.load(Ordering::Relaxed)
    }

    async fn read_whole_list(
        &self,
        transport: &dyn Transport,
        changed: HashSet<ThreadId>,
    ) -> Result<()> {
        let as_of = clock::now();
        let list = transport.threads().await.inspect_err(|error| {
            tracing::warn!(code = error.code(), "the list of threads could not be read");
            // The list alone may not show that these have news.
            changed.iter().for_each(|id| self.listing.hint(id));
        })?;
        let mut threads = list.threads;
        threads.retain(|thread| thread.is_cloud());
        self.listing.skipped.store(list.skipped, Ordering::Relaxed);
        self.cache().replace_list(self.name(), threads, changed, as_of).await
    }

    /// False if any could not be read. The whole list then shows whether the fault is that thread's
    /// alone.
    async fn mend_entries(&self, transport: &dyn Transport, ids: HashSet<ThreadId>) -> bool {
        let mend = |id: ThreadId| async move {
            let mended = timeout(WAIT_FOR_THREAD, self.refresh_entry(transport, &id)).await;
            mended.unwrap_or_else(|_| Err(too_slow())).inspect_err(|error| {
                tracing::warn!(thread = %id, code = error.code(), "a changed thread was not read");
            })
        };
        stream::iter(ids).map(Ok).try_for_each_concurrent(BACKGROUND_READS, mend).await.is_ok()
    }

    /// Makes the next [`Self::refresh_list`] read the whole list.
    pub fn distrust_list(&self) {
        self.listing.invalidate();
    }

    async fn refresh_entry(&self, transport: &dyn Transport, id: &ThreadId) -> Result<()> {
        let read = async {
            if let Some(tracked) = self.threads.get(id).filter(|tracked| tracked.is_covered()) {
                return tracked.refresh(transport).await;
            }
            let (details, interactions) =
                tokio::join!(session::show(transport, id), transport.interactions(id));
            let mut thread = details?.thread.thread;
            thread.has_pending_interaction = Some(interactions?.iter().any(Interaction::is_open));
            self.cache().save_entry(self.name(), thread).await
        };
        match read.await {
            Err(error) if is_gone(&error) => self.forget(id).await,
            Err(error) if error.is(Code::CloudOnly) => {}
            outcome => outcome?,
        }
        Ok(())
    }
}

impl TrackedThread {
    /// Reads its events again if only memory has them, as after the cache was emptied. A search
    /// sees only the cache.
    pub async fn refill_cache(self: &Arc<Self>, transport: &dyn Transport) -> Result<()> {
        let cached = self.server.cache().extent(self.key()).await?;
        if cached == self.thread_state().history.extent {
            return Ok(());
        }
        let turn = self.turn.lock().await;
        // Even an empty change finds the difference, and starts the history again.
        self.rewrite(Vec::new(), |_, _| {}).await;
        drop(turn);
        self.refresh(transport).await
    }
}

fn too_slow() -> Error {
    Error::new(core::Code::Timeout, "Cloudroom did not answer in time.")
}
