//! Reading results, and making arguments.

use serde_json::Value;

#[track_caller]
pub fn text(value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.to_owned(),
        None => panic!("{value} is not text"),
    }
}

/// One field of each row.
#[track_caller]
pub fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array().expect("a list").iter().map(|row| text(&row[field])).collect()
}

/// These arguments, with one more.
pub fn with(mut arguments: Value, name: &str, value: impl Into<Value>) -> Value {
    arguments[name] = value.into();
    arguments
}

/// These arguments, with all of `more` on top.
pub fn merged(mut arguments: Value, more: Value) -> Value {
    let more = more.as_object().expect("an object").clone();
    arguments.as_object_mut().expect("an object").extend(more);
    arguments
}
