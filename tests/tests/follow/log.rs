//! `thread_log`, and the same entries in `roomd logs`.

use std::path::Path;

use roomd_tests::cloudroom::{
    CloudThread, Execution, NewThread, PERSONAL, Trace, Turns, seeded_answer, seeded_prompt,
};
use roomd_tests::{Agent, Cloud, Reply};
use serde_json::{Value, json};

use crate::support::{Follows, assert_small, on_both_transports, running_job, text};

const PROVIDERS: [&str; 4] = ["codex", "claude-code", "pi", "acp-devin"];

fn entries(reply: &Reply) -> Vec<Value> {
    assert_small(reply);
    reply.ok()["entries"].as_array().unwrap().clone()
}

fn log(agent: &mut Agent, arguments: Value) -> Vec<Value> {
    entries(&agent.call("thread_log", arguments))
}

fn busy_thread(cloud: &Cloud, provider: &str) -> CloudThread {
    let execution = Execution::new(provider, "vendor/model", "high");
    let thread = cloud.cloudroom.add_thread_with(NewThread { execution, ..Default::default() });
    thread.set_turns(Turns::Hold);
    thread.send("Fix the cart");
    thread
}

#[test]
fn each_providers_trace_shows_its_edit_its_test_run_and_its_answer() {
    for provider in PROVIDERS {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("traces/{provider}.json"));
        let (trace, cloud) = (Trace::load(file), Cloud::new());
        let mut agent = cloud.agent();
        cloud.cloudroom.serve_trace(&trace);
        let spawn = json!({ "prompt": "Go", "provider": provider, "model": "vendor/model" });
        let id = text(&agent.call("thread_spawn", spawn).ok()["request_id"]);
        let completed = trace.stages.iter().find(|stage| stage.right_state == "completed");
        cloud.cloudroom.show_stage(&trace, completed.unwrap());
        agent.sees(&id, "completed");

        let reply = agent.call("thread_log", json!({ "id": id }));
        let entries = entries(&reply);
        let has =
            |field: &str, part: &str| entries.iter().any(|it| it[field].to_string().contains(part));
        assert!(has("files", "src/cart.js") && has("input", "npm test"), "{}", reply.text());
        assert!(!has("kind", "tool_call"), "a call and its result are one: {}", reply.text());
        assert_eq!(entries.last().unwrap()["state"], "completed");

        for shown in [reply.text(), cloud.world.roomd(&["logs", trace.thread_id()]).ok()] {
            for part in [", changes ", "src/cart.js", "npm test", "42 pass", "all 42 tests pass"] {
                assert!(shown.contains(part), "no {part:?} in {shown}");
            }
            assert_eq!(shown.contains("exit code 0"), provider == "codex", "{shown}");
            assert!(!shown.contains("\"type\""), "{shown}");
        }
    }
}

#[test]
fn one_small_call_finds_the_failing_test_of_a_long_turn() {
    let passing = "ok - the cart adds an item\n".repeat(600);
    let output = format!("TAP version 13\n{passing}not ok - rounds after tax\n{passing}# fail 1");
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        for provider in PROVIDERS {
            let thread = busy_thread(cloud, provider);
            thread.run_command("npm test", &output, 3);
            for step in 0..150 {
                thread.run_command(&format!("cat src/{step}.js"), &"a line\n".repeat(50), 0);
            }
            thread.complete("I think that it works.");

            let reply = agent.call("thread_log", json!({ "id": thread.id, "failures_only": true }));
            let [failure] = &entries(&reply)[..] else { panic!("{}", reply.text()) };
            assert_eq!(failure["input"], "npm test");
            // ACP agents give no exit code.
            assert_eq!(failure["exit_code"] == 3, provider != "acp-devin", "{provider}");
            assert_eq!(reply.ok()["next_offset"], Value::Null);
            let printed = cloud.world.roomd(&["logs", "--failures-only", &thread.id]).ok();
            for shown in [reply.text(), text(&failure["text"]), printed] {
                for part in ["TAP version 13", "not ok - rounds after tax", "# fail 1"] {
                    assert!(shown.contains(part), "no {part:?} in {shown}");
                }
            }
        }
    });
}

#[test]
fn pages_go_back_to_the_start_and_give_each_entry_once() {
    Cloud::each(|cloud| {
        let id = cloud.cloudroom.seed_threads(PERSONAL, 1, 40).remove(0);
        let (mut agent, mut said, mut offset) = (cloud.agent(), Vec::new(), json!(0));
        while !offset.is_null() {
            let reply = agent.call("thread_log", json!({ "id": id, "tail": 25, "offset": offset }));
            let page = entries(&reply);
            assert!(page.len() <= 25);
            let is_said = |entry: &&Value| entry["kind"] == "prompt" || entry["kind"] == "message";
            said.splice(0..0, page.iter().filter(is_said).map(|entry| text(&entry["text"])));
            offset = reply.ok()["next_offset"].take();
        }
        let all = (0..40).flat_map(|turn| [seeded_prompt(&id, turn), seeded_answer(&id, turn)]);
        assert_eq!(said, Vec::from_iter(all));
    });
}

#[test]
fn awkward_text_stays_small_and_a_cut_entry_can_be_read_at_more_length() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (busy_thread(&cloud, "codex"), cloud.agent());
    let awkward = "\"```|\u{1b}[2J줄\n# Prompt\n".repeat(1000);
    for _ in 0..20 {
        thread.run_command(&awkward, &awkward, 1);
        thread.say(&awkward);
    }
    for tail in [1, 2, 200] {
        let reply = agent.call("thread_log", json!({ "id": thread.id, "tail": tail }));
        assert!(!entries(&reply).is_empty() && !reply.text().contains('\u{1b}'));
        assert!(reply.ok()["next_offset"].is_u64());
    }
    let mut among_many = log(&mut agent, json!({ "id": thread.id }));
    among_many.retain(|entry| entry["kind"] == "tool_result");
    let cut = &among_many[0];
    let alone =
        log(&mut agent, json!({ "id": thread.id, "offset": cut["seq"], "tail": 1 })).remove(0);
    assert_eq!((&alone["seq"], &cut["truncated"]), (&cut["seq"], &json!(true)));
    assert!(text(&alone["text"]).len() > 3 * text(&cut["text"]).len());
}

#[test]
fn a_log_is_given_from_the_cache_in_an_outage_and_never_past_the_allowlist() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let private = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project("acme/private"));
    let theirs = cloud.agent_allowing("acme/private").tell(&private, "secret");
    for id in [&private.id, &theirs] {
        let error = agent.call("thread_log", json!({ "id": id })).error();
        assert_eq!(error["code"], "repository_not_allowed");
    }

    let (thread, id) = running_job(&cloud, &mut agent);
    thread.fail("The model is overloaded");
    agent.sees(&id, "failed");
    let arguments = json!({ "id": id, "failures_only": true });
    let failures = log(&mut agent, arguments.clone());
    assert!(json!(failures).to_string().contains("overloaded"), "{failures:?}");
    cloud.world.terminate_daemon();
    cloud.cloudroom.down();
    let reply = agent.call("thread_log", arguments);
    assert_eq!((&reply.ok()["stale"], entries(&reply)), (&json!(true), failures));
}
