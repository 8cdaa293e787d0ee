//! One event of a thread's history.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::core::blocking::json_bytes;
use crate::core::clock::Millis;

/// The type of the event that stands in for one that could not be fetched or read.
pub const SKIPPED_EVENT: &str = "roomd/skipped";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub id: Option<String>,
    pub seq: u32,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub created_at: Option<Millis>,
    #[serde(default)]
    pub scope: Scope,
    #[serde(default)]
    pub data: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub turn_id: Option<String>,
}

impl Event {
    /// About how many bytes these events hold.
    pub fn bytes_of(events: &[Self]) -> usize {
        events.iter().map(|event| json_bytes(&event.data)).sum()
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    /// The text of a message, if this event records one being sent.
    pub fn prompt(&self) -> Option<String> {
        let parts = self.data["input"].as_array().filter(|_| self.is("client/turn/requested"))?;
        // After a switch, Cloudroom puts the conversation so far in front, for the agent alone.
        let written = parts.iter().filter(|part| part["visibility"] != "agent-only");
        Some(written.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"))
    }

    /// A finished message of the remote agent's. Deltas are pruned, so only this counts.
    pub fn answer(&self) -> Option<&str> {
        let item = &self.data["item"];
        let is_answer = self.is("item/completed") && item["type"] == "agentMessage";
        item["text"].as_str().filter(|text| is_answer && !text.is_empty())
    }

    /// What the remote agent is doing, for an event that tells.
    pub fn activity(&self) -> Option<&str> {
        let item = &self.data["item"];
        let details =
            [&item["command"], &item["arguments"]["command"], &item["tool"], &item["text"]];
        let detail = details.into_iter().find_map(Value::as_str);
        detail.filter(|text| !text.is_empty()).or(item["type"].as_str())
    }
}
