//! A thread's events, boiled down to the few that a proof reads.

mod index;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::index::Index;
pub use self::index::Topic;
use crate::backends::cloudroom::message::{REPORT, RESUME_PROMPT, tag_of};
use crate::backends::cloudroom::model::{Event, SKIPPED_EVENT};
use crate::core::clock::Millis;
use crate::core::view::inert;
use crate::jobs::{OpenWork, State, Tokens, WorkKind};

const ERROR_CHARS: usize = 500;
const ACTIVITY_CHARS: usize = 60;
const REWINDS_KEPT: usize = 8;

/// The command with which a remote agent starts a child thread.
pub const CHILD_COMMAND: &str = "room-cli thread spawn";

/// Names a row. `seq` alone does not, because a rewind hands it to another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub seq: u32,
    pub id: Option<String>,
}

impl From<&Event> for Cursor {
    fn from(event: &Event) -> Self {
        Self { seq: event.seq, id: event.id.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LifecycleEvent {
    pub row: Cursor,
    pub at: Millis,
    pub turn: Option<String>,
    pub what: LifecycleKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LifecycleKind {
    Requested {
        creq: String,
        message: Option<String>,
        origin: Origin,
    },
    Started,
    Accepted {
        creq: String,
    },
    Answered,
    Ended {
        state: State,
        error: Option<String>,
    },
    Usage(Usage),
    Error(String),
    Provisioning {
        failed: bool,
    },
    /// The provider or model changed, so Cloudroom has forgotten the spawn's key.
    Switched,
    Rewound,
    TaskStarted {
        id: String,
        work: OpenWork,
    },
    TaskEnded {
        id: String,
        was_stopped: bool,
        duration_ms: Option<Millis>,
    },
    Goal {
        is_active: bool,
    },
    /// The agent ran [`CHILD_COMMAND`]. Cloudroom lists the child some seconds later.
    ChildRequested,
    /// An event that could not be fetched or read.
    Skipped {
        may_be_answer: bool,
    },
}

/// Who wrote a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    /// A person, an agent or a schedule. Such a message begins a job.
    Sender,
    /// Cloudroom, to report that a child thread's turn has ended. Holds the child's id.
    Report(Option<String>),
    /// Cloudroom, to go on after a provider's limit.
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Of the turn for Claude Code, and of the last request to the model for the others.
    pub last: Tokens,
    /// Since the agent started.
    pub total: Tokens,
}

/// The rows with `floor < seq <= head.seq` are known. A head of 0 means that none is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SeqRange {
    pub floor: u32,
    pub head: Cursor,
}

/// The rows after `kept`, up to `through`, were deleted, and their `seq` may be in use again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    pub kept: u32,
    pub through: u32,
}

#[derive(Default)]
pub struct History {
    pub extent: SeqRange,
    pub lifecycle: Vec<LifecycleEvent>,
    index: Index,
    pub tags: Vec<String>,
    pub rewinds: Vec<Rewind>,
    /// The newest row that pruning spares.
    pub anchor: Option<Cursor>,
    pub activity: Option<String>,
    /// The newest answer and its `seq`, so that a waiter need not wait for the cache.
    pub answer: Option<(u32, Arc<str>)>,
    /// Rows given up in order to read them again, and the head at that time.
    doubted: Option<(Vec<Cursor>, u32)>,
}

impl LifecycleEvent {
    pub fn of(event: &Event) -> Option<Self> {
        let what = match LifecycleKind::of(event) {
            Ok(what) => what?,
            Err(Malformed) => LifecycleKind::Skipped { may_be_answer: event.is("item/completed") },
        };
        let (at, turn) = (event.created_at.unwrap_or_default(), event.scope.turn_id.clone());
        Some(Self { row: event.into(), at, turn, what })
    }

    pub fn error(&self) -> Option<&str> {
        if let LifecycleKind::Error(message) = &self.what { Some(message) } else { None }
    }

    /// Whether only a rewind can delete its row.
    pub fn is_anchor(&self) -> bool {
        !self.is_prunable() && !matches!(self.what, LifecycleKind::Requested { .. })
    }

    /// Whether its row can vanish, or read differently, with no change to the conversation.
    fn is_prunable(&self) -> bool {
        matches!(
            self.what,
            LifecycleKind::Usage(_)
                | LifecycleKind::TaskStarted { .. }
                | LifecycleKind::Goal { .. }
                | LifecycleKind::Skipped { .. }
        )
    }
}

/// An event lacks a field that its type must have.
struct Malformed;

impl LifecycleKind {
    /// `None` for an event that says nothing about a job's state.
    fn of(event: &Event) -> Result<Option<Self>, Malformed> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let required = |value: &Value| text(value).ok_or(Malformed);
        let excerpt = |value: &Value, limit| {
            value.as_str().map(|text| inert::excerpt(text, limit).into_owned())
        };
        let (data, item) = (&event.data, &event.data["item"]);
        let what = match event.kind.as_deref().unwrap_or_default() {
            "client/turn/requested" => Self::Requested {
                creq: required(&data["requestId"])?,
                message: text(&data["request"]["params"]["cloudMessageId"]),
                origin: Origin::of(data),
            },
            "turn/started" => Self::Started,
            "turn/input/accepted" => Self::Accepted { creq: required(&data["clientRequestId"])? },
            "item/completed" if event.answer().is_some() => Self::Answered,
            "item/completed" if !item["type"].is_string() => return Err(Malformed),
            "item/completed" if item["type"] == "agentMessage" && !item["text"].is_string() => {
                return Err(Malformed);
            }
            "item/started" | "item/completed" if starts_child(item) => Self::ChildRequested,
            "turn/completed" => {
                let state = match data["status"].as_str() {
                    Some("completed") => State::Completed,
                    Some("failed") => State::Failed,
                    Some("interrupted") => State::Interrupted,
                    _ => State::Unknown,
                };
                Self::Ended { state, error: excerpt(&data["error"]["message"], ERROR_CHARS) }
            }
            "thread/tokenUsage/updated" => {
                let usage = &data["tokenUsage"];
                Self::Usage(Usage { last: tokens(&usage["last"]), total: tokens(&usage["total"]) })
            }
            "system/error" => Self::Error(excerpt(&data["message"], ERROR_CHARS).ok_or(Malformed)?),
            "system/thread-provisioning" => {
                Self::Provisioning { failed: data["status"] == "failed" }
            }
            "system/operation" if data["operation"] == "harness_switch" => Self::Switched,
            "system/operation" if data["operation"] == "edit_message" => Self::Rewound,
            "item/backgroundTask/progress" => {
                let kind = match item["taskType"].as_str() {
                    Some("local_bash") => WorkKind::BackgroundCommand,
                    _ => WorkKind::BackgroundAgent,
                };
                let description = excerpt(&item["description"], ACTIVITY_CHARS);
                let work = OpenWork { description, ..kind.into() };
                Self::TaskStarted { id: required(&item["id"])?, work }
            }
            "item/backgroundTask/completed" => Self::TaskEnded {
                id: required(&item["id"])?,
                was_stopped: !matches!(item["taskStatus"].as_str(), Some("completed" | "failed")),
                duration_ms: item["usage"]["durationMs"].as_i64().filter(|ms| *ms >= 0),
            },
            "thread/extensionState/updated" if data["kind"] == "provider-codex/goal" => {
                Self::Goal { is_active: data["payload"]["status"] == "active" }
            }
            SKIPPED_EVENT => Self::Skipped { may_be_answer: data["may_be_answer"] == true },
            _ => return Ok(None),
        };
        Ok(Some(what))
    }
}

impl Origin {
    fn of(request: &Value) -> Self {
        let id = request["request"]["params"]["cloudMessageId"].as_str().unwrap_or_default();
        let text = request["input"][0]["text"].as_str().unwrap_or_default();
        let is_scheduled_resume = id.starts_with("auto_") && text.starts_with(RESUME_PROMPT);
        let kind = request["systemMessageKind"].as_str().unwrap_or_default();
        if id.starts_with(REPORT) || kind.starts_with("child-") {
            Self::Report(request["systemMessageSubject"]["threadId"].as_str().map(str::to_owned))
        } else if id.starts_with("continue_") || is_scheduled_resume {
            Self::Resume
        } else {
            Self::Sender
        }
    }
}

fn starts_child(item: &Value) -> bool {
    let command = item["command"].as_str().or(item["arguments"]["command"].as_str());
    command.is_some_and(|command| command.contains(CHILD_COMMAND))
}

/// Providers differ in whether `inputTokens` includes cached input. The total always does.
fn tokens(counts: &Value) -> Tokens {
    let count = |name| counts[name].as_u64().unwrap_or_default();
    let (output, total) = (count("outputTokens"), count("totalTokens"));
    Tokens { input: count("inputTokens").max(total.saturating_sub(output)), output, total }
}

impl History {
    /// When the newest message that a caller sent left the queue.
    pub fn last_sent_at(&self) -> Option<Millis> {
        let is_sent = |event: &&LifecycleEvent| {
            matches!(event.what, LifecycleKind::Requested { origin: Origin::Sender, .. })
        };
        Some(self.lifecycle.iter().rfind(is_sent)?.at)
    }

    pub fn has_newest_turn_requested_child(&self) -> bool {
        let kinds = self.lifecycle.iter().rev().map(|event| &event.what);
        kinds
            .take_while(|what| **what != LifecycleKind::Started)
            .any(|what| *what == LifecycleKind::ChildRequested)
    }

    pub fn restore(extent: SeqRange, lifecycle: Vec<LifecycleEvent>, rewinds: Vec<Rewind>) -> Self {
        let mut history = Self { extent, rewinds, ..Self::default() };
        history.insert_marks(0, lifecycle);
        history.anchor = history.last_anchor();
        history
    }

    pub fn is_empty(&self) -> bool {
        self.extent.head.seq == 0
    }

    /// Whether it is known that no turn started before this position in `lifecycle`.
    pub fn has_no_turn_before(&self, position: usize) -> bool {
        self.extent.floor == 0
            && self.lifecycle[..position].iter().all(|event| event.what != LifecycleKind::Started)
    }

    /// Adds the rows that follow the head. True if any of them is a mark.
    pub fn append(&mut self, events: &[Event]) -> bool {
        let newest_first = || events.iter().rev();
        if let Some(newest) = events.last() {
            self.extent.head = newest.into();
        }
        let is_durable = |event: &&Event| event.is("item/completed") || event.is("item/started");
        let lifecycle: Vec<LifecycleEvent> = events.iter().filter_map(LifecycleEvent::of).collect();
        let anchors = lifecycle
            .iter()
            .filter(|lifecycle_event| lifecycle_event.is_anchor())
            .map(|lifecycle_event| lifecycle_event.row.clone());
        let anchors = anchors.chain(newest_first().find(is_durable).map(Cursor::from));
        self.anchor = anchors.max_by_key(|row| row.seq).or(self.anchor.take());

        if let Some((seq, text)) =
            newest_first().find_map(|event| Some((event.seq, event.answer()?)))
        {
            self.answer = Some((seq, text.into()));
        }
        if let Some(event) =
            newest_first().find(|event| event.is("turn/started") || event.activity().is_some())
        {
            self.activity =
                event.activity().map(|doing| inert::excerpt(doing, ACTIVITY_CHARS).into());
        }
        let has_marks = !lifecycle.is_empty();
        self.insert_marks(self.lifecycle.len(), lifecycle);
        has_marks
    }

    /// Adds the rows that come before the floor.
    pub fn prepend(&mut self, events: &[Event], floor: u32) {
        self.extent.floor = floor;
        self.insert_marks(0, events.iter().filter_map(LifecycleEvent::of).collect());
    }

    /// Gives up the rows after `head`, or all of them, so that they are read again.
    pub fn step_back(&mut self, head: Option<Cursor>) {
        let head = head.unwrap_or_default();
        let given_up = self.lifecycle.split_off(
            self.lifecycle.partition_point(|lifecycle_event| lifecycle_event.row.seq <= head.seq),
        );
        given_up.iter().for_each(|event| self.index.remove(event));
        let given_up = given_up
            .into_iter()
            .filter(|lifecycle_event| !lifecycle_event.is_prunable())
            .map(|lifecycle_event| lifecycle_event.row);
        let (rows, _) = self.doubted.get_or_insert((Vec::new(), self.extent.head.seq));
        rows.splice(0..0, given_up);

        self.answer.take_if(|(seq, _)| *seq > head.seq);
        self.anchor = self
            .anchor
            .take()
            .filter(|anchor| anchor.seq <= head.seq)
            .or_else(|| self.last_anchor());
        self.extent = SeqRange { floor: if head.seq == 0 { 0 } else { self.extent.floor }, head };
    }

    /// With the tail read again: if a row that was given up did not come back, there was a rewind.
    pub fn note_rewind(&mut self) {
        let Some((rows, through)) = self.doubted.take() else { return };
        let came_back = |row: &Cursor| {
            let place = self
                .lifecycle
                .binary_search_by_key(&row.seq, |lifecycle_event| lifecycle_event.row.seq);
            place.is_ok_and(|place| self.lifecycle[place].row == *row)
        };
        if let Some(lost) = rows.iter().find(|row| !came_back(row)) {
            let kept = lost.seq.saturating_sub(1);
            self.rewinds.push(Rewind { kept, through });
            self.rewinds.drain(..self.rewinds.len().saturating_sub(REWINDS_KEPT));
        }
    }

    pub fn skipped_events(&self) -> usize {
        self.lifecycle
            .iter()
            .filter(|lifecycle_event| matches!(lifecycle_event.what, LifecycleKind::Skipped { .. }))
            .count()
    }

    /// Whether the event that recorded this message being sent may be one that was skipped.
    pub fn may_have_skipped_request(&self, wanted: &str) -> bool {
        let is_it = |lifecycle_event: &LifecycleEvent| matches!(&lifecycle_event.what, LifecycleKind::Requested { creq, .. } if creq == wanted);
        !self.lifecycle.iter().rev().any(is_it) && self.skipped_events() > 0
    }

    pub fn learn_tag(&mut self, id: &str) {
        if let Some(tag) = tag_of(id).filter(|tag| self.tags.iter().all(|known| known != tag)) {
            self.tags.push(tag.to_owned());
        }
    }

    fn last_anchor(&self) -> Option<Cursor> {
        self.lifecycle
            .iter()
            .rev()
            .find(|lifecycle_event| lifecycle_event.is_anchor())
            .map(|lifecycle_event| lifecycle_event.row.clone())
    }

    fn insert_marks(&mut self, place: usize, lifecycle: Vec<LifecycleEvent>) {
        for lifecycle_event in &lifecycle {
            self.index.add(lifecycle_event);
            match (&lifecycle_event.what, &lifecycle_event.turn) {
                (LifecycleKind::Requested { message: Some(id), .. }, _)
                | (LifecycleKind::Started, Some(id)) => self.learn_tag(id),
                _ => {}
            }
        }
        self.lifecycle.splice(place..place, lifecycle);
    }
}
