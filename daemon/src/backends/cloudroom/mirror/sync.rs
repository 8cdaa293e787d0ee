//! Reading a thread's changes from Cloudroom. All of it runs under the thread's turn, and may be
//! dropped at any `await`.

use std::sync::Arc;

use tokio::time::{Instant, timeout};

use super::tracked::Subscription;
use super::{ThreadState, TrackedThread, stalled};
use crate::backends::cloudroom::completion::{
    Certainty, Children, ThreadSnapshot, note_resumption,
};
use crate::backends::cloudroom::history::{Cursor, History, LifecycleKind};
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::model::{Delivery, Event, Interaction};
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::transport::pages::may_be_one_events_fault;
use crate::backends::cloudroom::{Code, is_thread_deleted, session};
use crate::core::{Result, clock};

/// How often one sync reads again in search of a steady picture.
const ROUNDS: usize = 3;

/// One sync reads no further than this, so that a long history never holds up a caller.
const EVENTS_PER_SYNC: usize = 2000;

/// How many of the newest marks are searched for a request that the server has since deleted.
const RECENT_MARKS: usize = 32;

impl TrackedThread {
    pub(super) async fn sync(
        self: &Arc<Self>,
        transport: &dyn Transport,
        began: Instant,
    ) -> Result<()> {
        self.restore().await;
        let outcome = self.read_until_steady(transport, began).await;
        let gone = match &outcome {
            Err(error) if is_thread_deleted(error) => Some("The thread was deleted."),
            Err(error) if error.is(Code::CloudOnly) => {
                Some("The thread no longer runs in the Cloud.")
            }
            _ => None,
        };
        if gone.is_some() {
            self.thread_state.send_modify(|thread_state| thread_state.gone = gone);
            self.server.forget(&self.id).await;
        }
        outcome?;
        self.record_endings(transport).await;
        let open_jobs = self.thread_state().open_jobs();
        self.sync_state.lock().open_jobs = open_jobs;
        self.save().await;
        if open_jobs.needs_catch_up && *self.subscription.borrow() == Subscription::Unwanted {
            self.server.subscribe(self);
        }
        if self.thread_state().steady_since.is_none() {
            self.touch();
        }
        Ok(())
    }

    /// The state is read before the events. If those bring no news, both held at the same moment.
    async fn read_until_steady(&self, transport: &dyn Transport, began: Instant) -> Result<()> {
        let was_asked = self.sync_state.lock().needs_thorough_read;
        let has_expired = began >= self.sync_state.lock().expires_at;
        for round in 0..ROUNDS {
            let is_thorough = round == 0 && (was_asked || has_expired || !self.is_covered());
            let snapshot = self.read_situation(transport, is_thorough).await?;
            let deliveries = self.look_up_absent(transport, &snapshot).await?;
            let is_first = self.thread_state().snapshot.is_none();
            self.note_answer();
            self.replace_situation(snapshot);
            if is_first {
                self.save().await;
            }
            if was_asked && round == 0 {
                self.drop_deleted_requests(transport).await?;
            }
            let has_news = self.read_tail(transport).await?;
            if self.thread_state().is_behind {
                break;
            }
            let looked_up_all = self
                .thread_state()
                .absent()
                .all(|key| deliveries.iter().any(|(asked, _)| *asked == key));
            if !has_news && looked_up_all {
                self.thread_state.send_modify(|thread_state| {
                    (thread_state.steady_since, thread_state.deliveries) =
                        (Some(began), deliveries.into_iter().collect());
                    thread_state.timers.confirm(began, thread_state.last_change());
                });
                break;
            }
        }
        let mut sync_state = self.sync_state.lock();
        sync_state.needs_thorough_read &= sync_state.changed_at >= began;
        Ok(())
    }

    async fn read_situation(
        &self,
        transport: &dyn Transport,
        is_thorough: bool,
    ) -> Result<ThreadSnapshot> {
        let (details, (needs_input, interactions_error), children) = tokio::join!(
            session::show(transport, &self.id),
            self.read_needs_input(transport, is_thorough),
            self.read_children(transport),
        );
        let (details, children) = (details?, children?);
        let queue = match details.thread.queued_message_count {
            Some(0) | None => Vec::new(),
            Some(_) => transport.queue(&self.id).await?,
        };
        let as_of = clock::now();
        Ok(ThreadSnapshot { details, queue, needs_input, interactions_error, children, as_of })
    }

    /// If the list cannot be read, gives what was last known and the reason. It may hold anything,
    /// but that is no reason to hide the rest of the thread.
    async fn read_needs_input(
        &self,
        transport: &dyn Transport,
        is_thorough: bool,
    ) -> (bool, Option<String>) {
        let (needed_input, had_failed) = match &self.thread_state().snapshot {
            Some(known) => (known.needs_input, known.interactions_error.is_some()),
            None => (false, false),
        };
        if !is_thorough && !needed_input && !had_failed {
            return (false, None);
        }
        let read = timeout(transport.stall_limit() * 5 / 6, transport.interactions(&self.id));
        match read.await.unwrap_or_else(|_| Err(stalled())) {
            Ok(all) => (all.iter().any(Interaction::is_open), None),
            Err(error) => {
                let reason = format!("Whether it waits for the person cannot be read. {error}");
                (needed_input, Some(reason))
            }
        }
    }

    /// Lists them after each turn's end, and at each read while there are any.
    async fn read_children(&self, transport: &dyn Transport) -> Result<Children> {
        let (known, head, last_end) = {
            let ThreadState { snapshot, history, .. } = &*self.thread_state();
            let known = snapshot.as_ref().map(|known| known.children.clone()).unwrap_or_default();
            let last_end = history
                .lifecycle
                .iter()
                .rfind(|event| matches!(event.what, LifecycleKind::Ended { .. }));
            // A turn may have ended among the events that have not been read.
            (
                known,
                history.extent.head.seq,
                last_end.map_or(history.extent.floor, |end| end.row.seq),
            )
        };
        if known.threads.is_empty() && known.after_seq >= last_end {
            return Ok(known);
        }
        let mut threads = transport.children(&self.id).await?;
        for child in &mut threads {
            let before = known.threads.iter().find(|before| before.id == child.id);
            note_resumption(child, before, &self.thread_state().history.lifecycle);
        }
        let parents = threads.iter().map(|child| (child.id.clone(), self.id.clone()));
        self.server.threads.parents.lock().extend(parents);
        Ok(Children { threads, after_seq: head })
    }

    fn replace_situation(&self, now: ThreadSnapshot) {
        self.thread_state.send_if_modified(|thread_state| {
            now.queue.iter().for_each(|queued| thread_state.history.learn_tag(&queued.id));
            let was = thread_state.snapshot.as_ref();
            if was.is_none_or(|was| was.details != now.details) {
                self.sync_state.lock().lively_at = Instant::now();
            }
            let is_unchanged = was.is_some_and(|was| {
                was.details.thread.status == now.details.thread.status
                    && was.details.is_awake() == now.details.is_awake()
                    && was.children.threads == now.children.threads
            });
            // The list of children may be the last thing that a waiter needs.
            let has_new_list =
                was.is_some_and(|was| was.children.after_seq < now.children.after_seq);
            if !is_unchanged {
                thread_state.timers.note_change();
            }
            thread_state.timers.note_trouble(now.details.is_in_trouble());
            (thread_state.steady_since, thread_state.snapshot) = (None, Some(now));
            has_new_list
        });
    }

    /// Asks what became of the messages that are in neither the queue nor a turn.
    async fn look_up_absent(
        &self,
        transport: &dyn Transport,
        snapshot: &ThreadSnapshot,
    ) -> Result<Vec<(String, Delivery)>> {
        let (absent, tags): (Vec<Message>, _) = {
            let thread_state = self.thread_state();
            (thread_state.absent_messages().cloned().collect(), thread_state.history.tags.clone())
        };
        let mut deliveries = Vec::new();
        for message in absent {
            let Some(key) = message.key() else { continue };
            if snapshot.queue.iter().any(|queued| queued.id.ends_with(&key)) {
                continue;
            }
            let mut delivery = transport.delivery(&self.id, &key).await?;
            for other_key in message.keys_if_refused(&tags) {
                if delivery == Delivery::Failed
                    && let saved @ Delivery::Saved(_) =
                        transport.delivery(&self.id, &other_key).await?
                {
                    delivery = saved;
                }
            }
            deliveries.push((key, delivery));
        }
        Ok(deliveries)
    }

    /// Reads the events after the head. True if a proof could see a difference.
    async fn read_tail(&self, transport: &dyn Transport) -> Result<bool> {
        let (mut has_news, mut read, mut is_behind) = (false, 0, true);
        while is_behind && read < EVENTS_PER_SYNC {
            let head = self.thread_state().history.extent.head.clone();
            if head.seq == 0 {
                match transport.events_before(&self.id, None).await {
                    // Only a read from the start can step over a newest event that cannot be fetched.
                    Err(error)
                        if error.is(Code::UnsupportedByTransport)
                            || may_be_one_events_fault(&error) => {}
                    newest => {
                        let newest = newest?;
                        let floor = newest
                            .events
                            .first()
                            .filter(|_| newest.is_full)
                            .map_or(0, |oldest| oldest.seq - 1);
                        has_news |= self.append(newest.events, Some(floor)).await;
                        is_behind = false;
                        continue;
                    }
                }
            }
            // The head is read again with what follows it, which shows that it is still there.
            // A skipped event has no id to know it by.
            let checks_head = head.seq > 0 && head.id.is_some();
            let after = head.seq - u32::from(checks_head);
            let mut page = transport.events_after(&self.id, after.into(), None).await?;
            read += page.events.len().max(EVENTS_PER_SYNC / 100);
            if checks_head {
                if page.events.first().map(Cursor::from).as_ref() != Some(&head) {
                    self.find_footing(transport, &head).await?;
                    has_news = true;
                    continue;
                }
                page.events.remove(0);
                if page.events.is_empty() && page.is_full {
                    // The head alone fills a page.
                    page = transport.events_after(&self.id, head.seq.into(), None).await?;
                }
            }
            has_news |= self.append(page.events, None).await;
            is_behind = page.is_full || self.thread_state().history.extent.head.seq < head.seq;
        }
        self.thread_state.send_if_modified(|thread_state| {
            thread_state.is_behind = is_behind;
            if !is_behind {
                thread_state.history.note_rewind();
            }
            false
        });
        Ok(has_news)
    }

    /// The head is gone, pruned or rewound. Steps back to a row that is still there.
    async fn find_footing(&self, transport: &dyn Transport, head: &Cursor) -> Result<()> {
        let anchor = self.thread_state().history.anchor.clone().filter(|anchor| anchor != head);
        if anchor.is_some() {
            self.step_back(anchor).await;
            return Ok(());
        }
        let anchors: Vec<Cursor> = {
            let thread_state = self.thread_state();
            thread_state
                .history
                .lifecycle
                .iter()
                .filter(|event| event.is_anchor())
                .map(|event| event.row.clone())
                .collect()
        };
        // A rewind deletes a suffix, so the survivors can be found by bisection.
        let (mut kept, mut lost) = (0, anchors.len());
        while kept < lost {
            let middle = (kept + lost) / 2;
            if self.is_still_there(transport, &anchors[middle]).await? {
                kept = middle + 1
            } else {
                lost = middle
            }
        }
        self.step_back(anchors[..kept].last().filter(|anchor| *anchor != head).cloned()).await;
        Ok(())
    }

    /// When Cloudroom starts, it may delete the request of a message that has not run yet.
    async fn drop_deleted_requests(&self, transport: &dyn Transport) -> Result<()> {
        let recent: Vec<_> = self
            .thread_state()
            .history
            .lifecycle
            .iter()
            .rev()
            .take(RECENT_MARKS)
            .cloned()
            .collect();
        for (place, event) in recent.iter().enumerate().rev() {
            let LifecycleKind::Requested { creq, .. } = &event.what else { continue };
            let has_run = recent[..place].iter().any(
                |later| matches!(&later.what, LifecycleKind::Accepted { creq: ran } if ran == creq),
            );
            if !has_run && !self.is_still_there(transport, &event.row).await? {
                let before = recent[place..].iter().find(|earlier| earlier.is_anchor());
                self.step_back(before.map(|earlier| earlier.row.clone())).await;
                break;
            }
        }
        Ok(())
    }

    async fn is_still_there(&self, transport: &dyn Transport, row: &Cursor) -> Result<bool> {
        let page =
            transport.events_after(&self.id, row.seq.saturating_sub(1).into(), Some(1)).await?;
        Ok(page.events.first().map(Cursor::from).as_ref() == Some(row))
    }

    async fn append(&self, events: Vec<Event>, floor: Option<u32>) -> bool {
        self.note_answer();
        if events.is_empty() {
            return false;
        }
        self.sync_state.lock().lively_at = Instant::now();
        let mut has_marks = false;
        self.rewrite(events, |ThreadState { history, timers, .. }, events| {
            history.extent.floor = floor.unwrap_or(history.extent.floor);
            has_marks = history.append(events);
            if has_marks {
                timers.note_change();
            }
        })
        .await;
        has_marks
    }

    async fn step_back(&self, head: Option<Cursor>) {
        self.rewrite(Vec::new(), |ThreadState { history, snapshot, .. }, _| {
            history.step_back(head);
            // A rewind gives the numbers after the head to new turns.
            if let Some(ThreadSnapshot { children, .. }) = snapshot {
                children.after_seq = children.after_seq.min(history.extent.head.seq);
            }
        })
        .await;
    }

    /// Changes the history in memory, where waiters see it at once, and then in the cache. False if
    /// the cache has little room left.
    pub(super) async fn rewrite(
        &self,
        events: Vec<Event>,
        change: impl FnOnce(&mut ThreadState, &[Event]),
    ) -> bool {
        let before = self.thread_state().history.extent.clone();
        self.thread_state.send_modify(|thread_state| change(thread_state, &events));
        let after = self.thread_state().history.extent.clone();
        let written = self.server.cache().rewrite(self.key(), before, after, events).await;
        self.sync_state.lock().cache_missed_a_change = written.is_err();
        match written {
            Ok(Some(has_room)) => has_room,
            Ok(None) => {
                // The cache was rebuilt or has evicted the thread, so both start again from nothing.
                self.thread_state.send_if_modified(|thread_state| {
                    let rewinds = std::mem::take(&mut thread_state.history.rewinds);
                    thread_state.history =
                        History::restore(Default::default(), Vec::new(), rewinds);
                    (thread_state.steady_since, thread_state.is_behind) = (None, true);
                    false
                });
                self.sync_state.lock().changed_at = Instant::now();
                self.save().await;
                false
            }
            Err(_) => false,
        }
    }
}

impl ThreadState {
    /// The awaited messages that a delivery lookup could say more about.
    fn absent_messages(&self) -> impl Iterator<Item = &Message> {
        let open = self
            .requests
            .iter()
            .filter(|request| request.ending.is_none())
            .map(|request| &request.message);
        open.chain(&self.pinned)
            .filter(|message| self.judge_message(message, None).certainty == Certainty::Absent)
    }

    fn absent(&self) -> impl Iterator<Item = String> {
        self.absent_messages().filter_map(Message::key)
    }
}
