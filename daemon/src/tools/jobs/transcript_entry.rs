//! One entry of a transcript: what an event means to a reader, if anything.

use serde::Serialize;
use serde_json::Value;

use crate::backends::cloudroom::history::{self, LifecycleEvent};
use crate::backends::cloudroom::model::Event;
use crate::core::clock::Millis;
use crate::core::view::{self, Line, Tone, View};
use crate::jobs::State;
use crate::words;

/// How much of a tool's arguments or result a brief transcript shows.
const BRIEF_CHARS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    All,
}

#[derive(Serialize)]
pub struct TranscriptEntry {
    seq: u64,
    at: Option<Millis>,
    #[serde(flatten)]
    what: EntryKind,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum EntryKind {
    Prompt {
        text: String,
        steer: bool,
    },
    Message {
        text: String,
    },
    Reasoning {
        text: String,
    },
    ToolCall {
        tool: String,
        text: String,
    },
    ToolResult {
        tool: String,
        failed: bool,
        text: String,
    },
    TurnEnd {
        state: State,
        error: Option<String>,
    },
    Error {
        text: String,
    },
    /// The entries after `seq` that were shown before no longer exist.
    Rewind,
    Other {
        event: String,
    },
}

impl TranscriptEntry {
    pub fn of(event: &Event, detail: Detail) -> Option<Self> {
        let what = EntryKind::of(event)?;
        let is_minor = matches!(what, EntryKind::Reasoning { .. } | EntryKind::Other { .. });
        let happening = Self { seq: event.seq.into(), at: event.created_at, what };
        (detail == Detail::All || !is_minor).then_some(happening)
    }

    pub fn rewind(seq: u64) -> Self {
        Self { seq, at: None, what: EntryKind::Rewind }
    }

    pub fn view(&self, detail: Detail) -> View {
        let stamped = |mut line: Line| {
            line.0.extend(self.at.into_iter().flat_map(|at| [" at ".into(), view::time(at)]));
            line
        };
        let view = View::new();
        match &self.what {
            EntryKind::Prompt { text, steer } => {
                view.heading(stamped(if *steer { "Steer" } else { "Prompt" }.into())).fence(text)
            }
            EntryKind::Message { text } => view.line(view::toned(Tone::Busy, "Agent")).fence(text),
            EntryKind::Reasoning { text } => {
                view.line(view::toned(Tone::Quiet, "Reasoning")).fence(text)
            }
            EntryKind::ToolCall { tool, text } => {
                step(words![view::text(tool), ": "], text, detail)
            }
            EntryKind::ToolResult { tool, failed, text } => {
                let outcome = match failed {
                    true => view::toned(Tone::Bad, " failed"),
                    false => view::toned(Tone::Quiet, " done"),
                };
                let colon = if text.trim().is_empty() { "" } else { ": " };
                step(words![view::text(tool), outcome, colon], text, detail)
            }
            EntryKind::TurnEnd { state, error } => view
                .line(stamped(words!["Turn ", view::state(*state)]))
                .field_if("Why", error.as_deref().map(view::prose)),
            EntryKind::Error { text } => {
                view.line(words![view::toned(Tone::Bad, "Error"), ": ", view::prose(text)])
            }
            EntryKind::Rewind => view.line(words![
                view::toned(Tone::Attention, "The thread was rewound."),
                " What follows takes the place of its last messages."
            ]),
            EntryKind::Other { event } => view.list([words!["event ", view::text(event)]]),
        }
    }
}

fn step(mut line: Line, text: &str, detail: Detail) -> View {
    if detail == Detail::All && !text.trim().is_empty() {
        return View::new().list([line]).fence(text);
    }
    line.0.push(view::text(&view::inert::excerpt(text, BRIEF_CHARS)));
    View::new().list([line])
}

impl EntryKind {
    fn of(event: &Event) -> Option<Self> {
        if let Some(text) = event.prompt() {
            if text.trim().is_empty() {
                // Cloudroom wrote all of it for the agent alone, or it holds only attachments.
                return event.kind.clone().map(|event| Self::Other { event });
            }
            return Some(Self::Prompt { text, steer: event.data["target"]["kind"] == "steer" });
        }
        if event.is("item/started") || event.is("item/completed") {
            return Self::of_item(&event.data["item"], event.is("item/completed"));
        }
        match LifecycleEvent::of(event).map(|lifecycle_event| lifecycle_event.what) {
            Some(history::LifecycleKind::Ended { state, error }) => {
                Some(Self::TurnEnd { state, error })
            }
            Some(history::LifecycleKind::Error(text)) => Some(Self::Error { text }),
            Some(history::LifecycleKind::Skipped { .. }) => {
                Some(Self::Error { text: "An event could not be read, and was skipped.".into() })
            }
            Some(history::LifecycleKind::Provisioning { failed: true }) => {
                Some(Self::Error { text: "The sandbox failed to start.".into() })
            }
            // Deltas are pruned, and the finished item repeats them.
            _ => event
                .kind
                .clone()
                .filter(|kind| !kind.to_ascii_lowercase().ends_with("delta"))
                .map(|event| Self::Other { event }),
        }
    }

    /// Any item but a message or a thought is some kind of tool call, whatever its provider calls it.
    fn of_item(item: &Value, is_finished: bool) -> Option<Self> {
        let first_of = |fields: &[&str]| {
            let values = fields.iter().map(|field| &item[field]).filter(|value| !value.is_null());
            values.map(readable).find(|text| !text.trim().is_empty()).unwrap_or_default()
        };
        let said = |fields| Some(first_of(fields)).filter(|text| is_finished && !text.is_empty());
        let tool = first_of(&["tool", "type"]);
        match item["type"].as_str()? {
            "agentMessage" => said(&["text"]).map(|text| Self::Message { text }),
            "reasoning" => {
                said(&["text", "content", "summary"]).map(|text| Self::Reasoning { text })
            }
            _ if is_finished => {
                let mut text = result_text(&item["result"]);
                if text.trim().is_empty() {
                    text = first_of(&["aggregatedOutput", "error"]);
                }
                Some(Self::ToolResult { tool, failed: item["status"] == "failed", text })
            }
            _ => {
                Some(Self::ToolCall { tool, text: first_of(&["command", "arguments", "changes"]) })
            }
        }
    }
}

/// A tool's result without the content blocks in which ACP and Pi wrap its text.
fn result_text(result: &Value) -> String {
    match result {
        Value::Null => String::new(),
        Value::Array(blocks) => blocks.iter().map(result_text).collect::<Vec<_>>().join("\n"),
        _ => match result["type"].as_str() {
            Some("text") if result["text"].is_string() => readable(&result["text"]),
            Some("content") => result_text(&result["content"]),
            Some("image") => "[image]".to_owned(),
            None if result["content"][0]["type"].is_string() => result_text(&result["content"]),
            _ => readable(result),
        },
    }
}

/// JSON without its punctuation, or a lone field's name: `{"command": "ls"}` reads as `ls`.
fn readable(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(readable).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) if fields.len() <= 1 => fields.values().map(readable).collect(),
        Value::Object(fields) => {
            let field = |(name, value)| format!("{name}: {}", readable(value));
            fields.iter().map(field).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}
