//! Checking out a thread whose worktree or branch is already there.

use std::fs;

use roomd_tests::git::Entry::File;
use serde_json::json;

use crate::{BRANCH, Scene, assert_code};

/// A scene that has been checked out once, and that commit.
fn checked_out() -> (Scene, String) {
    let scene = Scene::new();
    let commit = scene.push("main", &[File("src/fix.rs", "1\n"), File(".gitignore", "*.local\n")]);
    scene.checkout().ok();
    (scene, commit)
}

#[test]
fn with_nothing_new_the_worktree_is_reused_untouched() {
    let (scene, commit) = checked_out();
    fs::write(scene.worktree().join("src/fix.rs"), "mine\n").unwrap();
    let result = scene.checkout().ok();
    assert_eq!((&result["reused"], &result["commit"]), (&json!(true), &json!(commit)));
    assert_eq!(scene.read_there("src/fix.rs"), "mine\n");
}

#[test]
fn new_commits_fast_forward_a_clean_worktree() {
    let (scene, first) = checked_out();
    let second = scene.push(&first, &[File("src/fix.rs", "2\n")]);
    let result = scene.checkout().ok();
    assert_eq!((&result["reused"], &result["commit"]), (&json!(true), &json!(second)));
    assert_eq!(result["previous_commit"], first);
    assert_eq!(scene.read_there("src/fix.rs"), "2\n");
    assert_eq!(scene.git_there(&["rev-parse", BRANCH]), second);
    assert_eq!(scene.git_there(&["status", "--porcelain"]), "");
}

#[test]
fn a_repeat_of_a_call_whose_answer_was_lost_sees_new_commits() {
    let scene = Scene::new();
    let first = scene.push_a_fix();
    scene.checkout().ok();
    let journal = rusqlite::Connection::open(scene.cloud.world.paths().journal()).unwrap();
    journal.execute("UPDATE requests SET answered = 0", []).unwrap();
    let second = scene.push(&first, &[File("src/fix.rs", "2\n")]);
    assert_eq!(scene.checkout().ok()["commit"], second);
}

#[test]
fn new_commits_are_checked_again() {
    let (scene, first) = checked_out();
    let second = scene.push(&first, &[File(".vscode/tasks.json", "{}\n")]);
    assert_code(&scene.checkout(), "needs_confirmation");
    assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), first);
    assert_eq!(scene.checkout_with_yes().1.ok()["commit"], second);
    // The approved commit is on disk already, but its yes covers no other.
    scene.checkout().ok();
    scene.push(&second, &[File("src/fix.rs", "3\n")]);
    assert_code(&scene.checkout(), "needs_confirmation");
}

#[test]
fn the_persons_files_in_the_worktree_are_never_overwritten() {
    for mine in ["src/fix.rs", "notes.txt", "keys.local"] {
        let (scene, first) = checked_out();
        fs::write(scene.worktree().join(mine), "mine\n").unwrap();
        scene.push(&first, &[File("keys.local", "theirs\n")]);
        assert_code(&scene.checkout(), "worktree_changed");
        assert_eq!(scene.read_there(mine), "mine\n");
        assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), first);
    }
}

#[test]
fn a_force_push_a_local_commit_or_another_branch_leaves_the_worktree_alone() {
    let (scene, first) = checked_out();
    scene.push("main", &[File("src/fix.rs", "rewritten\n")]);
    assert_code(&scene.checkout(), "worktree_changed");

    scene.push(&first, &[File("src/fix.rs", "2\n")]);
    scene.git_there(&["switch", "--quiet", "--create", "mine"]);
    assert_code(&scene.checkout(), "worktree_changed");

    scene.git_there(&["switch", "--quiet", BRANCH]);
    scene.git_there(&["commit", "--quiet", "--allow-empty", "--message=Mine"]);
    assert_code(&scene.checkout(), "worktree_changed");
    assert_eq!(scene.read_there("src/fix.rs"), "1\n");
}

#[test]
fn a_worktree_that_was_removed_or_deleted_is_made_again() {
    let (scene, first) = checked_out();
    scene.repo.git(&["worktree", "remove", scene.worktree().to_str().unwrap()]);
    let second = scene.push(&first, &[File("src/fix.rs", "2\n")]);
    assert_eq!(scene.checkout().ok()["branch"], BRANCH);

    fs::remove_dir_all(scene.worktree()).unwrap();
    let result = scene.checkout().ok();
    assert_eq!((&result["reused"], &result["branch"]), (&json!(false), &json!(BRANCH)));
    assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), second);
}

#[test]
fn a_locked_worktree_whose_folder_is_away_is_left_alone() {
    let (scene, _) = checked_out();
    scene.repo.git(&["worktree", "lock", scene.worktree().to_str().unwrap()]);
    fs::rename(scene.worktree(), scene.cloud.world.home().join("unplugged")).unwrap();
    assert_code(&scene.checkout(), "path_taken");
    assert!(scene.repo.git(&["worktree", "list"]).contains("locked"));
}

#[test]
fn a_branch_that_the_person_has_moved_into_their_own_tree_does_not_move() {
    let (scene, first) = checked_out();
    scene.repo.git(&["worktree", "remove", scene.worktree().to_str().unwrap()]);
    scene.repo.git(&["switch", "--quiet", BRANCH]);
    scene.push(&first, &[File("src/fix.rs", "2\n")]);
    assert_eq!(scene.checkout().ok()["branch"], format!("roomd/{}", scene.thread.id));
    assert_eq!(scene.repo.git(&["rev-parse", "HEAD"]), first);
}

#[test]
fn checkouts_at_once_make_one_worktree() {
    let scene = Scene::new();
    scene.push_a_fix();
    let mut agent = scene.launch().start();
    let calls = [(); 4].map(|()| agent.start("thread_checkout", scene.arguments()));
    let made = calls.iter().filter(|call| agent.finish(**call).ok()["reused"] == false);
    assert_eq!(made.count(), 1);
}
