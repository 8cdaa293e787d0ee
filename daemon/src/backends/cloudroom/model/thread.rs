//! A thread, as Cloudroom lists it and shows it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::backends::cloudroom::names::{ProjectId, ThreadId};
use crate::core::clock::Millis;
use crate::core::view::inert;
use crate::jobs::{OpenWork, WorkKind};

/// Room for the 200 characters that roomd itself allows in a title.
const TITLE_BYTES: usize = 800;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub id: ThreadId,
    pub project_id: ProjectId,
    pub provider_id: Option<String>,
    execution_target: Option<String>,
    #[serde(default)]
    pub status: Status,
    title: Option<String>,
    title_fallback: Option<String>,
    pub created_at: Option<Millis>,
    pub updated_at: Option<Millis>,
    archived_at: Option<Value>,
    deleted_at: Option<Value>,
    active_background_command_count: Option<usize>,
    active_background_agent_count: Option<usize>,
    active_workflow_count: Option<usize>,
    pub queued_message_count: Option<usize>,
    pub has_pending_interaction: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pending,
    Starting,
    Active,
    Stopping,
    Idle,
    Error,
    #[default]
    #[serde(other)]
    Unrecognised,
}

impl Thread {
    pub fn is_cloud(&self) -> bool {
        self.execution_target.as_deref() == Some("cloud")
    }

    pub fn is_archived(&self) -> bool {
        self.archived_at.is_some() || self.deleted_at.is_some()
    }

    pub fn is_at_rest(&self) -> bool {
        matches!(self.status, Status::Idle | Status::Error)
    }

    pub fn title(&self) -> Option<&str> {
        self.title.as_deref().or(self.title_fallback.as_deref()).map(bounded_title)
    }

    pub fn is_claude(&self) -> bool {
        self.provider_id.as_deref() == Some("claude-code")
    }

    /// Its open background tasks, of all jobs. `None` if Cloudroom does not say.
    pub fn background_count(&self) -> Option<usize> {
        let others = [self.active_background_agent_count, self.active_workflow_count];
        let commands = self.active_background_command_count?;
        Some(others.into_iter().flatten().fold(commands, usize::saturating_add))
    }
}

/// Cloudroom sets no limit on a title, and a result has to stay small.
fn bounded_title(title: &str) -> &str {
    &title[..title.floor_char_boundary(TITLE_BYTES)]
}

/// A thread that another thread's agent started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Child {
    pub id: ThreadId,
    pub parent_thread_id: Option<String>,
    #[serde(default)]
    status: Status,
    pub created_at: Option<Millis>,
    pub updated_at: Option<Millis>,
    archived_at: Option<Value>,
    deleted_at: Option<Value>,
    has_pending_interaction: Option<bool>,
    /// Counts of its open background work.
    #[serde(default)]
    activity: Value,
    /// When roomd saw that it had been set running again. Cloudroom does not send this.
    #[serde(default)]
    pub resumed_at: Vec<Millis>,
}

impl Child {
    /// One of which only the id is known. It counts as running.
    pub fn unreadable(id: ThreadId) -> Self {
        Self {
            id,
            parent_thread_id: None,
            status: Status::Unrecognised,
            created_at: None,
            updated_at: None,
            archived_at: None,
            deleted_at: None,
            has_pending_interaction: None,
            activity: Value::Null,
            resumed_at: Vec::new(),
        }
    }

    pub fn is_archived(&self) -> bool {
        self.archived_at.is_some() || self.deleted_at.is_some()
    }

    pub fn is_at_rest(&self) -> bool {
        matches!(self.status, Status::Idle | Status::Error)
    }

    /// An idle child with background work reports again when that ends.
    pub fn is_running(&self) -> bool {
        const COUNTS: [&str; 4] = [
            "activeBackgroundCommandCount",
            "activeBackgroundAgentCount",
            "activeWorkflowCount",
            "activeGoalCount",
        ];
        let has_background_work =
            COUNTS.iter().any(|name| self.activity[name].as_u64().is_some_and(|count| count > 0));
        !self.is_archived() && (!self.is_at_rest() || has_background_work)
    }

    pub fn needs_input(&self) -> bool {
        self.has_pending_interaction == Some(true)
    }

    pub fn as_work(&self) -> OpenWork {
        OpenWork { thread_id: Some(self.id.to_string()), ..WorkKind::ChildThread.into() }
    }
}

/// A thread, together with the object that it was read from, which tools pass on as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Arc<RawValue>")]
pub struct WholeThread {
    pub thread: Thread,
    /// As text, which takes far less memory than a `Value`.
    pub object: Arc<RawValue>,
}

impl TryFrom<Value> for WholeThread {
    type Error = serde_json::Error;

    fn try_from(mut object: Value) -> Result<Self, Self::Error> {
        for field in ["title", "titleFallback"] {
            if let Some(Value::String(title)) = object.get_mut(field) {
                title.truncate(bounded_title(title).len());
            }
        }
        Ok(Self { thread: Thread::deserialize(&object)?, object: to_raw_value(&object)?.into() })
    }
}

impl PartialEq for WholeThread {
    fn eq(&self, other: &Self) -> bool {
        self.object.get() == other.object.get()
    }
}

impl From<WholeThread> for Arc<RawValue> {
    fn from(whole: WholeThread) -> Self {
        whole.object
    }
}

impl std::ops::Deref for WholeThread {
    type Target = Thread;

    fn deref(&self) -> &Thread {
        &self.thread
    }
}

/// A thread with its Cloud side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadDetails {
    pub thread: WholeThread,
    pub cloud: Cloud,
}

/// `room-cli` tells only the settings, the error and `reconnecting`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cloud {
    pub model: Option<String>,
    pub reasoning: Option<String>,
    pub error: Option<String>,
    pub paused: Option<bool>,
    pub failed_start: Option<bool>,
    pub reconnecting: Option<bool>,
    pub auth_required: Option<bool>,
    pub usage_limit: Option<bool>,
    /// Saved commands that the sandbox has not taken yet.
    pub pending_delivery: Option<u64>,
    /// The account may not start another agent yet.
    pub launch_cap: Option<bool>,
    /// Why its sandbox has not started yet.
    pub waiting: Option<Value>,
    pub awake: Option<bool>,
    /// It came from `room-cli`, so a missing flag means nothing.
    #[serde(default)]
    pub is_partial: bool,
}

impl Cloud {
    pub fn wait_notice(&self) -> Option<&str> {
        let notice = self.waiting.as_ref()?;
        notice.as_str().or(notice["message"].as_str())
    }
}

impl ThreadDetails {
    /// Whether a stop holds the queue. Without the flag, a queue that stands still is taken for it.
    pub fn is_paused(&self) -> bool {
        self.cloud.paused.unwrap_or(self.thread.is_at_rest())
    }

    /// Whether a read of its sandbox reaches the sandbox, and not just Cloudroom's memory of it.
    pub fn is_awake(&self) -> bool {
        self.cloud.awake != Some(false) && self.cloud.reconnecting != Some(true)
    }

    pub fn may_be_asleep(&self) -> bool {
        self.cloud.awake.map_or(self.cloud.is_partial, |is_awake| !is_awake)
    }

    /// Whether Cloudroom has trouble with the sandbox, of a kind that it retries by itself.
    pub fn is_in_trouble(&self) -> bool {
        self.cloud.reconnecting == Some(true) || self.cloud.error.is_some()
    }

    /// Worded to follow "It asks for".
    pub fn missing_sign_in(&self) -> Option<String> {
        let provider =
            inert::excerpt(self.thread.provider_id.as_deref().unwrap_or("its provider"), 40);
        (self.cloud.auth_required == Some(true)).then(|| format!("a sign-in to {provider}"))
    }

    pub fn has_undelivered(&self) -> bool {
        self.cloud.pending_delivery.is_some_and(|count| count > 0)
    }
}
