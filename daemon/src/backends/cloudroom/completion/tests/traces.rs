//! Every file in `tests/traces`, at each of its stages.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Scene, sent};
use crate::backends::cloudroom::message::Message;

#[test]
fn every_trace_gives_its_right_state_at_every_stage() {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/traces")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    assert!(!paths.is_empty());
    for path in paths {
        let trace: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let mut message = Message::First(trace["thread"]["id"].as_str().unwrap().parse().unwrap());
        for stage in trace["stages"].as_array().unwrap() {
            if let Some(id) = stage["tell_first"]["request_id"].as_str() {
                message = sent(&id.replace('-', ""));
            }
            check(&scene(&trace, stage), &message, stage, &format!("{path:?}, {}", stage["name"]));
        }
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
