//! Tasks, which are how Cloudron does anything slow: starting one, and following it.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::format::TextView;
use super::write::On;
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::text::Text;

use crate::core::tool::Session;
use crate::core::view::{self, Render, Tone, View};
use crate::core::write::{Attempt, WriteResult};
use crate::core::{Call, Result, Write};
use crate::words;

/// How long one last poll of a task may take once the caller's wait is over.
const LAST_LOOK: Duration = Duration::from_secs(5);

const HOW_TO_FOLLOW: &str = "cloudron_backup_status with task_id and wait_ms";

/// Wait this long for the task to end
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct WaitMs(#[schemars(range(max = 600_000))] u32);

impl WaitMs {
    pub fn is_any(self) -> bool {
        self.0 > 0
    }
}

/// A call, and how long it is willing to wait for a task, counted from its start.
pub struct TaskWait {
    pub call: Call,
    until: Instant,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Cloudron took the request, and has not said more.
    #[default]
    Accepted,
    Queued,
    Running,
    Done,
    Failed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Task {
    pub task_id: Option<Text>,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    percent: Option<u8>,
    /// Its progress, or why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The message as Cloudron sent it, which may quote a secret. See [`Task::reveal_message`].
    #[serde(skip)]
    unscreened: Text,
    /// How to go on, while it has not ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

/// The result of a write that starts a task, with what the task is about.
#[derive(Default, Serialize, Deserialize)]
pub struct Started {
    #[serde(flatten)]
    pub task: Task,
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub app_id: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub host: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub backup_id: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub site: Text,
}

/// The reply to a write that starts a task.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    task_id: Text,
}

#[derive(Deserialize)]
struct Report {
    active: Option<bool>,
    pending: Option<bool>,
    running: Option<bool>,
    success: Option<bool>,
    error: Option<Value>,
    percent: Option<f64>,
    message: Text,
}

/// Makes a write that starts a task, then follows the task for as long as the caller asked.
pub async fn start<I>(call: Call, wait: Option<WaitMs>, write: On<I>) -> WriteResult<Started>
where
    On<I>: Write<Output = Started>,
{
    let client = write.client.clone();
    let task_wait = TaskWait::new(&client, &call, wait);
    let mut started = task_wait.call.write(write).await?;
    task_wait.refresh(&client, &mut started.output.task).await;
    Ok(started)
}

impl TaskWait {
    /// A wait that is longer than the call's deadline moves the deadline.
    pub fn new(client: &Client, call: &Call, wait: Option<WaitMs>) -> Self {
        let wait = Duration::from_millis(wait.map_or(0, |wait| wait.0).into());
        Self { call: call.with_timeout(client.timeout().max(wait)), until: call.end_of_wait(wait) }
    }

    /// Polls a task until it ends or the wait is over. The write that started it has succeeded, so a
    /// failure here is not returned: the task keeps the last state that was seen.
    pub async fn refresh(&self, client: &Client, task: &mut Task) {
        let Some(id) = task.task_id.clone() else { return };
        let polling = Polling::until(self.until);
        let follow = async {
            while !task.has_ended() {
                // A task can take the server down for a while, so an outage does not end the wait.
                match client.task_state(&id).await {
                    Ok(fresh) => *task = fresh,
                    Err(error) if Failure::is_transient(&error) => {}
                    Err(error) => return Err(error),
                }
                if task.has_ended() || !polling.pause().await {
                    break;
                }
                let summary = format!("The task is at {}%", task.percent.unwrap_or(0));
                self.call.report(summary, task.view());
            }
            Ok(())
        };
        let limit = self.until.max(Instant::now()) + LAST_LOOK;
        if let Ok(Err(error)) = timeout_at(limit, self.call.cancellable(follow)).await {
            tracing::debug!(code = error.code(), "stopped following a Cloudron task");
        }
        task.reveal_message(client).await;
    }
}

/// Polls often at first, and every two seconds at the slowest.
pub struct Polling {
    began: Instant,
    until: Instant,
}

impl Polling {
    pub fn until(until: Instant) -> Self {
        Self { began: Instant::now(), until }
    }

    /// False once the time is up.
    pub async fn pause(&self) -> bool {
        let now = Instant::now();
        if now >= self.until {
            return false;
        }
        let pause =
            ((now - self.began) / 4).clamp(Duration::from_millis(50), Duration::from_secs(2));
        sleep_until(self.until.min(now + pause)).await;
        true
    }
}

impl Client {
    pub async fn start_task(&self, attempt: &Attempt, route: Route) -> Result<Task> {
        Ok(self.send::<Receipt>(attempt, (), route).await?.into())
    }

    pub async fn task(&self, id: &str) -> Result<Task> {
        let mut task = self.task_state(id).await?;
        task.reveal_message(self).await;
        Ok(task)
    }

    /// Without its message, which takes a request for every app and so is too costly for a poll.
    pub async fn task_state(&self, id: &str) -> Result<Task> {
        let report: Report = self.get(&["tasks", id]).await?;
        let state = report.state();
        let message = report.error.as_ref().and_then(message_of).unwrap_or(&report.message);
        Ok(Task {
            percent: report.percent.map(|percent| percent as u8),
            unscreened: message.into(),
            ..Task::new(id.into(), state)
        })
    }
}

/// The text of an app's or a task's `error`.
pub fn message_of(error: &Value) -> Option<&str> {
    error["message"].as_str().or(error.as_str())
}

impl Report {
    fn state(&self) -> State {
        match self {
            Self { success: Some(true), .. } => State::Done,
            Self { error: Some(_), .. } => State::Failed,
            Self { running: Some(true), .. } => State::Running,
            Self { pending: Some(true), .. } => State::Queued,
            Self { active: Some(true), running: None, .. } => State::Running,
            Self { active: Some(true), .. } => State::Queued,
            Self { active: Some(false), .. } => State::Failed,
            _ => State::Accepted,
        }
    }
}

impl From<Receipt> for Task {
    fn from(receipt: Receipt) -> Self {
        Self::accepted(receipt.task_id)
    }
}

impl Task {
    pub fn new(id: Text, state: State) -> Self {
        let task_id = Some(id).filter(|id| !id.is_empty());
        let task = Self { task_id, state, ..Self::default() };
        let can_be_followed = task.task_id.is_some() && !task.has_ended();
        Self { next: if can_be_followed { Some(HOW_TO_FOLLOW.to_owned()) } else { None }, ..task }
    }

    pub fn accepted(id: Text) -> Self {
        Self::new(id, State::Accepted)
    }

    /// For work whose task is no longer known.
    pub fn ended(state: State) -> Self {
        Self { state, ..Self::default() }
    }

    /// Sets `message` to what Cloudron last said, less any secret.
    async fn reveal_message(&mut self, client: &Client) {
        let mut message = std::mem::take(&mut self.unscreened);
        if !message.is_empty() {
            client.redact([&mut message]).await;
            self.message = Some(message.to_string());
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Done | State::Failed)
    }
}

impl Render for Task {
    fn view(&self) -> View {
        let state = match self.state {
            State::Accepted => view::toned(Tone::Busy, "accepted"),
            State::Queued => view::toned(Tone::Busy, "queued"),
            State::Running => view::toned(Tone::Busy, "running"),
            State::Done => view::toned(Tone::Good, "done"),
            State::Failed => view::toned(Tone::Bad, "failed"),
        };
        let percent = if self.has_ended() { None } else { self.percent };

        View::new()
            .field_if("Task", self.task_id.as_ref().map(Text::span))
            .field("State", state)
            .field_if("Progress", percent.map(|percent| words![view::number(percent), "%"]))
            .field_if("Message", self.message.as_deref().map(view::prose))
            .field_if("Next", self.next.as_ref().map(|_| HOW_TO_FOLLOW))
    }
}

impl Render for Started {
    fn view(&self) -> View {
        self.task
            .view()
            .field_if("Host", self.host.if_any())
            .field_if("App", self.app_id.if_any())
            .field_if("Backup", self.backup_id.if_any())
            .field_if("Site", self.site.if_any())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Report, State};

    #[test]
    fn a_state_is_read_from_the_flags_that_are_there() {
        for (report, state) in [
            (json!({"active": false, "success": true, "error": null}), State::Done),
            (json!({"active": false, "success": false, "error": {"code": 2}}), State::Failed),
            (json!({"active": false, "success": false}), State::Failed),
            (json!({"active": true, "running": true, "percent": 100}), State::Running),
            (json!({"active": true}), State::Running),
            (json!({"active": true, "running": false}), State::Queued),
            (json!({"active": false, "pending": true}), State::Queued),
            (json!({}), State::Accepted),
        ] {
            let read: Report = serde_json::from_value(report.clone()).expect("a report");
            assert_eq!(read.state(), state, "{report}");
        }
    }
}
