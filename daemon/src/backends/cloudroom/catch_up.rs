//! Cloudroom's list says only that a thread is idle. How it ended and what was said take its events,
//! which a list reads for a few seconds, and then counts what it has not read.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::mirror::cache::{Entry, Query};
use super::names::ThreadId;
use super::{CloudroomSession, Code, is_gone};
use crate::core::Result;

/// A search or a filter first reads this many of the newest threads, unless it is to read all.
const RECENT: usize = 200;
/// More than one call has the time for.
const MOST_PER_CALL: usize = 5000;
const TIME: Duration = Duration::from_secs(3);
const AT_ONCE: usize = 8;

pub struct Page {
    pub entries: Vec<Entry>,
    pub unread: usize,
    pub skipped: usize,
}

struct CatchUp<'a> {
    session: &'a CloudroomSession,
    deadline: Instant,
    /// The threads whose state this call has read.
    current: HashSet<String>,
    /// Those whose whole history it has read.
    whole: HashSet<String>,
    failed: HashSet<String>,
}

/// The page as it is now. Its last entry only shows that there are more, so it is not read.
pub async fn current_page(
    session: &CloudroomSession,
    query: &Query,
    reads_all: bool,
) -> Result<Page> {
    let (server, cache) = (session.server, session.server.cache());
    let mut catch_up = CatchUp {
        session,
        deadline: Instant::now() + TIME,
        current: HashSet::new(),
        whole: HashSet::new(),
        failed: HashSet::new(),
    };
    if query.needs_events() {
        let mut candidates = if reads_all || query.threads.is_some() {
            cache.unread(query.clone(), MOST_PER_CALL).await?
        } else {
            cache.newest(server.name(), RECENT).await?
        };
        candidates.retain(|entry| query.covers(&entry.project_id, &entry.thread_id));
        catch_up.read_states(&candidates).await;
        if query.words.is_some() && cache.has_room().await {
            catch_up.read_histories(&candidates).await;
        }
    }

    let mut entries = cache.list(query.clone()).await?;
    let mut moved = Vec::new();
    loop {
        let shown = &entries[..entries.len().min(query.limit - 1 - moved.len())];
        if !catch_up.read_states(shown).await {
            break;
        }
        moved.extend(moved_before_cursor(session, query, shown).await?);
        entries = cache.list(query.clone()).await?;
    }
    entries.splice(0..0, moved);

    let unread = if query.needs_events() {
        let read = if query.words.is_some() { &catch_up.whole } else { &catch_up.current };
        cache.count_unread(query.clone(), read | &catch_up.failed).await?
    } else {
        entries.iter().take(query.limit - 1).filter(|entry| catch_up.is_due(entry)).count()
    };
    Ok(Page { entries, unread, skipped: catch_up.failed.len() })
}

/// A thread's events may show that it belongs on an earlier page, which has been given out without
/// it. So it goes at the top of this one.
async fn moved_before_cursor(
    session: &CloudroomSession,
    query: &Query,
    read: &[Entry],
) -> Result<Vec<Entry>> {
    let Some(cursor) = query.after else { return Ok(Vec::new()) };
    let mut moved = Vec::new();
    for id in read.iter().filter(|entry| entry.is_behind).filter_map(thread_id) {
        if let Some(entry) = session.server.cache().entry(id).await?
            && entry.sort_key <= cursor
            && query.covers(&entry.project_id, &entry.thread_id)
            && query.states.includes(entry.state)
        {
            moved.push(Entry { sort_key: cursor, ..entry });
        }
    }
    Ok(moved)
}

impl CatchUp<'_> {
    fn is_due(&self, entry: &Entry) -> bool {
        let id = &entry.thread_id;
        entry.is_behind && !self.current.contains(id) && !self.failed.contains(id)
    }

    /// False if there was nothing to read, or no time left.
    async fn read_states(&mut self, entries: &[Entry]) -> bool {
        let session = self.session;
        let due: Vec<ThreadId> =
            entries.iter().filter(|entry| self.is_due(entry)).filter_map(thread_id).collect();
        if due.is_empty() || Instant::now() >= self.deadline {
            return false;
        }
        let read = |id: ThreadId| async move {
            session
                .server
                .follow(&id, false)
                .refresh_entry(&*session.transport)
                .await
                .map(|()| true)
        };
        let done = self.read_each(due, read).await;
        self.current.extend(done);
        true
    }

    async fn read_histories(&mut self, entries: &[Entry]) {
        let session = self.session;
        let is_due = |entry: &&Entry| {
            if entry.is_behind { self.current.contains(&entry.thread_id) } else { entry.is_partial }
        };
        let due = entries.iter().filter(is_due).filter_map(thread_id).collect();
        let read = |id: ThreadId| async move {
            let Some(tracked) = session.server.recall(&id).await else { return Ok(false) };
            tracked.refill_cache(&*session.transport).await?;
            loop {
                match tracked.read_older(&*session.transport).await? {
                    None => return Ok(true),
                    Some(true) => {}
                    // The cache has no room for more.
                    Some(false) => return Ok(false),
                }
            }
        };
        let done = self.read_each(due, read).await;
        self.whole.extend(done);
    }

    /// Gives the threads for which `read` said true before the deadline.
    async fn read_each<F>(
        &mut self,
        ids: Vec<ThreadId>,
        read: impl Fn(ThreadId) -> F,
    ) -> Vec<String>
    where
        F: Future<Output = Result<bool>>,
    {
        let read_one = |id: ThreadId| {
            let reading = read(id.clone());
            async move { (id.to_string(), reading.await) }
        };
        let readings = stream::iter(ids).map(read_one).buffer_unordered(AT_ONCE);
        let outcomes: Vec<_> = readings.take_until(sleep_until(self.deadline)).collect().await;
        let mut done = Vec::new();
        for (thread, outcome) in outcomes {
            match outcome {
                Ok(true) => done.push(thread),
                Ok(false) => {}
                // It has left the list.
                Err(error) if is_gone(&error) || error.is(Code::CloudOnly) => done.push(thread),
                Err(error) => {
                    tracing::warn!(thread, code = error.code(), "a list skipped this thread");
                    self.failed.insert(thread);
                }
            }
        }
        done
    }
}

fn thread_id(entry: &Entry) -> Option<ThreadId> {
    entry.thread_id.parse().ok()
}
