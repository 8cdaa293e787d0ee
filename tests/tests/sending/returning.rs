//! A checkout says whether the work builds on the local changes that were sent.

use roomd_tests::cloudroom::Checkout;
use serde_json::{Value, json};

use crate::{Scene, text, to, with_changes};

/// What a checkout says of the snapshot, after the remote agent has done `work`.
fn check_after(work: impl Fn(&Checkout)) -> (Value, String) {
    let scene = Scene::new();
    scene.write("draft.rs", "Draft\n");
    let mut agent = scene.sender();
    let spawned = agent.call("thread_spawn", with_changes("Go")).ok();
    let thread = scene.finished(&spawned);
    work(&thread.checkout());
    let reply = agent.call("thread_checkout", json!({"thread_id": thread.id}));
    let check = reply.ok()["local_changes"].take();
    assert_eq!(check["snapshot"], spawned["local_changes"]["snapshot"]);
    (check, reply.text())
}

fn fix_and_push(sandbox: &Checkout) {
    sandbox.write("fix.rs", "Fix\n");
    sandbox.commit("Fix");
    sandbox.push();
}

#[test]
fn work_on_top_of_the_snapshot_is_said_to_build_on_it() {
    let (check, shown) = check_after(fix_and_push);
    assert_eq!(check["builds_on_snapshot"], true);
    assert!(shown.contains("builds on the local changes"), "{shown}");
}

#[test]
fn the_command_that_is_shown_adds_only_the_agents_part_to_the_edited_clone() {
    let scene = Scene::new();
    scene.write("draft.rs", "Draft\n");
    let mut agent = scene.sender();
    let thread = scene.finished(&agent.call("thread_spawn", with_changes("Go")).ok());
    fix_and_push(&thread.checkout());
    let checked_out = agent.call("thread_checkout", json!({"thread_id": thread.id})).ok();

    let note = text(&checked_out["local_changes"]["note"]);
    let (_, command) = note.split_once("run there: ").expect("a command");
    let mut shell = scene.cloud.world.command("sh");
    shell.current_dir(&scene.repo.clone).args(["-c", command]);
    assert!(shell.status().unwrap().success());
    let read = |name| std::fs::read_to_string(scene.repo.clone.join(name)).unwrap();
    assert_eq!([read("draft.rs"), read("fix.rs")], ["Draft\n", "Fix\n"]);
    let diff = agent.call("thread_diff", json!({"thread_id": thread.id})).ok();
    assert_eq!(diff["includes_local_changes"], true);
    let listed = agent.call("thread_list", json!({})).ok();
    assert_eq!(listed["threads"][0]["title"], "Go");
}

#[test]
fn a_squash_that_keeps_the_files_still_counts() {
    let (check, _) = check_after(|sandbox| {
        sandbox.git(&["reset", "--soft", "origin/main"]);
        fix_and_push(sandbox);
    });
    assert_eq!(check["builds_on_snapshot"], true);
    assert!(text(&check["note"]).contains("in other commits"));
}

#[test]
fn work_that_ignored_the_snapshot_is_said_not_to_build_on_it() {
    let (check, shown) = check_after(|sandbox| {
        sandbox.git(&["reset", "--hard", "origin/main"]);
        fix_and_push(sandbox);
    });
    assert_eq!(check["builds_on_snapshot"], false);
    assert!(shown.contains("does not build on the local changes"), "{shown}");
}

#[test]
fn a_fork_is_checked_against_what_its_source_had_been_sent_by_then() {
    let scene = Scene::new();
    scene.write("draft.rs", "Draft\n");
    let mut agent = scene.sender();
    let spawned = agent.call("thread_spawn", with_changes("Go")).ok();
    let source = scene.finished(&spawned);
    let fork = scene.finished(&json!({"thread_id": source.fork("Review").id}));
    fork.checkout().git(&["reset", "--hard", "origin/main"]);
    fix_and_push(&fork.checkout());
    scene.write("draft.rs", "Later\n");
    agent.call("thread_tell", to(&source, with_changes("More"))).ok();

    let result = agent.call("thread_checkout", json!({"thread_id": fork.id})).ok();
    assert_eq!(result["local_changes"]["snapshot"], spawned["local_changes"]["snapshot"]);
    assert_eq!(result["local_changes"]["builds_on_snapshot"], false);
}
