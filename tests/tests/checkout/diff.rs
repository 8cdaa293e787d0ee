//! `thread_diff`, and the changes on a finished thread's card.

use roomd_tests::cloudroom::{CloudThread, Fault, Route, Sandbox, Turns};
use roomd_tests::git::Entry::File;
use roomd_tests::{Agent, Cloud, eventually};
use serde_json::{Value, json};

use crate::{BRANCH, Scene, assert_code};

/// What git prints in the sandbox for the changes under `path`.
fn patch(thread: &CloudThread, path: &str) -> String {
    thread.checkout().git(&["diff", "origin/main", "--", path]) + "\n"
}

/// A thread with one committed file and one that is not. Nothing is pushed, and the agent is in no
/// clone.
fn at_work() -> (Cloud, Agent, CloudThread) {
    let Scene { cloud, thread, .. } =
        Scene::with_sandbox(&[File("src/a.rs", "old\n"), File("src2/b.rs", "old\n")]);
    let checkout = thread.checkout();
    checkout.write("src/a.rs", "first\n");
    checkout.commit("Change a");
    checkout.write("src2/b.rs", "second\n");
    let agent = cloud.agent();
    (cloud, agent, thread)
}

/// Sends a tell whose turn runs until the test ends it, and gives the arguments of a wait for it.
fn start_turn(agent: &mut Agent, thread: &CloudThread) -> Value {
    thread.set_turns(Turns::Hold);
    let told = agent.call("thread_tell", json!({"thread_id": thread.id, "prompt": "Go on"})).ok();
    json!({"ids": [told["request_id"]]})
}

/// A loaded machine may be too slow for the first card, which does not wait long.
fn work_on_card(agent: &mut Agent, wait: &Value) -> Value {
    roomd_tests::eventually_some("the card shows the work", || {
        agent.call("thread_wait", wait.clone()).ok()["results"][0].get("work").cloned()
    })
}

#[test]
fn files_and_patches_need_no_push_and_no_clone() {
    let (cloud, mut agent, thread) = at_work();
    let reply = agent.call("thread_diff", json!({"thread_id": thread.id}));
    let diff = reply.ok();
    assert_eq!(diff["patch"], patch(&thread, "."));
    assert_eq!(
        diff["files"][1],
        json!({"path": "src2/b.rs", "change": "modified", "additions": 1, "deletions": 1})
    );
    assert_eq!(diff["diffstat"], json!({"files": 2, "additions": 2, "deletions": 2}));
    let facts =
        ["branch", "base", "has_uncommitted", "stale", "next_offset"].map(|name| &diff[name]);
    assert_eq!(json!(facts), json!([BRANCH, "main", true, false, null]));
    assert!(diff["read_at"].is_i64());
    assert!(reply.text().contains("+second") && reply.text().contains("UTC"));
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn paths_choose_files_and_whole_folders() {
    let (_cloud, mut agent, thread) = at_work();
    for paths in [json!(["src"]), json!(["./src/"]), json!("src/a.rs")] {
        let diff = agent.call("thread_diff", json!({"thread_id": thread.id, "paths": paths})).ok();
        assert_eq!(diff["patch"], patch(&thread, "src"));
    }
    let mut files = |paths| {
        agent.call("thread_diff", json!({"thread_id": thread.id, "paths": paths})).ok()["files"]
            .take()
    };
    assert_eq!(files(json!(["."])), files(Value::Null));
    let miss = agent.call("thread_diff", json!({"thread_id": thread.id, "paths": ["sr"]}));
    assert_eq!(assert_code(&miss, "invalid_input")["field"], "paths");
}

#[test]
fn a_long_diff_comes_whole_in_pages_that_no_client_cuts() {
    let (_cloud, mut agent, thread) = at_work();
    for number in 0..120 {
        let path = format!("folder/{}{number}.rs", "long".repeat(20));
        thread.checkout().write(&path, format!("{number}{}\n", "\"é`".repeat(99)));
    }
    thread.checkout().commit("Add many files");

    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let reply = agent.call("thread_diff", json!({"thread_id": thread.id, "offset": offset}));
        let page = reply.ok();
        assert!(reply.text().len() < 10_000 && page.to_string().len() < 10_000);
        assert_eq!(page["files_omitted"] != 0, offset == 0);
        whole += page["patch"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
    assert_eq!(whole, patch(&thread, "."));
    let past =
        agent.call("thread_diff", json!({"thread_id": thread.id, "offset": whole.len() + 1}));
    assert_eq!(assert_code(&past, "invalid_input")["field"], "offset");
}

#[test]
fn no_file_name_crowds_the_patch_off_the_first_page() {
    let (_cloud, mut agent, thread) = at_work();
    thread.checkout().write(&vec!["`".repeat(200); 14].join("/"), "x\n");
    let diff = agent.call("thread_diff", json!({"thread_id": thread.id})).ok();
    assert!(diff["patch"].as_str().unwrap().starts_with("diff --git a/```"));
}

#[test]
fn what_cloudroom_cuts_is_said_to_be_cut() {
    let (cloud, mut agent, thread) = at_work();
    thread.checkout().write("src/a.rs", "a long file\n".repeat(50_000));
    (0..500).for_each(|number| thread.checkout().write(&format!("tmp/{number}"), ""));
    let text = cloud.world.roomd(&["diff", &thread.id, "src"]).ok();
    assert!(text.contains("More files changed") && text.contains("cut the patch of \"src/a.rs\""));

    cloud.cloudroom.inject(Route::DiffPatch, Fault::DropReply);
    assert_code(
        &agent.call("thread_diff", json!({"thread_id": thread.id})),
        "cloudroom_unreachable",
    );
}

#[test]
fn roomd_diff_prints_all_of_it_and_obeys_none_of_it() {
    let (cloud, _agent, thread) = at_work();
    let hostile = format!("\u{1b}[2J\u{202e}{}end\n", "long ".repeat(5000));
    thread.checkout().write("x\u{1b}]0;owned\u{7}", hostile);
    thread.checkout().commit("Add x");
    let shown = cloud.world.roomd(&["diff", &thread.id]).ok();
    assert!(shown.contains("long end\n") && shown.contains("2 hidden characters"), "{shown}");
    assert!(!shown.contains(['\u{1b}', '\u{7}', '\u{202e}']));
    assert_eq!(
        cloud.world.roomd(&["diff", &thread.id, "--json"]).json()["patch"],
        patch(&thread, ".")
    );
}

#[test]
fn a_finished_threads_card_shows_its_branch_and_diffstat_and_when_they_were_read() {
    let (cloud, mut agent, thread) = at_work();
    let wait = start_turn(&mut agent, &thread);
    thread.finish();
    let work = work_on_card(&mut agent, &wait);
    let one_file = json!({"files": 1, "additions": 1, "deletions": 1});
    assert_eq!(
        [&work["branch"], &work["diffstat"], &work["uncommitted"]],
        [&json!(BRANCH), &one_file, &one_file]
    );
    assert!(work["read_at"].is_i64());
    let card = agent.call("thread_wait", wait).text();
    assert!(
        card.contains(BRANCH) && card.contains("1 file, +1 -1") && card.contains("UTC"),
        "{card}"
    );
    let shown = cloud.world.roomd(&["show", &thread.id]).ok();
    assert!(shown.contains(BRANCH) && shown.contains("1 file, +1 -1"), "{shown}");
    assert_eq!(cloud.cloudroom.count(Route::GitStatus), 1);

    let wait = start_turn(&mut agent, &thread);
    thread.checkout().git(&["reset", "--hard", "origin/main"]);
    thread.finish();
    assert_eq!(work_on_card(&mut agent, &wait)["diffstat"]["files"], 0);
}

#[test]
fn what_was_read_as_the_turn_ended_outlasts_sleep_and_a_restart() {
    let (cloud, mut agent, thread) = at_work();
    let wait = start_turn(&mut agent, &thread);
    thread.finish();
    // Nobody is waiting.
    let cache = rusqlite::Connection::open(cloud.world.paths().cache()).unwrap();
    let kept = "SELECT reading ->> '$.git_snapshot.read_at' FROM turn_ends WHERE reading ->> 'with_patches'";
    let read_at: i64 = roomd_tests::eventually_some("the changes are read", || {
        cache.query_row(kept, [], |row| row.get(0)).ok()
    });
    thread.set_sandbox(Sandbox::Asleep);
    cloud.world.kill_daemon();

    assert_eq!(work_on_card(&mut agent, &wait)["read_at"], read_at);
    let diff = agent.call("thread_diff", json!({"thread_id": thread.id, "paths": ["src2"]})).ok();
    assert_eq!((&diff["stale"], &diff["read_at"]), (&json!(true), &json!(read_at)));
    assert_eq!(diff["patch"], patch(&thread, "src2"));
}

#[test]
fn remembered_values_of_unknown_age_are_not_passed_off_as_fresh() {
    let (_cloud, mut agent, thread) = at_work();
    let arguments = json!({"thread_id": thread.id});
    thread.set_sandbox(Sandbox::Asleep);
    assert_code(&agent.call("thread_diff", arguments.clone()), "git_unavailable");

    thread.set_sandbox(Sandbox::Ready);
    agent.call("thread_diff", arguments.clone()).ok();
    thread.set_sandbox(Sandbox::Asleep);
    let reply = agent.call("thread_diff", arguments);
    assert_eq!((&reply.ok()["stale"], &reply.ok()["read_at"]), (&json!(true), &Value::Null));
    assert!(reply.text().contains("unknown time"));
    assert_eq!(work_on_card(&mut agent, &json!({"ids": [thread.id]}))["read_at"], Value::Null);
}

#[test]
fn a_slow_or_failing_git_read_does_not_hold_up_the_answer() {
    let (cloud, mut agent, thread) = at_work();
    let wait = start_turn(&mut agent, &thread);
    let gate = cloud.cloudroom.hold_request(Route::GitStatus);
    let call = agent.start("thread_wait", wait.clone());
    thread.complete("Done.");
    let result = agent.finish(call).ok()["results"][0].clone();
    assert_eq!((&result["answer"]["text"], result.get("work")), (&json!("Done."), None));
    gate.release();
    assert_eq!(work_on_card(&mut agent, &wait)["branch"], BRANCH);

    cloud.cloudroom.inject_always(Route::GitStatus, Fault::FailBefore(500, "internal_error"));
    let wait = start_turn(&mut agent, &thread);
    thread.finish();
    let result = agent.call("thread_wait", wait).ok()["results"][0].clone();
    assert_eq!((&result["state"], result.get("work")), (&json!("completed"), None));
    eventually("the read was tried", || cloud.cloudroom.count(Route::GitStatus) == 2);
}

#[test]
fn the_two_tools_take_little_of_the_tool_list() {
    let tools = Cloud::new().agent().tools();
    let ours = tools
        .iter()
        .filter(|tool| tool["name"] == "thread_diff" || tool["name"] == "thread_checkout");
    let sizes: Vec<usize> = ours.map(|tool| tool.to_string().len()).collect();
    assert!(sizes.len() == 2 && sizes.iter().sum::<usize>() < 1300, "{sizes:?}");
}
