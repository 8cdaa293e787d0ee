//! What saves typing: `last`, bare ids, local times, and prompts as people write them.

use roomd_tests::{Cloud, Run};
use serde_json::json;

use crate::{Background, assert_in_order, error, json, nth_thread, roomd, run_plan, running};

#[test]
fn last_names_the_newest_job_in_each_command() {
    let cloud = Cloud::new();
    assert_eq!(error(&cloud.world, &["show", "last"])["code"], "unknown_id");
    let [older, newer] = ["A", "B"].map(|prompt| running(&cloud, prompt));
    // A stop is a request too, but no job.
    cloud.world.roomd(&["stop", &older.0.id]).ok();
    assert_eq!(json(&cloud.world, &["show", "last"])["thread_id"], newer.0.id);

    newer.0.send("Typed in the app");
    newer.0.complete("The job's own answer");
    assert_eq!(cloud.world.roomd(&["wait", "last"]).ok(), "The job's own answer\n");
    assert_eq!(json(&cloud.world, &["tell", "last", "More"])["thread_id"], newer.0.id);
}

#[test]
fn last_is_not_taken_over_by_a_chain_that_was_started_before() {
    let cloud = Cloud::new();
    let chain = json!([{"name": "a", "prompt": "A"}, {"name": "b", "prompt": "B", "after": ["a"]}]);
    run_plan(&cloud, chain);
    let first = nth_thread(&cloud, 0);
    let (own, _) = running(&cloud, "Mine");
    first.complete("Done");
    nth_thread(&cloud, 2).complete("Done");
    cloud.world.roomd(&["wait", "b"]).ok();
    assert_eq!(json(&cloud.world, &["show", "last"])["thread_id"], own.id);
}

#[test]
fn ls_takes_several_states_and_prints_bare_ids() {
    let cloud = Cloud::new();
    let [failed, completed, asking] = ["A", "B", "C"].map(|prompt| running(&cloud, prompt).0);
    failed.fail("Out of memory");
    completed.complete("Done");
    asking.ask("approval");
    cloud.world.roomd(&["wait", &failed.id, &completed.id, &asking.id]).failed();

    let both = format!("{}\n{}\n", asking.id, failed.id);
    assert_eq!(cloud.world.roomd(&["ls", "-q", "-s", "failed,needs_input"]).ok(), both);
    let repeated = ["ls", "-q", "-s", "failed", "-s", "needs_input,failed"];
    assert_eq!(cloud.world.roomd(&repeated).ok(), both);
    let cut = cloud.world.roomd(&["ls", "-q", "-s", "failed,needs_input", "-n", "1"]);
    assert!(cut.stderr.contains("There are more"), "{cut:#?}");
    assert_eq!(cut.ok(), format!("{}\n", asking.id));
    assert_eq!(cloud.world.roomd(&["ls", "-q", "-s", "paused"]).ok(), "");
}

#[test]
fn times_are_in_the_zone_of_the_command_not_of_the_daemon() {
    let cloud = Cloud::new();
    let (_, request) = running(&cloud, "Go");
    let journal = rusqlite::Connection::open(cloud.world.paths().journal()).unwrap();
    journal.execute("UPDATE requests SET created_at = 1800000000000", []).unwrap();
    for (zone, time) in [("UTC0", "2027-01-15 08:00:00 UTC"), ("KST-9", "2027-01-15 17:00:00 KST")]
    {
        let shown = Run::of(roomd(&cloud.world, &["requests", &request]).env("TZ", zone)).ok();
        assert!(shown.contains(time), "{shown}");
    }
}

#[test]
fn logs_can_stop_at_the_end_of_the_job() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    let logs = Background::start(&cloud.world, &["logs", "-f", "--until-end", "last"]);
    thread.say("Reading the tests");
    logs.expect("Reading the tests");
    thread.complete("All green");
    assert!(logs.program.exit_status().success());
    assert_in_order(&logs.printed(), &["Reading the tests", "All green", "completed"]);
    assert_eq!(cloud.world.roomd(&["logs", "-e", "last"]).ok(), logs.printed());
}

#[test]
fn a_refused_model_prints_the_choices() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_models("codex", &[("gpt-big", &["high"]), ("gpt-small", &["high"])]);
    let refusal = cloud.world.roomd(&["spawn", "-p", "codex", "-m", "gpt-bog", "Go"]).failed();
    assert_in_order(&refusal, &["error", "Choices", "codex: gpt-big, gpt-small"]);

    let spawned = json(&cloud.world, &["spawn", "-p", "codex", "-m", "gpt-big", "Go", "--wait"]);
    let thread = spawned["results"][0]["thread_id"].as_str().unwrap();
    let refusal = cloud.world.roomd(&["tell", thread, "--model", "gpt-bog", "Go on"]).failed();
    assert_in_order(&refusal, &["error", "Choices", "codex: gpt-big, gpt-small"]);
}

#[test]
fn a_prompt_may_begin_with_dashes_but_a_mistyped_option_is_no_prompt() {
    let cloud = Cloud::new();
    for prompt in ["---\ntitle: a=b\n---\nGo", "- [ ] Write the tests", "-- a remark"] {
        let spawned = Run::of(roomd(&cloud.world, &["spawn", prompt]).args(["-t", "T", "--json"]));
        let thread = spawned.json()["thread_id"].take();
        let told = json(&cloud.world, &["tell", thread.as_str().unwrap(), prompt, "--wait"]);
        assert_eq!(told["results"][0]["state"], json!("completed"));
        assert_eq!(cloud.cloudroom.times_ran(prompt), 2);
    }
    cloud.cloudroom.forget_requests();
    let mistyped: [&[&str]; 3] =
        [&["spawn", "--wiat"], &["spawn", "--wiat", "- [ ] Go"], &["spawn", "- [ ] Go", "--wiat"]];
    for arguments in mistyped {
        assert_eq!(cloud.world.roomd(arguments).status.code(), Some(2), "{arguments:?}");
    }
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}
