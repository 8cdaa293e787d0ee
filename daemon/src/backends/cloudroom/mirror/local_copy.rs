//! The copy of one thread. It lives in memory, where waiters see a change at once, and in the cache,
//! which outlasts the daemon. The store logs its own faults, and the copy works without the cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use roomd_proto::event::{self, ThreadRead};
use tokio::sync::{OnceCell, watch};

use super::cache::{Summary, ThreadKey};
use super::context::Context;
use super::freshness::ReadLog;
use super::progress::ReadProgress;
use super::thread_state::{OpenJobs, ThreadState};
use super::timers::Timers;
use crate::backends::cloudroom::completion::{Assessment, Certainty};
use crate::backends::cloudroom::history::{History, SeqRange};
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::model::Event;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::transport::pages::Page;
use crate::core::Result;
use crate::core::journal::Stage;
use crate::jobs::State;

pub(super) struct LocalCopy {
    pub id: ThreadId,
    pub context: &'static Context,
    pub reads: ReadLog,
    pub progress: ReadProgress,
    /// How many events to ask for at once, while a long history is being read.
    pub page_limit: Mutex<Option<usize>>,
    state: watch::Sender<ThreadState>,
    /// As of the last read.
    open_jobs: Mutex<OpenJobs>,
    restored: OnceCell<()>,
    /// The cache may hold events that were deleted, so events are read from Cloudroom instead.
    cache_missed_a_change: AtomicBool,
}

/// A change of the history that is in memory only. It has to be saved before the next one is made.
#[must_use]
pub(super) struct UnsavedChange {
    before: SeqRange,
    after: SeqRange,
    events: Vec<Event>,
}

impl LocalCopy {
    pub fn new(context: &'static Context, id: ThreadId) -> Self {
        Self {
            id,
            context,
            reads: ReadLog::new(),
            progress: ReadProgress::new(),
            page_limit: Mutex::default(),
            state: watch::Sender::default(),
            open_jobs: Mutex::default(),
            restored: OnceCell::new(),
            cache_missed_a_change: AtomicBool::new(false),
        }
    }

    pub fn key(&self) -> ThreadKey {
        self.context.key(&self.id)
    }

    /// Must not be held across an `await`.
    pub fn state(&self) -> watch::Ref<'_, ThreadState> {
        self.state.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<ThreadState> {
        self.state.subscribe()
    }

    pub fn has_waiters(&self) -> bool {
        self.state.receiver_count() > 0
    }

    /// Changes the state and wakes the waiters.
    pub fn modify(&self, change: impl FnOnce(&mut ThreadState)) {
        self.state.send_modify(change);
    }

    /// Changes the state, and wakes the waiters if `change` returns true.
    pub fn modify_and_wake_if(&self, change: impl FnOnce(&mut ThreadState) -> bool) {
        self.state.send_if_modified(change);
    }

    /// Changes the state without waking anyone.
    pub fn modify_quietly(&self, change: impl FnOnce(&mut ThreadState)) {
        self.state.send_if_modified(|state| {
            change(state);
            false
        });
    }

    pub fn open_jobs(&self) -> OpenJobs {
        *self.open_jobs.lock()
    }

    pub fn recount_open_jobs(&self) -> OpenJobs {
        let state = self.state();
        let mut open_jobs = self.open_jobs.lock();
        *open_jobs = state.open_jobs();
        *open_jobs
    }

    /// A request that was just sent counts as running until a read shows otherwise.
    pub fn note_new_request(&self) {
        let mut open_jobs = self.open_jobs.lock();
        open_jobs.is_busy = true;
        open_jobs.has_open_request = true;
    }

    /// Loads what the cache and the journal remember, once.
    pub async fn restore(&self) {
        let load = async || {
            let entries = self.context.core.journal.reaching(self.context.name(), &self.id);
            let (cached, entries) = tokio::join!(self.context.cache.load(self.key()), entries);
            self.modify(|state| {
                if let Ok(Some((snapshot, history))) = cached {
                    state.snapshot = Some(snapshot);
                    state.history = history;
                    state.timers = Timers::restored(state.last_change());
                }
                let Ok(entries) = entries else { return };
                // A request that is still being sent is added when it is answered.
                for entry in entries.iter().filter(|entry| entry.stage != Stage::Sending) {
                    if let Some((_, message)) = Message::of(self.context.core, entry) {
                        state.track(entry, message);
                    }
                }
            });
        };
        self.restored.get_or_init(load).await;
    }

    /// Writes the snapshot and the thread's entry in the list to the cache.
    pub async fn save(&self) {
        // A state that changes with time alone has to be judged again before it is listed.
        let changes_with_time = self.open_jobs().changes_in.is_some();
        let (snapshot, state, summary, is_behind, rewinds) = {
            let known = self.state();
            let Some(snapshot) = known.snapshot.clone() else { return };
            let Assessment { status, certainty, .. } = known.judge_or_newest(None).1;
            let is_behind = known.steady_since.is_none()
                || changes_with_time
                || certainty == Certainty::NeedsHistory;
            let summary = Summary {
                model: snapshot.details.cloud.model.clone(),
                duration_ms: status.duration_ms,
                hold_up: status.error.filter(|_| status.state == State::NeedsInput),
                last_turn_end: known.last_turn_end().cloned(),
            };
            (snapshot, status.state, summary, is_behind, known.history.rewinds.clone())
        };
        let last_seq = self.state().history.extent.head.seq;
        let read = ThreadRead { thread_id: self.id.to_string(), state, last_seq };
        self.context.core.events.publish(event::Event::Thread(read));
        // The store logs a fault.
        let _ =
            self.context.cache.save(self.key(), snapshot, state, summary, is_behind, rewinds).await;
    }

    /// Changes the history in memory, and then in the cache, where `events` are added. False if the
    /// cache has little room left.
    pub async fn change_history(
        &self,
        events: Vec<Event>,
        change: impl FnOnce(&mut ThreadState, &[Event]),
    ) -> bool {
        self.save_change(self.change_in_memory(events, change)).await
    }

    pub fn change_in_memory(
        &self,
        events: Vec<Event>,
        change: impl FnOnce(&mut ThreadState, &[Event]),
    ) -> UnsavedChange {
        let before = self.state().history.extent.clone();
        self.modify(|state| change(state, &events));
        let after = self.state().history.extent.clone();
        UnsavedChange { before, after, events }
    }

    pub async fn save_change(
        &self,
        UnsavedChange { before, after, events }: UnsavedChange,
    ) -> bool {
        let written = self.context.cache.rewrite(self.key(), before, after, events).await;
        self.cache_missed_a_change.store(written.is_err(), Ordering::Relaxed);
        match written {
            Ok(Some(has_room)) => has_room,
            Ok(None) => {
                self.restart_history().await;
                false
            }
            Err(_) => false,
        }
    }

    /// The cache was rebuilt or has evicted the thread, so memory starts again from nothing too.
    async fn restart_history(&self) {
        self.modify_quietly(|state| {
            let rewinds = std::mem::take(&mut state.history.rewinds);
            state.history = History::restore(Default::default(), Vec::new(), rewinds);
            state.steady_since = None;
            state.is_behind = true;
        });
        self.reads.note_change();
        self.save().await;
    }

    /// Up to `limit` events after `seq`, and whether there may be more. Cloudroom is asked only for
    /// what the cache lacks.
    pub async fn events(
        &self,
        transport: &dyn Transport,
        seq: u64,
        limit: usize,
    ) -> Result<(Vec<Event>, bool)> {
        let (newest, is_behind) = {
            let state = self.state();
            (state.history.extent.head.seq, state.is_behind)
        };
        if seq >= newest.into() && !is_behind {
            return Ok((Vec::new(), false));
        }
        if let Ok(Some((Page { events, is_full }, newest_cached))) =
            self.context.cache.events(self.key(), seq, limit).await
            && !self.cache_missed_a_change.load(Ordering::Relaxed)
        {
            if is_full {
                return Ok((events, true));
            }
            if newest_cached >= newest && !is_behind {
                return Ok((events, false));
            }
        }
        let page = transport.events_after(&self.id, seq, Some(limit)).await?;
        Ok((page.events, page.is_full))
    }

    /// The text of the answer at `seq`.
    pub async fn answer(&self, transport: &dyn Transport, seq: u32) -> Result<Option<Arc<str>>> {
        if let Some((newest, text)) = &self.state().history.answer
            && *newest == seq
        {
            return Ok(Some(text.clone()));
        }
        let (events, _) = self.events(transport, seq.saturating_sub(1).into(), 1).await?;
        Ok(events.iter().find(|event| event.seq == seq).and_then(Event::answer).map(Arc::from))
    }
}
