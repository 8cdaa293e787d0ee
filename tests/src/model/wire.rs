//! What the dialects share: server-sent events, and lenient reading of a request.

use serde_json::Value;

use crate::cloudroom::bad_json;

pub fn event(data: impl std::fmt::Display) -> String {
    format!("data: {}\n\n", bad_json::to_wire(&data.to_string()))
}

/// An event that repeats its `type` as its name.
pub fn named_event(data: Value) -> String {
    format!("event: {}\n{}", text_of(&data["type"]), event(&data))
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Content is a string, or a list of parts.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        parts => items(parts).filter_map(|part| part["text"].as_str()).collect(),
    }
}
