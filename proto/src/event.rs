//! What the daemon announces to its subscribers. Events are not stored or replayed: the journal
//! is the record, and an event only says that it is worth reading again.

use serde::{Deserialize, Serialize};

use crate::job::State;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Request(RequestEvent),
    Thread(ThreadRead),
    Task(TaskEvent),
    Job(JobEvent),
}

/// A write has reached a new stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestEvent {
    pub request_id: String,
    pub tool: String,
    /// The id of what the write acts on, such as a thread.
    pub target: Option<String>,
    pub stage: RequestStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestStage {
    Waiting,
    Preparing,
    Sending,
    Unknown,
    Failed,
    Done,
}

/// The daemon has read a thread that it follows. The thread may not have changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadRead {
    pub thread_id: String,
    pub state: State,
    pub last_seq: u32,
}

/// A local task has changed state. The names are those that the task tools use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskEvent {
    #[serde(rename = "taskId")]
    pub task_id: String,
    pub state: TaskState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Starting,
    Running,
    Done,
    Aborted,
    Error,
}

/// A job has changed state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobEvent {
    pub state: State,
    pub request_id: Option<String>,
    pub thread_id: Option<String>,
    pub task_id: Option<String>,
    /// Untrusted text.
    pub title: Option<String>,
}
