//! Passes each event to everyone who is subscribed at that moment. Job, group and consent events
//! go through the journal first.

pub(super) mod stored;

use std::time::Duration;

use futures::{Stream, stream};
use roomd_proto::event::{Event, RequestStage};
use rusqlite::Connection;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, watch};

pub use self::stored::{LIFETIME, StoredEvent};
use super::journal::{Journal, Stage};
use super::store::Durability;
use super::{Core, Result};

pub(super) const RETRY_AFTER_FAULT: Duration = Duration::from_secs(1);

/// How many events a subscriber may fall behind before it loses the oldest.
const BACKLOG: usize = 1024;

pub struct EventBus {
    subscribers: broadcast::Sender<Event>,
    /// The position of the first event that was written, and has not been published yet.
    unpublished: watch::Sender<Option<i64>>,
    commits: watch::Sender<()>,
}

/// Takes the place of the events that a slow subscriber lost.
#[derive(Debug, PartialEq)]
pub struct Lagged {
    pub missed: u64,
}

impl Default for EventBus {
    fn default() -> Self {
        Self {
            subscribers: broadcast::Sender::new(BACKLOG),
            unpublished: watch::Sender::new(None),
            commits: watch::Sender::new(()),
        }
    }
}

impl EventBus {
    pub fn publish(&self, event: Event) {
        // This fails only when nobody is subscribed, which is the usual case.
        let _ = self.subscribers.send(event);
    }

    /// Stores a job, group or consent event in the caller's journal transaction, and gives it its
    /// id. It is published after the commit. A job or group that is in the same state as when it
    /// was last announced is skipped.
    pub fn announce(&self, db: &Connection, event: Event) -> rusqlite::Result<()> {
        if let Some(position) = stored::add(db, event)? {
            self.unpublished.send_modify(|first| _ = first.get_or_insert(position));
        }
        Ok(())
    }

    /// Changes whenever there may be more stored events to read.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.commits.subscribe()
    }

    /// Yields every event that is published after this call returns.
    pub fn subscribe(&self) -> impl Stream<Item = Result<Event, Lagged>> + use<> {
        stream::unfold(self.subscribers.subscribe(), async |mut receiver| {
            let received = match receiver.recv().await {
                Ok(event) => Ok(event),
                Err(RecvError::Lagged(missed)) => Err(Lagged { missed }),
                Err(RecvError::Closed) => return None,
            };
            Some((received, receiver))
        })
    }
}

/// Publishes the stored events in order, as their transactions commit.
pub async fn publish_stored(core: &'static Core) {
    let mut unpublished = core.events.unpublished.subscribe();
    while unpublished.wait_for(Option::is_some).await.is_ok() {
        let before = *unpublished.borrow();
        // As a write, this runs after the transactions that wrote them, and skips any rolled back.
        let take = |db: &Connection| match core.events.unpublished.send_replace(None) {
            Some(first) => stored::after(db, first - 1, None),
            None => Ok(Vec::new()),
        };
        match core.journal.store.write(Durability::Written, take).await {
            Ok(events) => events.into_iter().for_each(|stored| core.events.publish(stored.event)),
            // The store logs the fault. They are tried again, since a chain may wait for one.
            Err(_) => {
                core.events.unpublished.send_replace(before);
                tokio::time::sleep(RETRY_AFTER_FAULT).await;
            }
        }
        core.events.commits.send_replace(());
    }
}

impl Journal {
    /// The next few stored events after `position`, oldest first.
    pub async fn events_after(&self, position: i64) -> Result<Vec<StoredEvent>> {
        self.store.read(move |db| stored::after(db, position, Some(200))).await
    }

    pub async fn last_event_position(&self) -> Result<i64> {
        self.store.read(stored::last_position).await
    }
}

impl From<Stage> for RequestStage {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Waiting => Self::Waiting,
            Stage::Preparing => Self::Preparing,
            Stage::Sending => Self::Sending,
            Stage::Unknown => Self::Unknown,
            Stage::Failed => Self::Failed,
            Stage::Done => Self::Done,
        }
    }
}
