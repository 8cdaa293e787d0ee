//! A thread's stored state, and the shapes in which the API shows it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checkout::Checkout;
use super::family::Family;
use super::log::Log;
use super::now;
use super::record::{Fate, Instruction};
use super::script::{Sandbox, Turns};
use super::trace::Traced;
use super::turn::{Turn, text_input};
use super::work::{Background, OpenWork};
use super::workspace::{GitReads, Workspace};

/// The agent that a thread runs. The default is the one that roomd's own defaults name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Execution {
    pub provider: String,
    pub model: String,
    pub reasoning: String,
}

impl Execution {
    pub fn new(provider: &str, model: &str, reasoning: &str) -> Self {
        Execution { provider: provider.into(), model: model.into(), reasoning: reasoning.into() }
    }

    pub(in crate::cloudroom) fn is_acp(&self) -> bool {
        Family::of(&self.provider) == Family::Acp
    }
}

impl Default for Execution {
    fn default() -> Self {
        Execution::new("acp-devin", "gpt-6-1-sol-high", "high")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Pending,
    Starting,
    Active,
    Stopping,
    Idle,
    Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Pending,
    Failed,
    Done,
}

/// Why the queue is or is not moving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Open,
    Paused,
    /// Paused, with a send on its way to the sandbox that will end that.
    Resuming,
    /// The agent's process is gone until a send restarts it.
    Crashed,
}

pub struct Message {
    pub truth: Instruction,
    /// What a replay under the same key has to repeat.
    pub content: Value,
    /// An object whose fields replace the usual ones in its `client/turn/requested`.
    pub request_fields: Value,
    /// How the last turn of its job ended.
    pub last_turn: Fate,
    pub created_at: u64,
    /// Whether the sandbox has it. Until then only the local server does.
    pub taken: bool,
    /// The turn that a steer is meant for.
    pub steers: Option<String>,
    /// The `seq` of its `client/turn/requested`, once written.
    pub requested_seq: Option<u64>,
    /// The `seq` of the last row about it.
    pub last_seq: u64,
}

/// What subscribers have not been told yet.
#[derive(Default)]
pub struct Unpublished {
    pub changes: BTreeSet<&'static str>,
    pub event_types: BTreeSet<String>,
}

#[derive(Default)]
pub struct Thread {
    pub id: String,
    pub project_id: String,
    pub execution: Execution,
    pub title: Option<String>,
    pub parent_id: Option<String>,
    /// The thread that it is a fork of.
    pub source_id: Option<String>,
    /// The last row of the source that was copied.
    pub source_end_seq: Option<u64>,
    pub base_branch: Option<String>,
    pub spawn_key: Option<String>,
    pub local: bool,
    pub hidden: bool,
    pub deleted: bool,
    pub created_at: u64,
    pub updated_at: u64,
    pub archived_at: Option<u64>,

    pub status: Status,
    pub start: Start,
    pub flow: Flow,
    pub sandbox: Sandbox,
    pub switching: bool,
    /// Whether the next message has to bring a new agent up to date.
    pub owes_handover: bool,
    pub error: Option<String>,
    pub needs_sign_in: bool,
    /// Overrides the server's script.
    pub turns: Option<Turns>,

    pub messages: Vec<Message>,
    /// Positions in `messages` of those that wait for a turn, next first.
    pub queue: VecDeque<usize>,
    /// Positions of the steers that the sandbox has not yet seen.
    pub steers: Vec<usize>,
    /// Position of the message whose turn was requested last.
    pub latest: Option<usize>,
    pub running: Option<Turn>,
    pub turns_begun: u64,
    pub open_work: Vec<OpenWork>,
    pub log: Log,
    /// While the app is cut off from the sandbox, the type, turn and data of each row it misses.
    pub missed_rows: Option<Vec<(String, Option<String>, Value)>>,
    pub traced: Option<Traced>,
    pub interactions: Vec<Value>,

    /// What its sandbox will clone, unless it is a fork or a child and copies `source_checkout`.
    pub origin: Option<PathBuf>,
    pub source_checkout: Option<Checkout>,
    /// A started thread has either a real checkout or a reported one.
    pub checkout: Option<Checkout>,
    pub workspace: Option<Workspace>,
    pub git_reads: GitReads,
    pub is_checkpoint_late: bool,
    /// The last answer to each git read, which is all there is while the sandbox sleeps.
    pub git_answers: HashMap<String, Value>,

    pub unpublished: Unpublished,
    /// When `thread-list` subscribers are next told of plain new events.
    pub list_notice_at: Option<Instant>,
}

impl Thread {
    pub fn new(id: String, project_id: &str, execution: Execution) -> Self {
        let (project_id, created_at) = (project_id.to_owned(), now());
        Thread { id, project_id, execution, created_at, updated_at: created_at, ..Self::default() }
    }

    pub fn changed(&mut self, change: &'static str) {
        self.unpublished.changes.insert(change);
        self.updated_at = now().max(self.updated_at + 1);
    }

    pub fn set_status(&mut self, status: Status) {
        self.status = status;
        self.changed("status-changed");
    }

    pub fn append(&mut self, kind: &str, turn_id: Option<&str>, data: &Value) -> u64 {
        if let Some(missed) = &mut self.missed_rows {
            missed.push((kind.to_owned(), turn_id.map(str::to_owned), data.clone()));
            return self.log.last_seq() + missed.len() as u64;
        }
        self.unpublished.changes.insert("events-appended");
        self.unpublished.event_types.insert(kind.to_owned());
        self.log.append(kind, turn_id, data)
    }

    pub fn session_id(&self) -> String {
        self.id.replace("thr_", "cr_")
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.flow, Flow::Paused | Flow::Resuming)
    }

    pub fn open_interactions(&self) -> impl Iterator<Item = &Value> {
        let is_open = |status: &Value| status != "resolved" && status != "interrupted";
        self.interactions.iter().filter(move |interaction| is_open(&interaction["status"]))
    }

    pub fn has_pending_interaction(&self) -> bool {
        self.open_interactions().next().is_some()
    }

    /// The queue as the API shows it, which is not all that waits.
    pub fn listed_queue(&self) -> impl Iterator<Item = &Message> {
        let busy = matches!(self.status, Status::Pending | Status::Starting | Status::Active);
        let waiting = self.queue.iter().map(|&position| &self.messages[position]);
        waiting.filter(move |message| message.requested_seq.is_none() && (message.taken || busy))
    }

    pub fn to_json(&self) -> Value {
        if let Some(thread) = self.traced_json() {
            return thread;
        }
        let mut thread = self.common_json();
        thread["activeBackgroundCommandCount"] = self.background_count(Background::Command).into();
        thread["activeBackgroundAgentCount"] = self.background_count(Background::Agent).into();
        thread["activeWorkflowCount"] = 0.into();
        thread["canSpawnChild"] = self.local.into();
        thread["queuedMessageCount"] = self.listed_queue().count().into();
        thread
    }

    pub fn to_list_entry(&self) -> Value {
        let mut entry = self.to_json();
        let fields = entry.as_object_mut().expect("a thread is an object");
        let mut activity =
            json!({"activeGoalCount": u8::from(self.has_active_goal()), "activePlanModeCount": 0});
        for count in
            ["activeBackgroundCommandCount", "activeBackgroundAgentCount", "activeWorkflowCount"]
        {
            activity[count] = fields.remove(count).unwrap_or(0.into());
        }
        fields.remove("canSpawnChild");
        let waiting = fields.remove("queuedMessageCount").is_some_and(|count| count != 0);
        entry["activity"] = activity;
        entry["queuedWork"] = if waiting { "waiting" } else { "none" }.into();
        entry["hasPendingInteraction"] = self.has_pending_interaction().into();
        entry
    }

    fn common_json(&self) -> Value {
        let first_words =
            |message: &Message| message.truth.text.chars().take(80).collect::<String>();
        let mut thread = json!({
            "id": self.id,
            "projectId": self.project_id,
            "providerId": self.execution.provider,
            "environmentId": self.local.then_some("env_local"),
            "visibility": if self.hidden { "hidden" } else { "visible" },
            "title": self.title,
            "titleFallback": self.messages.first().map(first_words),
            "sectionId": null,
            "parentThreadId": self.parent_id,
            "sourceThreadId": self.source_id,
            "originKind": self.source_id.is_some().then_some("fork"),
            "originPluginId": null,
            "createdAt": self.created_at,
            "updatedAt": self.updated_at,
            "latestAttentionAt": self.updated_at,
            "archivedAt": self.archived_at,
            "pinnedAt": null,
            "deletedAt": null,
            "lastReadAt": null,
            "status": self.status,
            "runtime": {"displayStatus": self.status, "hostReconnectGraceExpiresAt": null},
        });
        if !self.local {
            thread["executionTarget"] = "cloud".into();
        }
        thread
    }

    /// The answer of `GET /cloudroom/threads/:id`.
    pub fn to_cloud_json(&self) -> Value {
        if let Some(traced) = &self.traced {
            return traced.cloud.clone();
        }
        let untaken = self.queue.iter().filter(|&&position| !self.messages[position].taken);
        let first_waits = self.messages.first().is_some_and(|first| {
            first.truth.message_id.starts_with("first_") && first.truth.fate == Fate::Waiting
        });
        json!({
            "model": self.execution.model,
            "reasoning": self.execution.reasoning,
            "serviceTier": "default",
            "error": self.error,
            "sessionId": (self.start == Start::Done).then(|| self.session_id()),
            "paused": self.is_paused(),
            "starting": first_waits && self.start != Start::Failed && !self.is_paused(),
            "failedStart": self.start == Start::Failed,
            "authRequired": self.needs_sign_in,
            "reconnecting": self.sandbox == Sandbox::Unreachable,
            "usageLimit": false,
            "launchCap": false,
            "awake": self.sandbox != Sandbox::Asleep,
            "outOfMemory": false,
            "pendingDelivery": untaken.count() + self.steers.len(),
            "waiting": null,
            "disk": null,
        })
    }
}

impl Message {
    pub fn to_queue_entry(&self, paused_by_stop: bool) -> Value {
        let mut entry = json!({
            "id": self.truth.message_id,
            "threadId": self.truth.thread_id,
            "initiator": "user",
            "senderThreadId": null,
            "content": text_input(&self.truth.text),
            "model": self.truth.execution.model,
            "reasoningLevel": self.truth.execution.reasoning,
            "permissionMode": "full",
            "serviceTier": "default",
            "sendAt": null,
            "waitingOn": null,
            "failureReason": null,
            "payload": {"kind": "inline"},
            "editable": true,
            "createdAt": self.created_at,
            "updatedAt": self.created_at,
        });
        if paused_by_stop {
            entry["pausedByStop"] = true.into();
        }
        entry
    }
}
