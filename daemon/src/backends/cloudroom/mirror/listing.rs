//! Keeping the cached list of all Cloud threads current. It is read whole once, and then only the
//! threads that have changed are read.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::context::{BACKGROUND_READS, Context};
use super::snapshot_reader::show_cloud_thread;
use super::threads::TrackedThreads;
use crate::backends::cloudroom::model::Interaction;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::{Code, is_gone};
use crate::core::task::spawn_task;
use crate::core::{self, Error, Result, clock};

/// With more changed threads than this, it is cheaper to read the whole list again.
const MAX_CHANGED: usize = 200;

/// A change notice can be lost while the socket stays up. So the entry of a thread that is under way
/// is trusted only for this long.
const MAX_ENTRY_AGE: Duration = Duration::from_secs(30);

/// For the same reason, the whole list is trusted only for this long.
const MAX_LIST_AGE: Duration = Duration::from_mins(3);

/// How long a caller waits for Cloudroom when there is a cached list to show instead.
const WAIT_FOR_LIST: Duration = Duration::from_secs(4);

/// How long one changed thread may take before the whole list is read instead.
const WAIT_FOR_THREAD: Duration = Duration::from_secs(1);

pub struct ListSync {
    context: &'static Context,
    threads: &'static TrackedThreads,
    changes: Mutex<Changes>,
    news: watch::Sender<()>,
    /// When the last read of the whole list began. Held while the list is brought up to date.
    read_at: tokio::sync::Mutex<Option<Instant>>,
    /// How many rows of that list could not be read.
    skipped: AtomicUsize,
}

#[derive(Default)]
struct Changes {
    invalidated_at: Option<Instant>,
    threads: HashSet<ThreadId>,
}

impl Changes {
    /// Whether, at `now`, the changed threads are all that a list from `read_at` lacks.
    fn are_complete_since(&self, read_at: Instant, now: Instant) -> bool {
        self.invalidated_at.is_none_or(|at| at < read_at) && now < read_at + MAX_LIST_AGE
    }
}

impl ListSync {
    pub fn new(context: &'static Context, threads: &'static TrackedThreads) -> Self {
        let (changes, news, read_at, skipped) = Default::default();
        Self { context, threads, changes, news, read_at, skipped }
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    pub fn note_change(&self, id: &ThreadId) {
        self.news.send_replace(());
        self.remember_change(id);
    }

    fn remember_change(&self, id: &ThreadId) {
        let mut changes = self.changes.lock();
        changes.threads.insert(id.clone());
        if changes.threads.len() > MAX_CHANGED {
            *changes = Changes { invalidated_at: Some(Instant::now()), threads: HashSet::new() };
        }
    }

    /// Makes the next refresh read the whole list.
    pub fn invalidate(&self) {
        self.changes.lock().invalidated_at = Some(Instant::now());
        self.news.send_replace(());
    }

    pub fn skipped(&self) -> usize {
        self.skipped.load(Ordering::Relaxed)
    }

    pub async fn unless_slow<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        let mut read = pin!(read);
        if let Ok(outcome) = timeout(WAIT_FOR_LIST, &mut read).await {
            return outcome;
        }
        let is_cache_empty = self.context.cache.newest(self.context.name(), 1).await?.is_empty();
        if is_cache_empty { read.await } else { Err(too_slow()) }
    }

    pub async fn is_recent(&self) -> bool {
        let read_at = *self.read_at.lock().await;
        read_at.is_some_and(|read_at| self.is_in_cache(read_at) && read_at.elapsed() < MAX_LIST_AGE)
    }

    fn is_in_cache(&self, read_at: Instant) -> bool {
        self.context.cache.rebuilt_at().is_none_or(|rebuilt_at| rebuilt_at < read_at)
    }

    pub async fn refresh(&'static self, transport: &Arc<dyn Transport>) -> Result<()> {
        let arrived = Instant::now();
        let push = &self.context.push;
        if transport.kind() == TransportKind::Http {
            push.subscribe_to_list().await;
        }
        let mut read_at = self.read_at.lock().await;
        let mut changed = self.expired_entries().await;
        let is_current = {
            let mut changes = self.changes.lock();
            changed.extend(changes.threads.drain());
            read_at.is_some_and(|read_at| {
                let is_watched = push.is_live() && changes.are_complete_since(read_at, arrived);
                self.is_in_cache(read_at) && (read_at > arrived || is_watched)
            })
        };
        if is_current && changed.is_empty() {
            return Ok(());
        }
        // A change may have repaired a row that was skipped, which only the whole list shows.
        let needs_whole_list = !is_current || self.skipped() > 0 || changed.len() > MAX_CHANGED;
        let transport = transport.clone();
        // The read continues if its caller gives up, so that even a slow list gets into the cache.
        let read = async move {
            // If this fails halfway, the next caller reads the whole list.
            let last_read_at = read_at.take();
            if !needs_whole_list && self.refresh_entries(&*transport, changed.clone()).await {
                *read_at = last_read_at;
                return Ok(());
            }
            let began = Instant::now();
            self.read_whole_list(&*transport, changed).await?;
            *read_at = Some(began);
            Ok(())
        };
        let read = spawn_task(read.in_current_span());
        read.await.map_err(|why| Error::new(core::Code::OperationFailed, why))?
    }

    async fn expired_entries(&self) -> HashSet<ThreadId> {
        let expired = self.context.cache.under_way_and_older(self.context.name(), MAX_ENTRY_AGE);
        // The store logs a fault, and the list is read whole if the cache was rebuilt.
        expired.await.unwrap_or_default()
    }

    async fn read_whole_list(
        &self,
        transport: &dyn Transport,
        changed: HashSet<ThreadId>,
    ) -> Result<()> {
        let as_of = clock::now();
        let list = transport.threads().await.inspect_err(|error| {
            tracing::warn!(code = error.code(), "the list of threads could not be read");
            // The next list alone may not show that these have changed.
            for id in &changed {
                self.remember_change(id);
            }
        })?;
        let mut threads = list.threads;
        threads.retain(|thread| thread.is_cloud());
        self.skipped.store(list.skipped, Ordering::Relaxed);
        self.context.cache.replace_list(self.context.name(), threads, changed, as_of).await
    }

    /// False if any could not be read. The whole list then shows whether only that thread is faulty.
    async fn refresh_entries(&self, transport: &dyn Transport, ids: HashSet<ThreadId>) -> bool {
        let refresh = |id: ThreadId| async move {
            let outcome = timeout(WAIT_FOR_THREAD, self.refresh_entry(transport, &id)).await;
            outcome.unwrap_or_else(|_| Err(too_slow())).inspect_err(|error| {
                tracing::warn!(thread = %id, code = error.code(), "a changed thread was not read");
            })
        };
        stream::iter(ids).map(Ok).try_for_each_concurrent(BACKGROUND_READS, refresh).await.is_ok()
    }

    async fn refresh_entry(&self, transport: &dyn Transport, id: &ThreadId) -> Result<()> {
        let read = async {
            if let Some(tracked) = self.threads.get(id)
                && tracked.sync().is_watched()
            {
                return tracked.refresh(transport).await;
            }
            let (details, interactions) =
                tokio::join!(show_cloud_thread(transport, id), transport.interactions(id));
            let mut thread = details?.thread.thread;
            thread.has_pending_interaction = Some(interactions?.iter().any(Interaction::is_open));
            self.context.cache.save_entry(self.context.name(), thread).await
        };
        match read.await {
            Err(error) if is_gone(&error) => self.threads.forget(id).await,
            Err(error) if error.is(Code::CloudOnly) => {}
            outcome => outcome?,
        }
        Ok(())
    }
}

fn too_slow() -> Error {
    Error::new(core::Code::Timeout, "Cloudroom did not answer in time.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_trusted_for_a_few_minutes_unless_it_was_invalidated() {
        let start = Instant::now();
        let minute = |count| start + Duration::from_mins(count);
        for (invalidated_at, now, expected) in [
            (None, minute(3), true),
            (None, minute(4), false),
            (Some(minute(0)), minute(3), true),
            (Some(minute(2)), minute(3), false),
        ] {
            let changes = Changes { invalidated_at, threads: HashSet::new() };
            assert_eq!(changes.are_complete_since(minute(1), now), expected);
        }
    }
}
