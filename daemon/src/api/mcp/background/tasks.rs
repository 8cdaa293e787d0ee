//! MCP tasks. The client asks after one at no cost in tokens, and wakes its model with the result.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{DetailedTask, GetTaskResult, Task, TaskPayload, TaskStatus};
use roomd_proto::limits::CALLS_IN_FLIGHT;
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Arguments, FollowUp};
use crate::api::mcp::render;
use crate::core::Call;
use crate::core::clock;
use crate::core::tool::Bound;
use crate::core::wait_limits::{WaitLimits, WaitMode};

const POLL_INTERVAL_MS: u64 = 1000;

/// How long the result of a wait that ran out of time can still be fetched, at most.
const GRACE: Duration = Duration::from_hours(1);

/// One connection's tasks, by their ids.
#[derive(Default)]
pub struct Tasks(Mutex<HashMap<String, Entry>>);

struct Entry {
    task: Task,
    payload: TaskPayload,
    expires: Instant,
    /// Cancelled once the client has fetched the result or has cancelled the task.
    closed: CancellationToken,
}

/// The task as it is at its start.
pub(super) fn describe(follow_up: &FollowUp, limits: WaitLimits) -> Task {
    let created_at = clock::format(follow_up.created_at);
    Task::new(follow_up.id.to_string(), TaskStatus::Working, &created_at, &created_at)
        .with_ttl_ms(lifetime(limits).as_millis() as u64)
        .with_poll_interval_ms(POLL_INTERVAL_MS)
}

fn lifetime(limits: WaitLimits) -> Duration {
    limits.background + limits.background.min(GRACE)
}

impl Tasks {
    pub fn get(&self, id: &str) -> Result<GetTaskResult, ErrorData> {
        self.with_entry(id, |entry| {
            if entry.payload.status().is_terminal() {
                entry.closed.cancel();
            }
            GetTaskResult::new(DetailedTask::new(entry.task.clone(), entry.payload.clone()))
        })
    }

    /// Ends the wait. The jobs go on.
    pub fn cancel(&self, id: &str) -> Result<(), ErrorData> {
        self.with_entry(id, |entry| {
            entry.finish(TaskPayload::Cancelled);
            entry.closed.cancel();
        })
    }

    pub(super) fn open_count(&self) -> usize {
        self.0.lock().values().filter(|entry| entry.is_open()).count()
    }

    /// Returns only when the task is closed or has expired. Until then the shim keeps the follow-up
    /// call, from which a new daemon would make the task again.
    pub(super) async fn run(
        &self,
        follow_up: &FollowUp,
        tool: &Bound,
        mut call: Call,
        arguments: Arguments,
    ) {
        // A connection with bad limits was refused at its start.
        let Ok(limits) = call.wait_limits() else { return };
        let task = describe(follow_up, limits);
        let (id, closed) = (task.task_id.clone(), CancellationToken::new());
        let expires = call.end_of_wait(lifetime(limits));
        self.insert(Entry { task, payload: TaskPayload::Working, expires, closed: closed.clone() });

        call.wait_mode = WaitMode::Task;
        let wait_and_hold = async {
            let reply = json!(render(tool.spec, tool.run(&call, arguments).await.result));
            if let Some(entry) = self.0.lock().get_mut(&id) {
                let result = reply.as_object().cloned().unwrap_or_default();
                entry.finish(TaskPayload::Completed { result });
            }
            call.cancellation().cancelled().await;
        };
        if timeout_at(expires, closed.run_until_cancelled(wait_and_hold)).await.is_err() {
            self.0.lock().remove(&id);
        }
    }

    fn insert(&self, entry: Entry) {
        let mut tasks = self.0.lock();
        if tasks.len() >= CALLS_IN_FLIGHT {
            tasks.retain(|_, entry| entry.is_open());
        }
        tasks.insert(entry.task.task_id.clone(), entry);
    }

    fn with_entry<T>(&self, id: &str, act: impl FnOnce(&mut Entry) -> T) -> Result<T, ErrorData> {
        let mut tasks = self.0.lock();
        let entry = tasks.get_mut(id).filter(|entry| entry.expires > Instant::now());
        entry.map(act).ok_or_else(|| {
            let message = "This task is unknown or has expired. Its jobs are not affected: call \
                thread_wait again.";
            ErrorData::invalid_params(message, None)
        })
    }
}

impl Entry {
    fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    /// The first ending stands.
    fn finish(&mut self, ending: TaskPayload) {
        if !self.payload.status().is_terminal() {
            self.payload = ending;
            self.task.last_updated_at = clock::format(clock::now());
        }
    }
}
