//! The fields of Cloudroom's answers that roomd relies on, and how an answer differs from them.
//!
//! The tools read leniently, so a renamed field would only make them quietly less useful. This is
//! stricter. A difference is told in the words of these tables, never in those of the answer.

use serde_json::Value;

/// A field's path, where `[]` stands for each item of a list, and what it may be. That is a JSON
/// type, `absent`, or `=` and a word, with `|` between alternatives.
pub type Fields = &'static [(&'static str, &'static str)];

const STATUS: &str = "=pending|=starting|=active|=stopping|=idle|=error";

pub const VERSION: Fields = &[("currentVersion", "string")];

pub const CATALOG: Fields = &[
    ("harnesses", "list|null"),
    ("harnesses.[].id", "string"),
    ("harnesses.[].model", "string"),
    ("harnesses.[].provider", "string|null|absent"),
    ("harnesses.[].reasoning_levels", "list|absent"),
    ("harnesses.[].models", "list|null|absent"),
    ("harnesses.[].models.[].model", "string"),
    ("harnesses.[].models.[].reasoning_levels", "list"),
];

pub const PROJECT: Fields = &[("id", "string"), ("gitRemoteUrl", "string|null")];

pub const LISTED_THREAD: Fields = &[
    ("id", "string"),
    ("projectId", "string"),
    ("status", STATUS),
    ("executionTarget", "string|absent"),
    ("title", "string|null"),
    ("updatedAt", "number"),
    ("archivedAt", "number|null"),
    ("parentThreadId", "string|null|absent"),
];

pub const THREAD: Fields = &[
    ("id", "string"),
    ("projectId", "string"),
    ("providerId", "string"),
    ("executionTarget", "=cloud"),
    ("status", STATUS),
    ("createdAt", "number"),
    ("updatedAt", "number"),
    ("archivedAt", "number|null"),
    ("queuedMessageCount", "number"),
    ("parentThreadId", "string|null|absent"),
    ("activeBackgroundCommandCount", "number|absent"),
    ("activeBackgroundAgentCount", "number|absent"),
    ("activeWorkflowCount", "number|absent"),
];

pub const CLOUD: Fields = &[
    ("model", "string"),
    ("reasoning", "string"),
    ("error", "string|null|absent"),
    ("paused", "boolean|absent"),
    ("failedStart", "boolean|absent"),
    ("pendingDelivery", "number|absent"),
    ("awake", "boolean|absent"),
    ("launchCap", "boolean|absent"),
    ("waiting", "string|object|null|absent"),
];

pub const OUTPUT: Fields = &[("output", "string|null"), ("error", "string|null|absent")];

pub const QUEUED: Fields = &[("id", "string"), ("createdAt", "number")];

pub const INTERACTION: Fields = &[("status", "=pending|=resolving|=resolved|=interrupted")];

pub const DELIVERY: Fields = &[("delivery", "=sent|=queued")];

pub const WORKSPACE: Fields = &[("branch", "string|null"), ("head", "string|null")];

pub const GIT_READ: Fields = &[("outcome", "=available|=not_applicable|=unavailable")];

pub const EVENT: Fields =
    &[("id", "string"), ("seq", "number"), ("type", "string"), ("createdAt", "number")];

/// The events that prove a message's ending, by type.
pub const EVENTS: [(&str, Fields); 5] = [
    ("client/turn/requested", &[("data.requestId", "string"), ("data.input", "list")]),
    ("turn/started", &[("scope.turnId", "string")]),
    ("turn/input/accepted", &[("scope.turnId", "string"), ("data.clientRequestId", "string")]),
    ("item/completed", &[("data.item.type", "string"), ("data.item.text", "string|absent")]),
    (
        "turn/completed",
        &[("scope.turnId", "string"), ("data.status", "=completed|=failed|=interrupted")],
    ),
];

pub fn differences(answer: &Value, fields: Fields) -> Vec<String> {
    let mut differences = Vec::new();
    for (path, allowed) in fields {
        let unexpected = at(answer, path).into_iter().find(|value| !fits(*value, allowed));
        if let Some(value) = unexpected {
            let is_word = allowed.starts_with('=') && value.is_some_and(Value::is_string);
            let found = if is_word { "another word" } else { kind(value) };
            let expected = allowed.replace('=', "").replace('|', " or ");
            differences.push(format!("`{path}` is {found}, expected {expected}"));
        }
    }
    differences
}

fn at<'a>(answer: &'a Value, path: &str) -> Vec<Option<&'a Value>> {
    path.split('.').fold(vec![Some(answer)], |values, step| match step {
        "[]" => {
            values.into_iter().filter_map(|list| list?.as_array()).flatten().map(Some).collect()
        }
        field => values.into_iter().map(|value| value?.get(field)).collect(),
    })
}

fn fits(value: Option<&Value>, allowed: &str) -> bool {
    allowed.split('|').any(|alternative| match alternative.strip_prefix('=') {
        Some(word) => value.is_some_and(|value| value == word),
        None => kind(value) == alternative,
    })
}

pub fn kind(value: Option<&Value>) -> &'static str {
    match value {
        None => "absent",
        Some(Value::Null) => "null",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Number(_)) => "number",
        Some(Value::String(_)) => "string",
        Some(Value::Array(_)) => "list",
        Some(Value::Object(_)) => "object",
    }
}
