//! Cloudroom answers from old copies when a sandbox sleeps or its git fails, and does not say so.

use roomd_tests::cloudroom::{Fault, GitReads, Route, Sandbox};
use roomd_tests::eventually;
use roomd_tests::git::Entry::File;
use serde_json::json;

use crate::{Scene, assert_code};

/// A turn that roomd followed has left a text file and a binary one.
fn after_a_turn() -> Scene {
    let scene = Scene::with_sandbox(&[File("version", "0\n")]);
    scene.thread.checkout().sh(r"echo 1 > version; printf '\0one' > picture");
    let tell = json!({"thread_id": scene.thread.id, "prompt": "Go on"});
    scene.cloud.agent().call("thread_tell", tell).ok();
    let cache = rusqlite::Connection::open(scene.cloud.world.paths().cache()).unwrap();
    let read = "SELECT 1 FROM turn_ends WHERE reading ->> 'with_patches'";
    eventually("the changes are read", || cache.query_row(read, [], |_| Ok(())).is_ok());
    scene
}

#[test]
fn what_the_last_turn_left_comes_back_while_the_sandbox_sleeps() {
    let scene = after_a_turn();
    scene.thread.set_sandbox(Sandbox::Asleep);
    scene.cloud.world.kill_daemon();
    let asleep = scene.assert_comes_back();
    assert_eq!(asleep["stale"], true);

    scene.thread.set_sandbox(Sandbox::Ready);
    assert_eq!(scene.assert_comes_back()["commit"], asleep["commit"]);
}

#[test]
fn a_changed_binary_file_can_be_fetched_while_the_sandbox_sleeps() {
    let scene = after_a_turn();
    scene.thread.set_sandbox(Sandbox::Asleep);
    let saved = scene.cloud.world.roomd(&["file", &scene.thread.id, "picture", "--json"]).json();
    assert_eq!(saved["stale"], true);
    assert_eq!(std::fs::read(saved["path"].as_str().unwrap()).unwrap(), b"\0one");
}

#[test]
fn copies_from_before_a_later_turn_are_not_used() {
    let scene = after_a_turn();
    scene.cloud.world.kill_daemon();
    scene.thread.checkout().write("version", "2\n");
    scene.thread.send("From the app");
    scene.thread.set_sandbox(Sandbox::Asleep);
    scene.assert_refused("not read after its last turn");
}

#[test]
fn copies_are_not_used_for_a_sandbox_that_is_awake() {
    let scene = after_a_turn();
    scene.thread.checkout().write("version", "2\n");
    scene.thread.set_git_reads(GitReads::Fail);
    scene.assert_refused("Git failed");

    scene.thread.set_git_reads(GitReads::Succeed);
    let gate = scene.cloud.cloudroom.hold_request(Route::DiffPatch);
    let mut agent = scene.launch().start();
    let call = agent.start("thread_checkout", scene.arguments());
    gate.wait_for_request();
    scene.thread.set_git_reads(GitReads::Fail);
    gate.let_through();
    scene.thread.set_git_reads(GitReads::Succeed);
    assert_code(&agent.finish(call), "branch_not_pushed");
    scene.assert_nothing_made();
}

#[test]
fn an_old_copy_of_a_file_is_noticed_by_its_blob_id() {
    let scene = after_a_turn();
    let older = Fault::Rewrite(|answer| answer["content"] = json!("\0old"));
    scene.cloud.cloudroom.inject_always(Route::DiffFile, older);
    scene.assert_refused("\"picture\" does not match its blob id");
}

#[test]
fn a_patch_of_another_age_than_the_list_is_noticed() {
    let scene = after_a_turn();
    let newer = Fault::Rewrite(|answer| answer["files"][1]["additions"] = json!(2));
    scene.cloud.cloudroom.inject_always(Route::DiffFiles, newer);
    scene.thread.set_sandbox(Sandbox::Asleep);
    scene.assert_refused("\"version\" has a patch that does not agree");
}

#[test]
fn a_sandbox_that_changes_while_it_is_read_is_not_half_taken() {
    let scene = after_a_turn();
    let gate = scene.cloud.cloudroom.hold_reply(Route::DiffPatch);
    let mut agent = scene.launch().start();
    let call = agent.start("thread_checkout", scene.arguments());
    gate.wait_for_request();
    scene.thread.checkout().write("late", "added meanwhile\n");
    gate.release();
    let error = assert_code(&agent.finish(call), "branch_not_pushed");
    assert!(error["message"].as_str().unwrap().contains("changed while it was read"));
    scene.assert_nothing_made();
    scene.assert_comes_back();
}
