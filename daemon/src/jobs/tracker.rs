//! Recording how a job ended, and announcing each change of its state. No caller is needed for either.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use roomd_proto::event::{Announcement, Event};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{JobStatus, State, TaskId, Tokens, is_zero};
use crate::core::journal::{self, Entry, RequestId};
use crate::core::store::Durability;
use crate::core::task::spawn_task;
use crate::core::{Core, Result};

/// A backend keeps one for each job that it follows, and tells it the job's state after each read.
#[derive(Clone)]
pub struct JobTracker {
    /// The job's ids.
    job: Announcement,
}

/// The state last announced of each open job, so that a read which changes nothing writes nothing.
/// It outlasts the trackers, which a backend drops and makes again as it stops and starts following.
#[derive(Default)]
struct Announced(Mutex<HashMap<String, State>>);

/// The `ending` column of the journal. Released versions read it, so fields may only be added.
#[derive(Serialize, Deserialize)]
struct StoredEnding {
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<Tokens>,
    #[serde(default, skip_serializing_if = "is_zero")]
    skipped_events: usize,
}

impl JobTracker {
    /// For a request that was sent to a thread.
    pub fn of_request(entry: &Entry) -> Self {
        let (request_id, thread_id) = (Some(entry.id.to_string()), entry.target.clone());
        Self { job: Announcement { request_id, thread_id, ..Announcement::default() } }
    }

    pub fn of_task(id: &TaskId) -> Self {
        Self { job: Announcement { task_id: Some(id.to_string()), ..Announcement::default() } }
    }

    pub fn event(&self, state: State, title: Option<&str>) -> Event {
        Event::Job(Announcement { state, title: title.map(str::to_owned), ..self.job.clone() })
    }

    /// Announces a state that may still change, unless the job was in it already.
    pub fn update(&self, core: &'static Core, state: State, title: Option<&str>) {
        let (announced, id) = (&core.shared::<Announced>().0, self.job.subject().to_owned());
        if announced.lock().insert(id.clone(), state) == Some(state) {
            return;
        }
        let event = self.event(state, title);
        let announce = move |db: &_| core.events.announce(db, event);
        // Queued now, so that it cannot come after the job's ending.
        let written = core.journal.store.queue_write(Durability::Written, announce);
        spawn_task(async move {
            // The store logs a failure, and the next update tries again.
            if written.await.is_err() {
                announced.lock().remove(&id);
            }
        });
    }

    /// Puts a request's ending in the journal, where it outlasts the cache and the thread.
    pub async fn end(
        &self,
        core: &'static Core,
        request_seq: i64,
        status: &JobStatus,
        answer: Option<Arc<str>>,
        title: Option<&str>,
    ) -> Result<()> {
        let JobStatus { state, error, duration_ms, tokens, skipped_events, .. } = status.clone();
        let ending = json!(StoredEnding { state, error, duration_ms, tokens, skipped_events });
        let record = move |db: &_| journal::end(db, request_seq, &ending, answer.as_deref());
        self.end_with(core, state, title, record).await
    }

    /// Records an ending and announces it in one transaction, so whoever hears of it can read it.
    /// `record` returns false if the job had ended already.
    pub async fn end_with(
        &self,
        core: &'static Core,
        state: State,
        title: Option<&str>,
        record: impl FnOnce(&Connection) -> rusqlite::Result<bool> + Send + 'static,
    ) -> Result<()> {
        let event = self.event(state, title);
        let end = move |db: &_| if record(db)? { core.events.announce(db, event) } else { Ok(()) };
        let outcome = core.journal.store.write(Durability::Written, end).await;
        core.shared::<Announced>().0.lock().remove(self.job.subject());
        outcome
    }
}

/// How the job of this request ended, if that has been recorded.
pub fn recorded_ending(entry: &Entry) -> Option<JobStatus> {
    parse_ending(&entry.id, entry.ending.as_ref()?)
}

pub(super) fn parse_ending(request: &RequestId, ending: &Value) -> Option<JobStatus> {
    match StoredEnding::deserialize(ending) {
        Ok(StoredEnding { state, error, duration_ms, tokens, skipped_events }) => Some(JobStatus {
            state,
            error,
            duration_ms,
            tokens,
            skipped_events,
            ..JobStatus::default()
        }),
        Err(_) => {
            tracing::warn!(%request, "a recorded ending cannot be read");
            None
        }
    }
}
