//! What the daemon announces to its subscribers.
//!
//! Job, group and consent events are kept in the journal for a while. The others are not stored or
//! replayed: they only say that something is worth reading again.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::job::State;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Request(RequestEvent),
    Thread(ThreadRead),
    Task(TaskEvent),
    /// A job has changed state.
    Job(Announcement),
    /// All of a group's jobs have ended or are held up.
    Group(Announcement),
    /// A request waits for the person's consent.
    Consent(Announcement),
}

impl Event {
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub fn announcement(&self) -> Option<&Announcement> {
        match self {
            Self::Job(it) | Self::Group(it) | Self::Consent(it) => Some(it),
            Self::Request(_) | Self::Thread(_) | Self::Task(_) => None,
        }
    }

    pub fn announcement_mut(&mut self) -> Option<&mut Announcement> {
        match self {
            Self::Job(it) | Self::Group(it) | Self::Consent(it) => Some(it),
            Self::Request(_) | Self::Thread(_) | Self::Task(_) => None,
        }
    }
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

/// The fields of a job, group or consent event. The journal stores them, and hooks read them, so
/// fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    /// Stays the same when the event is delivered again.
    pub event_id: String,
    pub state: State,
    pub request_id: Option<String>,
    pub thread_id: Option<String>,
    pub task_id: Option<String>,
    pub group: Option<String>,
    /// The job's name in its group.
    pub name: Option<String>,
    /// Untrusted text.
    pub title: Option<String>,
}

impl Announcement {
    /// The id of the request, local task or group that this is about.
    pub fn subject(&self) -> &str {
        let id = self.request_id.as_ref().or(self.task_id.as_ref()).or(self.group.as_ref());
        id.map_or("", String::as_str)
    }
}
