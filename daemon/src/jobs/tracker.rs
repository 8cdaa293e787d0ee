//! Recording how a job ended, and announcing each change of its state. No caller is needed for either.

use std::collections::HashMap;

use parking_lot::Mutex;
use roomd_proto::event::{Event, JobEvent};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{JobStatus, State, TaskId, Tokens, is_zero};
use crate::core::journal::Entry;
use crate::core::{Core, Result};

/// A backend keeps one for each job that it follows, and tells it the job's state after each read.
pub struct JobTracker {
    request_id: Option<String>,
    thread_id: Option<String>,
    task_id: Option<String>,
    announced: Mutex<Option<State>>,
}

/// What was last announced of each request that has not ended. It outlasts the trackers, which a
/// backend drops and makes again as it stops and starts following a job.
#[derive(Default)]
struct OpenRequests(Mutex<HashMap<String, State>>);

impl OpenRequests {
    fn replace(&self, request_id: &str, state: State) -> Option<State> {
        let mut states = self.0.lock();
        if state.is_final() {
            states.remove(request_id)
        } else {
            states.insert(request_id.to_owned(), state)
        }
    }
}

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
        Self { request_id, thread_id, task_id: None, announced: Mutex::default() }
    }

    pub fn of_task(id: &TaskId) -> Self {
        let task_id = Some(id.to_string());
        Self { request_id: None, thread_id: None, task_id, announced: Mutex::default() }
    }

    /// Publishes an event, unless the job was in this state already. True if it did.
    pub fn update(&self, core: &'static Core, state: State, title: Option<&str>) -> bool {
        let mut last = self.announced.lock().replace(state);
        if last != Some(state)
            && let Some(request_id) = &self.request_id
        {
            last = core.shared::<OpenRequests>().replace(request_id, state);
        }
        if last == Some(state) {
            return false;
        }
        core.events.publish(Event::Job(JobEvent {
            state,
            request_id: self.request_id.clone(),
            thread_id: self.thread_id.clone(),
            task_id: self.task_id.clone(),
            title: title.map(str::to_owned),
        }));
        true
    }
}

/// Puts a job's ending in the journal, where it outlasts the cache and the thread. Do this before
/// announcing it, so that whoever hears of the ending can read it.
pub async fn record_ending(
    core: &Core,
    request_seq: i64,
    status: &JobStatus,
    answer: Option<&str>,
) -> Result<()> {
    let JobStatus { state, error, duration_ms, tokens, skipped_events, .. } = status.clone();
    let ending = StoredEnding { state, error, duration_ms, tokens, skipped_events };
    core.journal.end(request_seq, json!(ending), answer.map(str::to_owned)).await
}

/// How the job of this request ended, if that has been recorded.
pub fn recorded_ending(entry: &Entry) -> Option<JobStatus> {
    match StoredEnding::deserialize(entry.ending.as_ref()?) {
        Ok(StoredEnding { state, error, duration_ms, tokens, skipped_events }) => Some(JobStatus {
            state,
            error,
            duration_ms,
            tokens,
            skipped_events,
            ..JobStatus::default()
        }),
        Err(_) => {
            tracing::warn!(request = %entry.id, "a recorded ending cannot be read");
            None
        }
    }
}
