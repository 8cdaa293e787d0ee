//! A later checkout replaces roomd's own commit, and never the person's work.

use std::fs;

use roomd_tests::git::Entry::File;
use serde_json::json;

use crate::{BRANCH, Scene, assert_code};

/// The worktree is at roomd's commit, and the sandbox has gone on since.
fn outdated() -> (Scene, String) {
    let scene = Scene::with_sandbox(&[File(".gitignore", "*.local\n")]);
    scene.thread.checkout().sh("echo first > draft; echo first > dropped");
    let commit = scene.assert_comes_back()["commit"].as_str().unwrap().to_owned();
    scene.thread.checkout().sh("echo second > draft; rm dropped");
    (scene, commit)
}

#[test]
fn newer_work_replaces_the_commit_and_so_does_a_push() {
    let (scene, first) = outdated();
    fs::write(scene.worktree().join("settings.local"), "mine").unwrap();
    let second = scene.assert_comes_back();
    assert_eq!(second["previous_commit"], first);
    assert_eq!(scene.git_there(&["rev-list", "--count", "main..HEAD"]), "1");
    let same = scene.assert_comes_back();
    assert_eq!((&same["commit"], same.get("previous_commit")), (&second["commit"], None));

    let pushed = scene.thread.checkout().commit("Work");
    scene.thread.checkout().push();
    let result = scene.checkout().ok();
    assert_eq!((&result["commit"], &result["unpushed"]), (&json!(pushed), &json!(false)));
    assert_eq!(
        scene.git_there(&["rev-parse", "HEAD", "@{upstream}"]),
        format!("{pushed}\n{pushed}")
    );
    assert_eq!(scene.git_there(&["branch", "--show-current"]), BRANCH);
    assert_eq!(scene.read_there("settings.local"), "mine");
}

#[test]
fn the_persons_edits_commits_and_amendments_are_never_replaced() {
    let changes: [&[&str]; 3] =
        [&["status"], &["commit", "-am", "Mine"], &["commit", "-a", "--amend", "--no-edit"]];
    for command in changes {
        let (scene, _) = outdated();
        fs::write(scene.worktree().join("dropped"), "mine\n").unwrap();
        scene.git_there(command);
        let head = scene.git_there(&["rev-parse", "HEAD"]);
        assert_code(&scene.checkout(), "worktree_changed");
        assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), head);
        assert_eq!([scene.read_there("dropped"), scene.read_there("draft")], ["mine\n", "first\n"]);
    }
}

#[test]
fn an_ignored_file_of_the_persons_is_not_overwritten() {
    let (scene, first) = outdated();
    fs::write(scene.worktree().join("settings.local"), "mine").unwrap();
    scene.thread.checkout().sh("echo theirs > settings.local; git add --force settings.local");
    assert_code(&scene.checkout(), "worktree_changed");
    assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), first);
    assert_eq!(scene.read_there("settings.local"), "mine");
}

#[test]
fn a_commit_under_roomds_own_is_not_dropped_with_it() {
    let scene = Scene::with_sandbox(&[]);
    let sandbox = scene.thread.checkout();
    scene.repo.push(BRANCH, Some("main"), &[File("mine", "the person's\n")]);
    sandbox.sh(&format!("git pull --quiet origin {BRANCH}; echo first > draft"));
    scene.assert_comes_back();
    sandbox.git(&["reset", "--hard", "origin/main"]);
    sandbox.push();
    assert_code(&scene.checkout(), "worktree_changed");
    assert_eq!(scene.read_there("mine"), "the person's\n");
}

#[test]
fn it_is_not_given_up_for_a_checkout_that_lacks_the_unpushed_work() {
    let (scene, first) = outdated();
    scene.thread.checkout().push();
    scene.thread.checkout().write("dump", vec![0; 11 << 20]);
    let error = assert_code(&scene.checkout(), "git_unavailable");
    assert!(
        error["message"].as_str().unwrap().contains("dump") && error["thread_tell"].is_object()
    );
    assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), first);
}

#[test]
fn work_that_the_sandbox_has_lost_stays_on_a_branch() {
    let scene = Scene::with_sandbox(&[]);
    let sandbox = scene.thread.checkout();
    sandbox.sh("seq 20 > draft");
    scene.assert_comes_back();
    sandbox.sh("seq 2 30 > draft");
    let further = scene.assert_comes_back();
    assert_eq!(further.get("previous_branch"), None);

    // The disk is dropped twice. The first time, the agent begins the same file again.
    let mut last = further;
    for afresh in ["echo again > draft", "rm draft"] {
        sandbox.sh(afresh);
        let reply = scene.checkout();
        let branch = reply.ok()["previous_branch"].as_str().unwrap().to_owned();
        assert_eq!(scene.repo.git(&["rev-parse", &branch]), last["commit"]);
        assert!(reply.text().contains("gone from the sandbox"), "{}", reply.text());
        last = reply.ok();
    }
    assert!(scene.roomd(&["clean", "--yes"]).ok().contains("never pushed"));
    assert_eq!(scene.repo.git(&["branch", "--list", "*-earlier-*"]).lines().count(), 2);
}
