//! The rows that each provider family gets, held against the traces of whole turns.

use std::collections::BTreeSet;

use roomd_tests::cloudroom::*;
use serde_json::{Value, json};

use crate::{Api, held_thread, row_types};

const PROVIDERS: [&str; 4] = ["codex", "claude-code", "pi", "acp-devin"];

/// The trace's rows, and the simulator's for a first turn with a tool call and a streamed answer.
fn both_turns(provider: &str) -> (Vec<Value>, Vec<Value>) {
    let path = format!("{}/traces/{provider}.json", env!("CARGO_MANIFEST_DIR"));
    let api = Api::new(Variant::Newer);
    api.cloudroom.set_turns(Turns::Hold);
    let mut spawn = crate::messages::spawn_body();
    spawn["providerId"] = provider.into();
    // Pi needs its models named with their vendor.
    spawn["model"] = "vendor/demo".into();
    assert_eq!(api.post("/threads", spawn).0, 201);
    let thread = api.cloudroom.threads().remove(0);
    thread.call_tool("bash", json!({"command": "npm test"}), "42 passing");
    thread.stream("All ");
    thread.stream("pass.");
    thread.complete("All pass.");
    (Trace::load(path).events, thread.events())
}

/// A row's type and scope, and the path and JSON type of each value in it. The tool's arguments
/// and the steps of a start vary, so what is in them is left out.
fn shape(row: &Value) -> String {
    fn add_fields(path: &str, value: &Value, fields: &mut BTreeSet<String>) {
        match value {
            _ if path.ends_with(".arguments") || path.ends_with(".entries") => {}
            Value::Object(object) => {
                for (name, value) in object {
                    add_fields(&format!("{path}.{name}"), value, fields);
                }
            }
            Value::Array(items) => {
                items.iter().for_each(|item| add_fields(&format!("{path}[]"), item, fields));
            }
            _ => {}
        }
        let json_type = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "list",
            Value::Object(_) => "object",
        };
        fields.insert(format!("{path}: {json_type}"));
    }
    let mut fields = BTreeSet::new();
    add_fields("", row, &mut fields);
    format!("{} of a {}: {fields:?}", row["type"], row["data"]["item"]["type"])
}

#[test]
fn every_row_has_a_shape_that_the_providers_trace_has() {
    for provider in PROVIDERS {
        let (traced, simulated) = both_turns(provider);
        let known: BTreeSet<_> = traced.iter().map(shape).collect();
        for row in simulated.iter().map(shape) {
            assert!(known.contains(&row), "{provider}: {row}\nis not among {known:#?}");
        }
    }
}

#[test]
fn a_turn_starts_and_ends_in_the_order_of_the_providers_trace() {
    // The traces' errors are retries, and how many steps a start takes varies.
    let frame = |rows: &[Value]| {
        let types = rows.iter().map(|row| row["type"].as_str().unwrap());
        let types = types.filter(|kind| *kind != "system/error");
        let mut types: Vec<_> =
            types.map(|kind| if kind.starts_with("item/") { "item" } else { kind }).collect();
        types.dedup();
        types.join(" ")
    };
    for provider in PROVIDERS {
        let (traced, simulated) = both_turns(provider);
        assert_eq!(frame(&simulated), frame(&traced), "{provider}");
    }
}

#[test]
fn a_failures_reason_goes_where_its_provider_puts_it_and_is_not_repeated() {
    let (end, error) = ("turn/completed", "system/error");
    let cases: [(&str, &[&str], &[&str]); 4] = [
        ("codex", &[end, error], &[end]),
        ("claude-code", &[end, error], &[end]),
        ("pi", &[error, end], &[error, end]),
        ("acp-devin", &[end, error], &[end]),
    ];
    for (provider, first_time, second_time) in cases {
        let api = Api::new(Variant::Newer);
        let thread = held_thread(&api, provider);
        for expected in [first_time, second_time] {
            let seen = thread.last_seq();
            thread.fail("No such model");
            let mut types = row_types(&thread, seen);
            types.retain(|kind| kind == end || kind == error);
            assert_eq!(types, expected, "{provider}");

            let ended = thread.events().into_iter().rfind(|row| row["type"] == end).unwrap();
            assert_eq!(ended["data"]["error"]["message"] == "No such model", provider == "codex");
            assert_eq!(thread.status(), "idle");
            thread.send("Again");
        }
    }
}

#[test]
fn pieces_streamed_together_are_saved_as_one_row() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "codex");
    let deltas = || -> Vec<Value> {
        thread.events().iter().filter_map(|row| row["data"].get("delta").cloned()).collect()
    };
    thread.stream_batched(&["a", "b"]);
    roomd_tests::eventually("the batch is due", || deltas() == ["ab"]);
    thread.stream_batched(&["c", "d"]);
    thread.say("abcd");
    assert_eq!(deltas(), ["ab", "cd"]);
}
