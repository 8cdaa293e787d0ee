//! Reading a tool call's item, which each provider writes in its own way.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// The first word of the name of each tool that changes a file, in lower case.
const EDITING_TOOLS: [&str; 4] = ["edit", "write", "multiedit", "notebookedit"];

/// The same for the tools and other items that are known to change none.
const READING_TOOLS: &str = "agentmessage reasoning read grep glob find ls webfetch websearch";

/// Claude Code begins a failed command's output with its exit code, and Pi ends it so.
static EXIT_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\AExit code (-?[0-9]+)|exited with code (-?[0-9]+)[ \n]*\z")
        .expect("the pattern is valid")
});

/// The first of these fields that holds any text.
pub fn first_of(item: &Value, fields: &[&str]) -> String {
    let values = fields.iter().map(|field| &item[field]).filter(|value| !value.is_null());
    values.map(readable).find(|text| !text.trim().is_empty()).unwrap_or_default()
}

/// The command, or else all that the tool was given.
pub fn input(item: &Value) -> String {
    match item["arguments"]["command"].as_str() {
        Some(command) => command.to_owned(),
        None => first_of(item, &["command", "arguments", "changes"]),
    }
}

pub fn output(item: &Value) -> String {
    let text = result_text(&item["result"]);
    if text.trim().is_empty() { first_of(item, &["aggregatedOutput", "error"]) } else { text }
}

/// Only Codex has a field for it. The others say it in the output of a command that failed.
pub fn exit_code(item: &Value, output: &str) -> Option<i64> {
    if item["status"] != "failed" || item["exitCode"].is_i64() {
        return item["exitCode"].as_i64();
    }
    let found = EXIT_CODE.captures(output)?;
    found.get(1).or(found.get(2))?.as_str().parse().ok()
}

/// Those that the call is meant to change. A shell command's are not known.
pub fn changed_files(item: &Value) -> Vec<String> {
    if let Some(changes) = item["changes"].as_array() {
        return changes
            .iter()
            .filter_map(|change| change["path"].as_str())
            .map(Into::into)
            .collect();
    }
    if !EDITING_TOOLS.contains(&&*verb(item)) {
        return Vec::new();
    }
    let fields = ["file_path", "path", "notebook_path"].into_iter();
    fields.filter_map(|field| item["arguments"][field].as_str()).take(1).map(Into::into).collect()
}

/// Whether an item may have left a file behind. An unknown tool may have.
pub fn may_write(item: &Value) -> bool {
    item.is_object() && !READING_TOOLS.split(' ').any(|known| known == verb(item))
}

/// The first word of the tool's name, or else of the item's type, in lower case.
fn verb(item: &Value) -> String {
    let name = item["tool"].as_str().or(item["type"].as_str()).unwrap_or_default();
    name.split(' ').next().unwrap_or_default().to_ascii_lowercase()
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
