//! Reading a thread's events from Cloudroom into its copy, and noticing those that were deleted.
//! The caller holds the thread's sync lock, and may drop a read at any `await`.
//!
//! The head is the newest event that has been read. An anchor is an event that only a rewind can
//! delete; Cloudroom may prune any other.

use super::local_copy::{LocalCopy, UnsavedChange};
use super::thread_state::ThreadState;
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::history::{Cursor, LifecycleKind};
use crate::backends::cloudroom::model::Event;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::transport::pages::{Page, may_be_one_events_fault};
use crate::core::Result;

/// One sync reads no further than this, so that a long history never holds up a caller.
const EVENTS_PER_SYNC: usize = 2000;

/// How many of the newest lifecycle events are searched for a request that has been deleted.
const RECENT_EVENTS: usize = 32;

pub(super) struct EventReader<'a> {
    pub copy: &'a LocalCopy,
    pub transport: &'a dyn Transport,
}

#[derive(Default)]
pub(super) struct NewEvents {
    /// Whether they could change the state of a job.
    pub has_news: bool,
    /// The caller saves the last page, and need not hold up a waiter for that.
    pub last_page: Option<UnsavedChange>,
}

impl EventReader<'_> {
    /// Reads the events after the head.
    pub async fn read_newer(&self) -> Result<NewEvents> {
        let transport = self.transport;
        let mut new = NewEvents::default();
        let mut is_behind = true;
        let mut read = 0;
        while is_behind && read < EVENTS_PER_SYNC {
            self.save(new.last_page.take()).await;
            let head = self.head();
            if head.seq == 0 {
                match self.page_before(transport, None).await {
                    // Only a read from the start can step over a newest event that cannot be fetched.
                    Err(error)
                        if error.is(Code::UnsupportedByTransport)
                            || may_be_one_events_fault(&error) => {}
                    newest => {
                        let newest = newest?;
                        let floor = floor_of(&newest.events, newest.is_full);
                        self.append(newest.events, Some(floor), &mut new);
                        is_behind = false;
                        continue;
                    }
                }
            }
            // The head is read again with what follows it, which shows that it is still there.
            // A skipped event has no id to know it by.
            let checks_head = head.seq > 0 && head.id.is_some();
            let after = head.seq - u32::from(checks_head);
            let mut page = self.page_after(after).await?;
            read += page.events.len().max(EVENTS_PER_SYNC / 100);
            if checks_head {
                if !starts_with(&page.events, &head) {
                    self.replace_deleted_head(&head).await?;
                    new.has_news = true;
                    continue;
                }
                page.events.remove(0);
                if page.events.is_empty() && page.is_full {
                    // The head alone fills a page.
                    page = self.page_after(head.seq).await?;
                }
            }
            self.append(page.events, None, &mut new);
            is_behind = page.is_full || self.head().seq < head.seq;
        }
        self.copy.modify_quietly(|state| {
            state.is_behind = is_behind;
            if !is_behind {
                state.history.note_rewind();
            }
        });
        Ok(new)
    }

    pub async fn save(&self, page: Option<UnsavedChange>) {
        if let Some(page) = page {
            self.copy.save_change(page).await;
        }
    }

    /// Reads the page before the oldest known event. False if the cache has little room left.
    pub async fn read_older(&self) -> Result<bool> {
        let oldest = Some(self.copy.state().history.extent.floor + 1);
        let page = match self.page_before(self.transport, oldest).await {
            // Only a read over HTTP leaves older events unread, so HTTP is known to work here.
            Err(error) if error.is(Code::UnsupportedByTransport) => {
                self.page_before(&*self.copy.context.client, oldest).await?
            }
            page => page?,
        };
        self.copy.progress.note_answer();
        let floor = floor_of(&page.events, page.is_full);
        let prepend =
            |state: &mut ThreadState, events: &[Event]| state.history.prepend(events, floor);
        Ok(self.copy.change_history(page.events, prepend).await)
    }

    /// When Cloudroom starts, it may delete the request of a message that has not run yet.
    pub async fn drop_deleted_requests(&self) -> Result<()> {
        let recent = {
            let lifecycle = &self.copy.state().history.lifecycle;
            lifecycle[lifecycle.len().saturating_sub(RECENT_EVENTS)..].to_vec()
        };
        for (index, event) in recent.iter().enumerate() {
            let LifecycleKind::Requested { creq, .. } = &event.what else { continue };
            let has_run = recent[index + 1..].iter().any(
                |later| matches!(&later.what, LifecycleKind::Accepted { creq: ran } if ran == creq),
            );
            if !has_run && !self.is_still_there(&event.row).await? {
                let anchor = recent[..=index].iter().rfind(|earlier| earlier.is_anchor());
                self.step_back(anchor.map(|earlier| earlier.row.clone())).await;
                break;
            }
        }
        Ok(())
    }

    /// The head was pruned or rewound. Steps back to an event that is still there.
    async fn replace_deleted_head(&self, head: &Cursor) -> Result<()> {
        let anchor = self.copy.state().history.anchor.clone().filter(|anchor| anchor != head);
        if anchor.is_some() {
            self.step_back(anchor).await;
            return Ok(());
        }
        let anchors: Vec<Cursor> = {
            let lifecycle = &self.copy.state().history.lifecycle;
            let anchors = lifecycle.iter().filter(|event| event.is_anchor());
            anchors.map(|event| event.row.clone()).collect()
        };
        // A rewind deletes everything from some point on, so a binary search finds that point.
        let (mut kept, mut lost) = (0, anchors.len());
        while kept < lost {
            let middle = (kept + lost) / 2;
            if self.is_still_there(&anchors[middle]).await? {
                kept = middle + 1;
            } else {
                lost = middle;
            }
        }
        self.step_back(anchors[..kept].last().filter(|anchor| *anchor != head).cloned()).await;
        Ok(())
    }

    async fn page_after(&self, seq: u32) -> Result<Page> {
        let limit = *self.copy.page_limit.lock();
        let page = self.transport.events_after(&self.copy.id, seq.into(), limit).await?;
        *self.copy.page_limit.lock() = page.next_limit();
        Ok(page)
    }

    async fn page_before(&self, transport: &dyn Transport, seq: Option<u32>) -> Result<Page> {
        let limit = *self.copy.page_limit.lock();
        let page = transport.events_before(&self.copy.id, seq, limit).await?;
        *self.copy.page_limit.lock() = page.next_limit();
        Ok(page)
    }

    async fn is_still_there(&self, row: &Cursor) -> Result<bool> {
        let after = row.seq.saturating_sub(1).into();
        let page = self.transport.events_after(&self.copy.id, after, Some(1)).await?;
        Ok(starts_with(&page.events, row))
    }

    fn append(&self, events: Vec<Event>, floor: Option<u32>, new: &mut NewEvents) {
        self.copy.progress.note_answer();
        if events.is_empty() {
            return;
        }
        self.copy.progress.note_news();
        let append = |state: &mut ThreadState, events: &[Event]| {
            if let Some(floor) = floor {
                state.history.extent.floor = floor;
            }
            let has_lifecycle_event = state.history.append(events);
            if has_lifecycle_event {
                state.timers.note_change();
                new.has_news = true;
            }
        };
        new.last_page = Some(self.copy.change_in_memory(events, append));
    }

    /// Drops the events after `head`, or all of them, so that they are read again.
    async fn step_back(&self, head: Option<Cursor>) {
        let step_back = |state: &mut ThreadState, _: &[Event]| {
            state.history.step_back(head);
            // A rewind gives the numbers after the head to new turns.
            if let Some(snapshot) = &mut state.snapshot {
                let children = &mut snapshot.children;
                children.after_seq = children.after_seq.min(state.history.extent.head.seq);
            }
        };
        self.copy.change_history(Vec::new(), step_back).await;
    }

    fn head(&self) -> Cursor {
        self.copy.state().history.extent.head.clone()
    }
}

/// For a page that was read backwards: the `seq` up to which events are still unread.
fn floor_of(events: &[Event], is_full: bool) -> u32 {
    match events.first() {
        Some(oldest) if is_full => oldest.seq - 1,
        _ => 0,
    }
}

fn starts_with(events: &[Event], row: &Cursor) -> bool {
    events.first().is_some_and(|first| Cursor::from(first) == *row)
}
