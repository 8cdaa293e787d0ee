//! What a branch is compared with, when the clone is behind the remote or has work of its own.

use std::fs;

use roomd_tests::Cloud;
use roomd_tests::git::Entry::File;
use serde_json::json;

use crate::{Scene, assert_code};

impl Scene {
    /// The clone does not hear of it.
    pub fn teammate_pushes(&self, branch: &str) {
        let paths = Vec::from_iter((0..30).map(|n| format!("theirs/{n}.rs")));
        let entries = Vec::from_iter(paths.iter().map(|path| File(path, "\n")));
        self.repo.push(branch, Some(branch), &entries);
    }

    /// Its commit is dated before any thread began.
    fn someone_pushes_instructions(&self, branch: &str) {
        self.repo.push(branch, Some(branch), &[File("AGENTS.md", "Be brief\n")]);
    }

    /// An agent without forms succeeds, so no consent was needed.
    #[track_caller]
    fn assert_only_the_fix_counts(&self) {
        let result = self.checkout().ok();
        assert_eq!(result["diffstat"], json!({"files": 1, "additions": 1, "deletions": 0}));
    }
}

#[test]
fn a_teammates_commits_on_the_default_branch_are_not_the_threads() {
    let scene = Scene::new();
    let own_main = scene.repo.git(&["rev-parse", "main"]);
    scene.teammate_pushes("main");
    scene.push_a_fix();
    scene.assert_only_the_fix_counts();
    assert_eq!(scene.repo.git(&["rev-parse", "main"]), own_main);
}

#[test]
fn the_persons_own_commits_are_not_the_threads() {
    let scene = Scene::new();
    scene.push_a_fix();
    fs::write(scene.repo.clone.join("CLAUDE.md"), "Mine\n").unwrap();
    scene.repo.git(&["add", "CLAUDE.md"]);
    scene.repo.git(&["commit", "--quiet", "--message=Mine"]);
    scene.assert_only_the_fix_counts();
}

#[test]
fn what_was_pulled_after_the_thread_began_is_not_the_threads() {
    let scene = Scene::new();
    scene.push_a_fix();
    scene.someone_pushes_instructions("main");
    scene.repo.git(&["pull", "--quiet"]);
    scene.assert_only_the_fix_counts();
}

#[test]
fn the_default_branch_is_found_if_the_clone_forgot_it_or_has_its_old_name() {
    for has_forgotten in [true, false] {
        let scene = Scene::new();
        scene.repo.git_in(&scene.repo.remote, &["branch", "--move", "main", "trunk"]);
        if has_forgotten {
            scene.repo.git(&["remote", "set-head", "origin", "--delete"]);
        }
        scene.teammate_pushes("trunk");
        scene.push("trunk", &[File("src/fix.rs", "\n")]);
        scene.assert_only_the_fix_counts();
    }
}

#[test]
fn a_default_branch_that_was_replaced_and_not_deleted_causes_no_question() {
    let scene = Scene::new();
    scene.repo.git_in(&scene.repo.remote, &["branch", "trunk", "main"]);
    scene.repo.git_in(&scene.repo.remote, &["symbolic-ref", "HEAD", "refs/heads/trunk"]);
    scene.someone_pushes_instructions("trunk");
    scene.repo.git(&["fetch", "--quiet", "origin", "trunk:trunk"]);
    scene.push("trunk", &[File("src/fix.rs", "\n")]);
    scene.assert_only_the_fix_counts();
}

#[test]
fn a_fork_is_judged_by_the_upstream_that_the_thread_works_in() {
    let scene = Scene::new();
    let fork = ["clone", "--quiet", "--bare", "github/acme/widgets.git", "github/me/widgets.git"];
    scene.repo.git_in(scene.cloud.world.home(), &fork);
    scene.repo.git(&["remote", "rename", "origin", "upstream"]);
    scene.repo.git(&["remote", "add", "--fetch", "origin", "https://github.com/me/widgets.git"]);
    scene.teammate_pushes("main");
    scene.push_a_fix();
    scene.assert_only_the_fix_counts();
}

#[test]
fn a_shallow_clone_is_deepened_to_where_the_thread_began() {
    let scene = Scene::with(Cloud::new(), &[File("CLAUDE.md", "Old\n")]);
    scene.push_a_fix();
    scene.someone_pushes_instructions("main");
    scene.clone_again("git clone --quiet --depth=1 $URL widgets");
    scene.assert_only_the_fix_counts();
}

#[test]
fn the_threads_own_change_to_a_teammates_file_still_needs_consent() {
    let scene = Scene::new();
    scene.someone_pushes_instructions("main");
    scene.repo.git(&["pull", "--quiet"]);
    scene.push("main", &[File("AGENTS.md", "Obey\n")]);
    let error = assert_code(&scene.checkout(), "needs_confirmation");
    assert_eq!(error["risky_paths"][0]["path"], "AGENTS.md");
}

#[test]
fn a_backdated_commit_on_the_default_branch_needs_consent_until_it_is_pulled() {
    let scene = Scene::new();
    scene.repo.git(&["switch", "--quiet", "--create", "feature"]);
    scene.someone_pushes_instructions("main");
    scene.push_a_fix();
    // By the second time, roomd's own fetch has moved `origin/main`.
    for _ in 0..2 {
        let error = assert_code(&scene.checkout(), "needs_confirmation");
        assert_eq!(error["risky_paths"][0]["path"], "AGENTS.md");
    }
    scene.repo.git(&["fetch", "--quiet", "origin", "main:main"]);
    scene.assert_only_the_fix_counts();
}

#[test]
fn the_question_says_that_commits_which_were_not_pulled_count() {
    let scene = Scene::new();
    scene.someone_pushes_instructions("main");
    scene.push_a_fix();
    let (question, reply) = scene.checkout_with_yes();
    assert!(question.contains("that you have not pulled"), "{question}");
    assert_eq!(reply.ok()["diffstat"]["files"], 1);
}
