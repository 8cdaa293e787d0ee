//! An event or a thread that cannot be read does not affect the others.

use roomd_tests::cloudroom::{CloudThread, Defect, Fate, HALF_EMOJI, PERSONAL};
use roomd_tests::{Agent, Cloud, new_request_id};
use serde_json::{Value, json};

use crate::support::{Follows, held_thread, listed_row, on_both_transports, running_job, text};

/// The text by which an event is picked to be damaged.
const BAD: &str = "the bad row";

const REPLACEMENT: char = char::REPLACEMENT_CHARACTER;

#[test]
fn half_an_emoji_in_events_is_repaired() {
    on_both_transports(|cloud| {
        let mut agent = agent_with_one_slot(cloud);
        let (thread, id) = running_job(cloud, &mut agent);
        thread.call_tool("bash", json!({}), &format!("Cut {HALF_EMOJI}"));
        thread.complete(&format!(r"Whole 😀, spelled \ud83d, cut {HALF_EMOJI}"));

        let repaired = format!(r"Whole 😀, spelled \ud83d, cut {REPLACEMENT}");
        let row = agent.wait(&id);
        assert_eq!(row["answer"]["text"], repaired, "{row}");
        assert!(row["skipped_events"].is_null(), "{row}");
        assert_eq!(agent.get(&thread, 0)["latest_available_output"]["text"], repaired);
        assert_eq!(agent.all_events(&thread).len(), thread.events().len());
        assert_eq!(show(cloud, &thread)["answer"], repaired);
        assert!(cloud.world.roomd(&["logs", &thread.id]).ok().contains(&repaired));
        assert_life_goes_on(&mut agent, &thread);
    });
}

#[test]
fn half_an_emoji_in_a_title_is_repaired() {
    on_both_transports(|cloud| {
        let mut agent = agent_with_one_slot(cloud);
        let (thread, id) = running_job(cloud, &mut agent);
        thread.set_title(&format!("Cut {HALF_EMOJI}"));

        let repaired = format!("Cut {REPLACEMENT}");
        for listed in lists(cloud, &mut agent) {
            assert_eq!(listed_row(&listed, &thread)["title"], repaired);
            assert!(listed["skipped_threads"].is_null(), "{listed}");
        }
        assert_eq!(agent.get(&thread, 0)["thread"]["title"], repaired);
        assert_eq!(show(cloud, &thread)["title"], repaired);
        stop(&mut agent, &thread);
        assert_eq!(agent.wait(&id)["state"], "interrupted");
        assert_life_goes_on(&mut agent, &thread);
    });
}

#[test]
fn half_an_emoji_in_a_queued_message_or_an_error_is_repaired() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, id) = running_job(cloud, &mut agent);
        thread.send(&format!("Next {HALF_EMOJI}"));
        let queued = agent.tell(&thread, "after that");
        assert!(agent.sees(&queued, "queued")["stale"].is_null());

        thread.fail(&format!("Broke {HALF_EMOJI}"));
        let row = agent.wait(&id);
        assert_eq!(row["state"], "failed", "{row}");
        assert_eq!(row["error"], format!("Broke {REPLACEMENT}"));
    });
}

#[test]
fn an_event_with_a_field_of_the_wrong_type_is_skipped() {
    on_both_transports(|cloud| check_bad_event(cloud, Defect::WrongType("type")));
}

#[test]
fn an_event_whose_seq_is_not_a_number_is_skipped() {
    on_both_transports(|cloud| check_bad_event(cloud, Defect::WrongType("seq")));
}

#[test]
fn an_event_that_is_nested_too_deeply_is_skipped() {
    on_both_transports(|cloud| check_bad_event(cloud, Defect::TooDeep));
}

#[test]
fn an_event_that_always_gets_a_413_is_skipped() {
    on_both_transports(|cloud| check_bad_event(cloud, Defect::TooLarge));
}

#[test]
fn an_event_that_always_gets_a_500_is_skipped() {
    on_both_transports(|cloud| check_bad_event(cloud, Defect::ServerError));
}

/// Over HTTP only: the simulated `room-cli` takes too long to pass on such a row.
#[test]
#[ignore = "moves hundreds of megabytes"]
fn an_event_over_sixteen_mebibytes_is_skipped() {
    check_bad_event(&Cloud::new(), Defect::Huge);
}

#[test]
fn a_skipped_answer_is_not_replaced_by_an_earlier_message() {
    for defect in [Defect::WrongType("type"), Defect::TooDeep, Defect::TooLarge] {
        on_both_transports(|cloud| {
            let mut agent = cloud.agent();
            let (thread, id) = running_job(cloud, &mut agent);
            cloud.cloudroom.damage_events(&[BAD], defect);
            thread.say("All tests pass so far.");
            thread.call_tool("bash", json!({}), "1 failed");
            thread.complete(&format!("One test fails: {BAD}"));

            let row = agent.wait(&id);
            assert_eq!(row["state"], "completed", "{defect:?}: {row}");
            assert!(row["answer"].is_null(), "{defect:?}: {row}");
            assert_skipped_one(cloud, &row);
            assert!(show(cloud, &thread)["answer"].is_null());
            assert!(!cloud.world.roomd(&["wait", &id]).stdout.contains("so far"));

            // What the journal kept has to say the same.
            drop(agent);
            cloud.world.lose_cache();
            cloud.cloudroom.down();
            let row = cloud.agent().wait(&id);
            assert!(row["state"] == "completed" && row["answer"].is_null(), "{defect:?}: {row}");
            assert_skipped_one(cloud, &row);
        });
    }
}

#[test]
fn a_skipped_event_is_no_false_ending_of_a_running_turn() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, id) = running_job(cloud, &mut agent);
        cloud.cloudroom.damage_events(&[BAD], Defect::TooLarge);
        thread.call_tool("bash", json!({}), BAD);

        let waited = agent.call("thread_wait", json!({ "ids": [id], "wait_ms": 1000 })).ok();
        assert_eq!(waited["timed_out"], true, "{waited}");
        assert_eq!(waited["results"][0]["state"], "running", "{waited}");
        stop(&mut agent, &thread);
        assert_eq!(agent.wait(&id)["state"], "interrupted");
    });
}

#[test]
fn a_turn_whose_end_was_skipped_does_not_take_the_next_turns() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, first) = running_job(cloud, &mut agent);
        let second = agent.tell(&thread, "second");
        let turn = thread.running_turn().unwrap();
        cloud.cloudroom.damage_events(&["turn/completed", &turn], Defect::WrongType("type"));
        thread.say("Halfway.");
        thread.stop();
        thread.send("resume");
        thread.complete("The answer to resume.");
        thread.complete("The second answer.");

        assert_eq!(agent.wait(&second)["answer"]["text"], "The second answer.");
        let row = agent.wait(&first);
        assert!(row["state"] == "unknown" || row["state"] == "interrupted", "{row}");
        assert!(!row["answer"].to_string().contains("answer"), "{row}");
        assert_skipped_one(cloud, &row);
    });
}

#[test]
fn a_turn_whose_first_events_were_skipped_gets_no_other_turns_answer() {
    for kind in ["client/turn/requested", "turn/started", "turn/input/accepted"] {
        on_both_transports(|cloud| {
            let (thread, mut agent) = (held_thread(cloud), cloud.agent());
            cloud.cloudroom.damage_events(&[&format!(r#""type":"{kind}""#)], Defect::TooDeep);
            let (first, second) = (agent.tell(&thread, "first"), agent.tell(&thread, "second"));
            thread.complete("The first answer.");
            thread.complete("The second answer.");

            assert_eq!(agent.wait(&first)["answer"]["text"], "The first answer.", "{kind}");
            assert_eq!(agent.wait(&second)["answer"]["text"], "The second answer.", "{kind}");
            assert_eq!(agent.wait(&thread.id)["answer"]["text"], "The second answer.", "{kind}");
        });
    }
}

#[test]
fn a_thread_that_cannot_be_read_is_left_out_of_lists_and_counted() {
    for field in ["id", "projectId"] {
        on_both_transports(|cloud| {
            let [before, bad, after] = [(); 3].map(|()| cloud.cloudroom.add_thread(PERSONAL));
            cloud.cloudroom.damage_thread(&bad, Defect::WrongType(field));

            let mut agent = cloud.agent();
            for listed in lists(cloud, &mut agent) {
                assert_eq!(listed["skipped_threads"], 1, "{field}: {listed}");
                assert_eq!(listed_row(&listed, &before)["state"], "completed");
                assert_eq!(listed_row(&listed, &after)["state"], "completed");
            }
            let shown = cloud.world.roomd(&["ls"]).ok();
            assert!(shown.contains("not be read"), "{shown}");
        });
    }
}

#[test]
fn a_thread_that_goes_bad_does_not_break_the_list_or_other_jobs() {
    for defect in [Defect::WrongType("title"), Defect::TooDeep, Defect::ServerError] {
        on_both_transports(|cloud| {
            let mut agent = cloud.agent();
            let (bad, bad_id) = running_job(cloud, &mut agent);
            let (good, good_id) = running_job(cloud, &mut agent);
            agent.call("thread_list", json!({})).ok();
            cloud.cloudroom.damage_thread(&bad, defect);
            bad.set_title("Changed");
            good.complete("Unharmed.");

            let any = json!({ "ids": [bad_id, good_id], "until": "any" });
            let any = agent.call("thread_wait", any).ok();
            assert_eq!(any["results"][0]["state"], "running", "{defect:?}: {any}");
            assert_eq!(any["results"][1]["answer"]["text"], "Unharmed.", "{defect:?}: {any}");
            for listed in lists(cloud, &mut agent) {
                assert_eq!(listed_row(&listed, &good)["state"], "completed", "{defect:?}");
            }
        });
    }
}

/// A tool's result is damaged. The turn's answer comes after it, so it is still known.
fn check_bad_event(cloud: &Cloud, defect: Defect) {
    let mut agent = agent_with_one_slot(cloud);
    let (thread, id) = running_job(cloud, &mut agent);
    cloud.cloudroom.damage_events(&[BAD], defect);
    thread.say("Looking.");
    thread.call_tool("bash", json!({}), BAD);
    thread.complete("All green.");

    let row = agent.wait(&id);
    assert_eq!(row["answer"]["text"], "All green.", "{row}");
    assert_skipped_one(cloud, &row);
    check_reads(cloud, &mut agent, &thread);
    assert_life_goes_on(&mut agent, &thread);

    // A first reading goes through the history from its end, and so meets the row another way.
    drop(agent);
    let (other, mut agent) = (held_thread(cloud), cloud.agent());
    other.send("work");
    other.say("Looking.");
    other.call_tool("bash", json!({}), BAD);
    other.complete("All green.");
    assert_eq!(agent.wait(&other.id)["answer"]["text"], "All green.");
    check_reads(cloud, &mut agent, &other);
}

fn check_reads(cloud: &Cloud, agent: &mut Agent, thread: &CloudThread) {
    let got = agent.get(thread, 0);
    assert!(got["state"] == "completed" && got["stale"] == false, "{got}");
    assert_eq!(got["next_after_seq"], thread.last_seq());
    assert_skipped_one(cloud, &got);

    assert_eq!(show(cloud, thread)["answer"], "All green.");
    let logs = cloud.world.roomd(&["logs", &thread.id]).ok();
    assert!(logs.contains("Looking.") && logs.contains("All green."), "{logs}");
    assert!(logs.contains("not be read"), "{logs}");
    for listed in lists(cloud, agent) {
        assert_eq!(listed_row(&listed, thread)["state"], "completed");
    }
}

/// `room-cli` reads one row ahead, so a row that fails a request also hides the one before it.
#[track_caller]
fn assert_skipped_one(cloud: &Cloud, result: &Value) {
    let most = if cloud.is_http() { 1 } else { 2 };
    let skipped = result["skipped_events"].as_u64().unwrap_or(0);
    assert!((1..=most).contains(&skipped), "{result}");
}

/// The thread's slot is free, and its next turn gives its own answer.
#[track_caller]
fn assert_life_goes_on(agent: &mut Agent, thread: &CloudThread) {
    let spawn = json!({ "request_id": new_request_id(), "prompt": "elsewhere" });
    let spawned = agent.call("thread_spawn", spawn).ok();
    agent.wait(&text(&spawned["request_id"]));

    let next = agent.tell(thread, "next");
    thread.complete("The next answer.");
    assert_eq!(agent.wait(&next)["answer"]["text"], "The next answer.");
}

#[track_caller]
fn stop(agent: &mut Agent, thread: &CloudThread) {
    agent.call("thread_stop", json!({ "thread_id": thread.id })).ok();
    assert_eq!(thread.instructions().pop().unwrap().fate, Fate::Interrupted);
}

fn agent_with_one_slot(cloud: &Cloud) -> Agent {
    cloud.world.launch().env("ROOMD_MAX_RUNNING", "1").start()
}

#[track_caller]
fn show(cloud: &Cloud, thread: &CloudThread) -> Value {
    cloud.world.roomd(&["show", &thread.id, "--json"]).json()
}

/// What `thread_list` and `roomd ls` give.
#[track_caller]
fn lists(cloud: &Cloud, agent: &mut Agent) -> [Value; 2] {
    [agent.call("thread_list", json!({})).ok(), cloud.world.roomd(&["ls", "--json"]).json()]
}
