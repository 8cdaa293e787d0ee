//! Every trace in `tests/traces/` gives its right state at every stage, however it is asked for.

use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, thread};

use roomd_tests::cloudroom::{Stage, Trace, Turns, Variant};
use roomd_tests::{Agent, Cloud, DEADLINE, Transport, eventually, new_request_id};
use serde_json::{Value, json};

use crate::support::{Follows, text};

const ENDINGS: [&str; 5] = ["completed", "failed", "interrupted", "cancelled", "unknown"];

#[test]
fn every_trace_gives_its_right_states_over_http() {
    check_all(Transport::Http);
}

#[test]
fn every_trace_gives_its_right_states_through_room_cli() {
    check_all(Transport::Cli);
}

#[test]
fn what_roomd_trace_prints_is_a_trace_that_passes() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let (first, thread_id) = agent.spawn("sesame prompt");
    let thread = cloud.cloudroom.thread(&thread_id);
    eventually("its turn runs", || thread.running_turn().is_some());
    thread.set_title("sesame title");
    thread.call_tool("sesame tool", json!({ "path": "/sesame" }), "sesame result");
    let second = agent.tell(&thread, "sesame tell");

    let mut check_printed = |id: &str, state: &str| {
        agent.sees(id, state);
        let printed = cloud.world.roomd(&["trace", id]).ok();
        for private in ["sesame", &thread_id, &second.replace('-', "")] {
            assert!(!printed.contains(private), "{printed}");
        }
        let trace = Trace::load(cloud.world.write("trace.json", &printed));
        assert_eq!(trace.stages[0].right_state, state, "{printed}");
        assert_eq!(trace.stages[0].has_later_job, id == first, "{printed}");
        check(&trace, Transport::Http);
        check(&trace, Transport::Cli);
    };
    check_printed(&second, "queued");
    thread.complete("sesame answer");
    check_printed(&first, "completed");
    thread.ask("approval");
    check_printed(&thread_id, "needs_input");
}

/// A few traces run at a time, each on a thread that has its file's name.
fn check_all(transport: Transport) {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("traces")).unwrap();
    let mut paths: Vec<PathBuf> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    assert!(!paths.is_empty());

    let mut failed = Vec::new();
    for batch in paths.chunks(4) {
        let start = |path: &PathBuf| {
            let trace = Trace::load(path);
            let named =
                thread::Builder::new().name(path.file_name().unwrap().display().to_string());
            named.spawn(move || check(&trace, transport)).unwrap()
        };
        let runs: Vec<_> = batch.iter().map(start).collect();
        for (path, run) in batch.iter().zip(runs) {
            if run.join().is_err() {
                failed.push(path);
            }
        }
    }
    assert!(failed.is_empty(), "these traces failed: {failed:#?}");
}

fn check(trace: &Trace, transport: Transport) {
    if trace.http_only && matches!(transport, Transport::Cli) {
        return;
    }
    let cloud = Cloud::with(transport, Variant::Newer);
    cloud.cloudroom.serve_trace(trace);
    let (mut agent, mut request_id) = (cloud.agent(), new_request_id());
    let execution = trace.execution();
    let spawn = json!({
        "request_id": request_id,
        "prompt": trace.prompt,
        "provider": execution.provider,
        "model": execution.model,
    });
    let thread_id = text(&agent.call("thread_spawn", spawn).ok()["thread_id"]);
    assert_eq!(thread_id, trace.thread_id());

    for stage in &trace.stages {
        if let Some(mut tell) = stage.tell_first.clone() {
            tell["thread_id"] = json!(thread_id);
            request_id = text(&agent.call("thread_tell", tell).ok()["request_id"]);
        }
        if stage.idle_ms.is_some() {
            // A daemon takes idle time from the events only when it first reads them.
            drop(agent);
            cloud.world.lose_cache();
            cloud.cloudroom.show_stage(trace, stage);
            agent = cloud.agent();
        } else {
            cloud.cloudroom.show_stage(trace, stage);
        }
        wait_until_read(&cloud, &mut agent, &thread_id, stage);

        let by_request = json!({ "thread_id": thread_id, "request_id": request_id });
        let by_thread = json!({ "thread_id": thread_id });
        let show = |id: &str| cloud.world.roomd(&["show", "--json", id]).json();
        expect(stage, "thread_wait by request", || wait_differs(stage, &agent.look(&request_id)));
        expect(stage, "thread_get by request", || {
            state_differs(stage, &agent.call("thread_get", by_request.clone()).ok())
        });
        if stage.has_later_job {
            continue;
        }
        expect(stage, "thread_wait by thread", || wait_differs(stage, &agent.look(&thread_id)));
        expect(stage, "thread_get by thread", || {
            state_differs(stage, &agent.call("thread_get", by_thread.clone()).ok())
        });
        expect(stage, "roomd show", || card_differs(stage, &show(&thread_id)));
    }
}

/// Without this, a stage could pass on what the daemon remembers of the one before.
fn wait_until_read(cloud: &Cloud, agent: &mut Agent, thread_id: &str, stage: &Stage) {
    let thread = cloud.cloudroom.thread(thread_id);
    eventually(&format!("the daemon has read {:?}", stage.name), || {
        let got = agent.get(&thread, 0);
        got["next_after_seq"] == stage.through_seq && got["thread"] == thread.json()
    });
}

/// Asks until nothing differs. A wrong ending fails at once, in `state_differs`.
fn expect(stage: &Stage, how: &str, mut difference: impl FnMut() -> Option<String>) {
    let give_up = Instant::now() + DEADLINE;
    eventually(&stage.name, || {
        let Some(difference) = difference() else { return true };
        assert!(Instant::now() < give_up, "{:?}, {how}: {difference}", stage.name);
        false
    });
}

fn state_differs(stage: &Stage, result: &Value) -> Option<String> {
    let state = text(&result["state"]);
    assert_eq!(result["completion_verified"], state == "completed", "{result}");
    if state == stage.right_state {
        return None;
    }
    let difference = format!("not {}: {result}", stage.right_state);
    assert!(!ENDINGS.contains(&state.as_str()), "{:?} is {difference}", stage.name);
    Some(difference)
}

fn reason_differs(stage: &Stage, result: &Value) -> Option<String> {
    let reason = result["error"].as_str().unwrap_or_default();
    let part = stage.right_reason.as_deref().unwrap_or_default();
    let is_missing = stage.right_state == "failed" && reason.is_empty();
    (is_missing || !reason.contains(part)).then(|| format!("no reason with {part:?}: {result}"))
}

fn wait_differs(stage: &Stage, result: &Value) -> Option<String> {
    let open = result["waiting_on"].as_array().into_iter().flatten();
    let kinds: Value = open.map(|work| work["kind"].clone()).collect();
    let fields = [
        ("answer", json!(stage.right_answer), &result["answer"]["text"]),
        ("interim answer", json!(stage.right_interim_answer), &result["interim_answer"]["text"]),
        ("waiting_on", json!(stage.right_waiting_on), &kinds),
    ];
    let wrong = fields.iter().find(|(_, right, given)| !right.is_null() && right != *given);
    state_differs(stage, result)
        .or_else(|| reason_differs(stage, result))
        .or_else(|| wrong.map(|(name, right, _)| format!("the {name} is not {right}: {result}")))
}

fn card_differs(stage: &Stage, card: &Value) -> Option<String> {
    let wrong = stage.right_answer.as_ref().filter(|right| card["answer"] != **right);
    state_differs(stage, card)
        .or_else(|| reason_differs(stage, card))
        .or_else(|| wrong.map(|right| format!("the answer is not {right:?}: {card}")))
}
