//! A thread's events, boiled down to the few that a proof reads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::clock::Millis;
use crate::core::jobs::{State, Tokens};
use crate::core::view::inert;
use crate::toolsets::cloudroom::message::tag_of;
use crate::toolsets::cloudroom::model::Event;

const ERROR_CHARS: usize = 500;
const ACTIVITY_CHARS: usize = 60;
const REWINDS_KEPT: usize = 8;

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
pub struct Mark {
    pub row: Cursor,
    pub at: Millis,
    pub turn: Option<String>,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum What {
    Requested {
        creq: String,
        message: Option<String>,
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
    Usage(Tokens),
    Error(String),
    Provisioning {
        failed: bool,
    },
    /// The provider or model changed, so Cloudroom has forgotten the spawn's key.
    Switched,
    Rewound,
}

/// The rows with `floor < seq <= head.seq` are known. A head of 0 means that none is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extent {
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
    pub extent: Extent,
    pub marks: Vec<Mark>,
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

impl Mark {
    pub fn of(event: &Event) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let error = |value: &Value| {
            value.as_str().map(|message| inert::excerpt(message, ERROR_CHARS).into_owned())
        };
        let data = &event.data;
        let what = match event.kind.as_deref()? {
            "client/turn/requested" => What::Requested {
                creq: text(&data["requestId"])?,
                message: text(&data["request"]["params"]["cloudMessageId"]),
            },
            "turn/started" => What::Started,
            "turn/input/accepted" => What::Accepted { creq: text(&data["clientRequestId"])? },
            "item/completed" => event.answer().map(|_| What::Answered)?,
            "turn/completed" => {
                let state = match data["status"].as_str() {
                    Some("completed") => State::Completed,
                    Some("failed") => State::Failed,
                    Some("interrupted") => State::Interrupted,
                    _ => State::Unknown,
                };
                What::Ended { state, error: error(&data["error"]["message"]) }
            }
            "thread/tokenUsage/updated" => {
                let count = |name| data["tokenUsage"]["last"][name].as_u64().unwrap_or_default();
                What::Usage(Tokens {
                    input: count("inputTokens"),
                    output: count("outputTokens"),
                    total: count("totalTokens"),
                })
            }
            "system/error" => What::Error(error(&data["message"])?),
            "system/thread-provisioning" => {
                What::Provisioning { failed: data["status"] == "failed" }
            }
            "system/operation" if data["operation"] == "harness_switch" => What::Switched,
            "system/operation" if data["operation"] == "edit_message" => What::Rewound,
            _ => return None,
        };
        let (at, turn) = (event.created_at.unwrap_or_default(), event.scope.turn_id.clone());
        Some(Self { row: event.into(), at, turn, what })
    }

    /// Whether only a rewind can delete its row.
    pub fn is_anchor(&self) -> bool {
        !matches!(self.what, What::Usage(_) | What::Requested { .. })
    }
}

impl History {
    pub fn restore(extent: Extent, marks: Vec<Mark>, rewinds: Vec<Rewind>) -> Self {
        let mut history = Self { extent, rewinds, ..Self::default() };
        history.insert_marks(0, marks);
        history.anchor = history.last_anchor();
        history
    }

    pub fn is_empty(&self) -> bool {
        self.extent.head.seq == 0
    }

    /// Adds the rows that follow the head. True if any of them is a mark.
    pub fn append(&mut self, events: &[Event]) -> bool {
        let newest_first = || events.iter().rev();
        if let Some(newest) = events.last() {
            self.extent.head = newest.into();
        }
        let is_durable = |event: &&Event| event.is("item/completed") || event.is("item/started");
        let marks: Vec<Mark> = events.iter().filter_map(Mark::of).collect();
        let anchors = marks.iter().filter(|mark| mark.is_anchor()).map(|mark| mark.row.clone());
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
        let has_marks = !marks.is_empty();
        self.insert_marks(self.marks.len(), marks);
        has_marks
    }

    /// Adds the rows that come before the floor.
    pub fn prepend(&mut self, events: &[Event], floor: u32) {
        self.extent.floor = floor;
        self.insert_marks(0, events.iter().filter_map(Mark::of).collect());
    }

    /// Gives up the rows after `head`, or all of them, so that they are read again.
    pub fn step_back(&mut self, head: Option<Cursor>) {
        let head = head.unwrap_or_default();
        let given_up =
            self.marks.split_off(self.marks.partition_point(|mark| mark.row.seq <= head.seq));
        let given_up = given_up
            .into_iter()
            .filter(|mark| !matches!(mark.what, What::Usage(_)))
            .map(|mark| mark.row);
        let (rows, _) = self.doubted.get_or_insert((Vec::new(), self.extent.head.seq));
        rows.splice(0..0, given_up);

        self.answer.take_if(|(seq, _)| *seq > head.seq);
        self.anchor = self
            .anchor
            .take()
            .filter(|anchor| anchor.seq <= head.seq)
            .or_else(|| self.last_anchor());
        self.extent = Extent { floor: if head.seq == 0 { 0 } else { self.extent.floor }, head };
    }

    /// With the tail read again: if a row that was given up did not come back, there was a rewind.
    pub fn note_rewind(&mut self) {
        let Some((rows, through)) = self.doubted.take() else { return };
        let came_back = |row: &Cursor| {
            let place = self.marks.binary_search_by_key(&row.seq, |mark| mark.row.seq);
            place.is_ok_and(|place| self.marks[place].row == *row)
        };
        if let Some(lost) = rows.iter().find(|row| !came_back(row)) {
            let kept = lost.seq.saturating_sub(1);
            self.rewinds.push(Rewind { kept, through });
            self.rewinds.drain(..self.rewinds.len().saturating_sub(REWINDS_KEPT));
        }
    }

    pub fn learn_tag(&mut self, id: &str) {
        if let Some(tag) = tag_of(id).filter(|tag| self.tags.iter().all(|known| known != tag)) {
            self.tags.push(tag.to_owned());
        }
    }

    fn last_anchor(&self) -> Option<Cursor> {
        self.marks.iter().rev().find(|mark| mark.is_anchor()).map(|mark| mark.row.clone())
    }

    fn insert_marks(&mut self, place: usize, marks: Vec<Mark>) {
        for mark in &marks {
            match (&mark.what, &mark.turn) {
                (What::Requested { message: Some(id), .. }, _) | (What::Started, Some(id)) => {
                    self.learn_tag(id)
                }
                _ => {}
            }
        }
        self.marks.splice(place..place, marks);
    }
}
