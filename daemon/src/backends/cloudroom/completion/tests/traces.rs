//! Every file in `tests/traces`, at each of its stages.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Scene, sent};
use crate::backends::cloudroom::completion::{Assessment, Elapsed};
use crate::backends::cloudroom::history::History;
use crate::backends::cloudroom::message::Message;
use crate::backends::cloudroom::trace;
use crate::jobs::JobStatus;

const SECRET: &str = "sesame";

#[test]
fn every_trace_gives_its_right_state_at_every_stage() {
    for_every_stage(check);
}

#[test]
fn a_printed_trace_gives_the_same_state_when_it_is_replayed() {
    for_every_stage(|scene, message, stage, name| {
        let original = scene.find(message);
        let printed = print(scene, message);
        assert_eq!(printed["stages"][0]["right_state"], stage["right_state"], "{name}");
        for_each_stage(&printed, name, &|replayed, message, stage, name| {
            check(replayed, message, stage, name);
            // Only the words may differ.
            let outline = |found: &Assessment| {
                let JobStatus { duration_ms, tokens, error, .. } = &found.status;
                (found.answer, found.certainty, *duration_ms, *tokens, error.is_some())
            };
            assert_eq!(outline(&replayed.find(message)), outline(&original), "{name}");
        });
    });
}

#[test]
fn a_printed_trace_keeps_the_queue_and_an_open_question() {
    let mut scene = Scene::new("codex").message("a");
    scene.queue.push("b".into());
    for (needs_input, state) in [(false, "queued"), (true, "needs_input")] {
        scene.needs_input = needs_input;
        let printed = print(&scene, &sent("b"));
        assert_eq!(printed["stages"][0]["right_state"], state);
        for_each_stage(&printed, state, &check);
    }
}

#[test]
fn a_printed_trace_holds_no_text_from_any_field() {
    for_every_stage(|scene, message, _, name| {
        for replaces_all in [false, true] {
            let mut scene = scene.clone();
            // Without their types, events would not reach the code that deals with each type.
            for event in &mut scene.events {
                let kind = event["type"].clone();
                plant(&mut event["data"], replaces_all);
                plant(event, false);
                if !replaces_all {
                    event["type"] = kind;
                }
            }
            scene.queue.push(format!("notice_{SECRET}"));
            scene.cloud["error"] = SECRET.into();
            scene.cloud["waiting"] = json!({ "message": SECRET });
            scene.thread["archivedAt"] = SECRET.into();
            for object in scene.children.iter_mut().chain([&mut scene.thread, &mut scene.cloud]) {
                object["activity"] = json!({ "activeGoalCount": SECRET });
                plant(object, false);
            }
            let printed = print(&scene, message).to_string();
            assert!(!printed.contains(SECRET), "{name}: {printed}");
        }
    });
}

/// Adds the secret to every string and, as a new field, to every object. With `replaces_all`, it
/// also takes the place of every other value.
fn plant(value: &mut Value, replaces_all: bool) {
    match value {
        Value::String(text) => text.push_str(SECRET),
        Value::Array(items) => items.iter_mut().for_each(|item| plant(item, replaces_all)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| plant(field, replaces_all));
            fields.insert(SECRET.into(), SECRET.into());
        }
        _ if replaces_all => *value = SECRET.into(),
        _ => {}
    }
}

fn print(scene: &Scene, message: &Message) -> Value {
    let (events, mut history) = (scene.parsed_events(), History::default());
    history.append(&events);
    trace::build(&trace::Source {
        snapshot: &scene.snapshot(&history),
        history: &history,
        events: &events,
        message,
        assessment: &scene.find(message),
        elapsed: Elapsed { idle: scene.unchanged_for, ..Elapsed::default() },
        has_later_job: false,
    })
}

fn for_every_stage(test: impl Fn(&Scene, &Message, &Value, &str)) {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/traces")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    assert!(!paths.is_empty());
    for path in paths {
        let trace: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for_each_stage(&trace, &path.display().to_string(), &test);
    }
}

fn for_each_stage(trace: &Value, name: &str, test: &impl Fn(&Scene, &Message, &Value, &str)) {
    let mut message = Message::First(trace["thread"]["id"].as_str().unwrap().parse().unwrap());
    for stage in trace["stages"].as_array().unwrap() {
        if let Some(id) = stage["tell_first"]["request_id"].as_str() {
            message = sent(&id.replace('-', ""));
        }
        test(&scene(trace, stage), &message, stage, &format!("{name}, {}", stage["name"]));
    }
}

fn scene(trace: &Value, stage: &Value) -> Scene {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut events = list(&trace["events"]);
    events.retain(|event| event["seq"].as_u64() <= stage["through_seq"].as_u64());
    let others = list(&stage["also_listed"]);
    Scene {
        thread: merged(&trace["thread"], &stage["thread"]),
        cloud: merged(&trace["cloud"], &stage["cloud"]),
        events,
        children: others.iter().map(|child| merged(&trace["thread"], child)).collect(),
        queue: list(&stage["queue"]).iter().map(|id| id.as_str().unwrap().to_owned()).collect(),
        needs_input: stage["needs_input"] == true,
        unchanged_for: Duration::from_millis(stage["idle_ms"].as_u64().unwrap_or(0)),
        ..Scene::new("")
    }
}

fn merged(base: &Value, changes: &Value) -> Value {
    let mut fields = base.as_object().cloned().unwrap_or_default();
    fields.extend(changes.as_object().cloned().unwrap_or_default());
    fields.into()
}

fn check(scene: &Scene, message: &Message, stage: &Value, name: &str) {
    let assessment = scene.find(message);
    let outcome = scene.outcome(&assessment);
    assert_eq!(json!(outcome.state), stage["right_state"], "{name}");
    if let Some(answer) = stage.get("right_answer").or(stage.get("right_interim_answer")) {
        assert_eq!(json!(outcome.answer), *answer, "{name}");
    }
    if let Some(kinds) = stage.get("right_waiting_on") {
        assert_eq!(json!(outcome.waiting_on), *kinds, "{name}");
    }
    if let Some(part) = stage["right_reason"].as_str() {
        let reason = assessment.status.error.unwrap_or_default();
        assert!(reason.contains(part), "{name}: {reason}");
    }
}
