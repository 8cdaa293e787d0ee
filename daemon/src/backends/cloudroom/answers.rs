//! Cloudroom's answers to writes, and which of their fields the journal may keep for good.
//!
//! A caller gets every field, known or not. The permanent record gets only those listed here, since
//! any other might quote the prompt, which is erased after 30 days.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::names::{Mode, ThreadId};

/// Neither title is listed: Cloudroom makes them from the prompt.
const THREAD_FIELDS: &[&str] =
    &["id", "projectId", "providerId", "executionTarget", "status", "createdAt", "updatedAt"];
const TELL_FIELDS: &[&str] = &["threadId", "ok", "delivery", "mode"];
const QUEUED_MESSAGE_FIELDS: &[&str] = &["id", "threadId", "createdAt", "updatedAt"];

const QUEUED_MESSAGE: &str = "queuedMessage";

/// Where Cloudroom put a message.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    Sent,
    Queued,
    #[serde(untagged)]
    Unrecognised(Value),
}

impl Placement {
    /// Reads the answer to a delivery lookup.
    pub fn in_lookup(answer: &Value) -> Self {
        let delivery = &answer["delivery"];
        Self::deserialize(delivery).unwrap_or_else(|_| Self::Unrecognised(delivery.clone()))
    }
}

/// Says that a message was accepted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TellAnswer {
    thread_id: ThreadId,
    ok: bool,
    delivery: Placement,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl TellAnswer {
    /// `None` unless the answer says that this thread has accepted the message.
    pub fn parse(answer: Value, thread: &ThreadId) -> Option<Self> {
        let answer = Self::deserialize(answer).ok()?;
        let is_placed = matches!(answer.delivery, Placement::Sent | Placement::Queued);
        if answer.ok && answer.thread_id == *thread && is_placed { Some(answer) } else { None }
    }

    /// Stands in for a lost answer, once the message has been found.
    pub fn reconciled(thread: &ThreadId, mode: Mode, delivery: Placement) -> Self {
        let other_fields = Map::from_iter([("mode".to_owned(), json!(mode))]);
        Self { thread_id: thread.clone(), ok: true, delivery, other_fields }
    }

    pub fn is_queued(&self) -> bool {
        self.delivery == Placement::Queued
    }

    /// The message's id in the queue, if it was queued.
    pub fn queued_message_id(&self) -> Option<&str> {
        self.other_fields.get(QUEUED_MESSAGE)?["id"].as_str()
    }

    pub fn permanent_fields(&self) -> Value {
        let mut kept = listed_fields(&json!(self), TELL_FIELDS);
        // An unrecognised placement may have been left out, and a replay needs the field.
        kept.entry("delivery").or_insert(Value::Null);
        if let Some(queued) = self.other_fields.get(QUEUED_MESSAGE) {
            kept.insert(QUEUED_MESSAGE.into(), listed_fields(queued, QUEUED_MESSAGE_FIELDS).into());
        }
        kept.into()
    }
}

/// The part of a tell's recorded result that is Cloudroom's answer.
#[derive(Deserialize)]
pub struct RecordedTell {
    pub delivery: TellAnswer,
}

/// Says that a stop was accepted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StopAnswer {
    thread_id: ThreadId,
    ok: bool,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl StopAnswer {
    /// `None` unless the answer says that this thread has accepted the stop.
    pub fn parse(answer: Value, thread: &ThreadId) -> Option<Self> {
        Self::deserialize(answer).ok().filter(|answer| answer.ok && answer.thread_id == *thread)
    }

    /// The answer with no field but the known ones.
    pub fn accepted(thread: &ThreadId) -> Self {
        Self { thread_id: thread.clone(), ok: true, other_fields: Map::new() }
    }
}

pub fn permanent_thread_fields(thread: &Value) -> Value {
    listed_fields(thread, THREAD_FIELDS).into()
}

/// A listed field that has become an object or an array is left out, since it could hold anything.
fn listed_fields(object: &Value, names: &[&str]) -> Map<String, Value> {
    let mut kept = Map::new();
    for name in names {
        if let Some(value) = object.get(name)
            && !value.is_object()
            && !value.is_array()
        {
            kept.insert((*name).to_owned(), value.clone());
        }
    }
    kept
}
