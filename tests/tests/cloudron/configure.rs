//! Changing several settings of an app, which Cloudron takes one at a time.

use roomd_tests::cloudron::{ENV_VALUE, Fault};
use roomd_tests::json::merged;
use serde_json::{Value, json};

use crate::{WAIT_MS, WIKI, column, new_id, refused, says, start};

const TOOL: &str = "cloudron_configure_app";

fn effects(result: &Value) -> Vec<String> {
    let pairs = column(&result["settings"], "setting").into_iter();
    let pairs = pairs.zip(column(&result["settings"], "effect"));
    pairs.map(|(setting, effect)| format!("{setting} {effect}")).collect()
}

#[test]
fn immediate_settings_go_first_and_tasks_one_after_another() {
    let (cloudron, _world, mut agent) = start();
    let arguments = json!({
        "app": WIKI, "memory_mb": 1024, "cpu_percent": 50, "label": "Notes", "tags": ["a"],
        "access": "restricted", "groups": ["staff"],
        "automatic_backup": true, "automatic_update": false, "wait_ms": WAIT_MS,
    });
    let result = agent.call(TOOL, arguments).ok();

    assert_eq!(result["state"], "done");
    assert_eq!(
        effects(&result).join(", "),
        "access applied, label applied, tags applied, automatic_backup already_set, \
         automatic_update applied, memory_mb applied, cpu_percent applied"
    );
    let sent: Vec<_> = cloudron.writes().into_iter().map(|write| write.path[3].clone()).collect();
    assert_eq!(
        sent.join(" "),
        "access_restriction label tags automatic_update memory_limit cpu_quota"
    );
    let app = cloudron.app(WIKI);
    assert_eq!((&app["memoryLimit"], &app["cpuQuota"]), (&json!(1 << 30), &json!(50)));
    assert_eq!(app["accessRestriction"]["groups"][0], cloudron.with(|s| s.groups[0]["id"].clone()));

    agent.call(TOOL, json!({"app": WIKI, "access": "everyone"})).ok();
    assert_eq!(cloudron.app(WIKI)["accessRestriction"], Value::Null);
}

#[test]
fn env_is_merged_with_what_is_there_even_by_two_agents_at_once() {
    let (cloudron, world, mut one) = start();
    let mut other = world.agent();
    let first = one.start(TOOL, json!({"app": WIKI, "env": {"A": "1"}, "unset_env": ["THEME"]}));
    let second = other.start(TOOL, json!({"app": WIKI, "env": {"B": "2"}}));
    one.finish(first).ok();
    other.finish(second).ok();
    assert_eq!(cloudron.app(WIKI)["env"], json!({"SMTP_PASSWORD": ENV_VALUE, "A": "1", "B": "2"}));
}

#[test]
fn env_that_cannot_be_read_is_not_replaced() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.apps[0].as_object_mut().unwrap().remove("env"));
    let reply = agent.call(TOOL, json!({"app": WIKI, "label": "Notes", "env": {"A": "1"}}));
    says(&refused(reply, "cloudron_bad_response")["message"], "would erase");
    assert!(cloudron.writes().is_empty());
}

#[test]
fn a_refusal_part_of_the_way_reports_what_took_effect() {
    let (cloudron, _world, mut agent) = start();
    let too_small = json!({"app": WIKI, "memory_mb": 1, "cpu_percent": 50});
    refused(agent.call(TOOL, too_small.clone()), "cloudron_rejected");

    let reply = agent.call(TOOL, merged(too_small, json!({"label": "Notes"})));
    assert_eq!(reply.ok()["state"], "failed");
    assert_eq!(effects(&reply.ok()), ["label applied", "memory_mb failed", "cpu_percent not_sent"]);
    says(&reply.ok()["stopped"], "memoryLimit too small");
    assert!(reply.text().starts_with("**Not every setting took effect"));
    assert_eq!(cloudron.app(WIKI)["label"], "Notes");
}

#[test]
fn a_failed_task_stops_the_rest_and_its_setting_can_be_sent_again() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.next_task_error = Some("Out of memory".into()));
    let arguments = json!({"app": WIKI, "memory_mb": 512, "cpu_percent": 50, "wait_ms": WAIT_MS});
    let result = agent.call(TOOL, arguments.clone()).ok();
    assert_eq!(effects(&result), ["memory_mb failed", "cpu_percent not_sent"]);
    assert_eq!(result["message"], "Out of memory");

    let again = agent.call(TOOL, merged(arguments, json!({"request_id": new_id()}))).ok();
    assert_eq!(effects(&again), ["memory_mb applied", "cpu_percent applied"]);
}

#[test]
fn a_setting_is_not_blamed_for_the_next_ones_task() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("GET /tasks/801", 1, Fault::Answer(r#"{"active": true}"#.into()));
    cloudron.fail("GET /tasks/802", 1, Fault::Answer(r#"{"error": {"message": "No"}}"#.into()));
    let result = agent.call(TOOL, json!({"app": WIKI, "memory_mb": 512, "cpu_percent": 50})).ok();
    assert_eq!(effects(&result), ["memory_mb applied", "cpu_percent failed"]);
}

#[test]
fn a_repeat_after_a_lost_reply_sends_only_what_is_missing() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("POST /apps/*/configure/memory_limit", 1, Fault::LoseReply);
    let arguments = json!({"app": WIKI, "label": "Notes", "memory_mb": 512, "cpu_percent": 50, "wait_ms": WAIT_MS});
    let error = agent.call(TOOL, arguments.clone()).error();
    assert_eq!(error["outcome_unknown"], true);
    assert_eq!(effects(&error), ["label applied", "memory_mb unknown", "cpu_percent not_sent"]);

    let result = agent.call(TOOL, arguments).ok();
    assert_eq!(result["request_id"], error["request_id"]);
    assert_eq!(
        effects(&result),
        ["label already_set", "memory_mb already_set", "cpu_percent applied"]
    );
    assert_eq!(cloudron.writes().len(), 3);
}

#[test]
fn a_repeat_that_is_refused_part_of_the_way_ends_the_doubt() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("POST /apps/*/configure/label", 1, Fault::LoseReply);
    let arguments = json!({"app": WIKI, "label": "Notes", "memory_mb": 1});
    assert_eq!(agent.call(TOOL, arguments.clone()).error()["outcome_unknown"], true);
    assert_eq!(
        effects(&agent.call(TOOL, arguments).ok()),
        ["label already_set", "memory_mb failed"]
    );
}

#[test]
fn a_late_repeat_does_not_undo_a_later_change() {
    let (cloudron, _world, mut agent) = start();
    let needless = json!({"app": WIKI, "automatic_backup": true, "request_id": new_id()});
    assert_eq!(effects(&agent.call(TOOL, needless.clone()).ok()), ["automatic_backup already_set"]);
    agent.call(TOOL, json!({"app": WIKI, "automatic_backup": false})).ok();
    assert_eq!(agent.call(TOOL, needless).ok()["replayed"], true);
    assert_eq!(cloudron.app(WIKI)["enableBackup"], false);
}

#[test]
fn a_change_must_name_a_setting_in_full() {
    let (cloudron, _world, mut agent) = start();
    for change in [json!({}), json!({"users": ["owner"]}), json!({"cpu_percent": 0})] {
        refused(agent.call(TOOL, merged(change, json!({"app": WIKI}))), "invalid_input");
    }
    assert!(cloudron.writes().is_empty());
}
