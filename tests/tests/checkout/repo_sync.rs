//! Work that Cloudroom's RepoSync has pushed to the base branch, and not to the thread's own.

use roomd_tests::cloudroom::{Fault, Route, Workspace};
use roomd_tests::git::Entry::{self, File};
use serde_json::json;

use crate::{BRANCH, Scene, assert_code};

const FIX: Entry = File("src/fix.rs", "fn fix() {}\n");

impl Scene {
    /// The sandbox stays on its own branch, and its commit lands on `base`.
    fn sync(&self, base: &str, parent: &str, entries: &[Entry]) -> String {
        let commit = self.repo.push(base, Some(parent), entries);
        let workspace = Workspace::new(BRANCH, &commit);
        self.thread.set_workspace(Workspace { default_branch: base.to_owned(), ..workspace });
        commit
    }
}

#[test]
fn the_sandboxs_head_is_taken_from_the_base_branch_without_what_follows_it() {
    for base in ["main", "develop"] {
        let scene = Scene::new();
        let synced = scene.sync(base, "main", &[FIX]);
        let theirs = scene.repo.push(base, Some(&synced), &[File("theirs", "\n")]);
        let own_main = scene.repo.git(&["rev-parse", "main"]);

        let reply = scene.checkout();
        let result = reply.ok();
        assert_eq!((&result["commit"], &result["found_on"]), (&json!(synced), &json!(base)));
        assert_eq!((&result["branch"], result.get("thread_tell")), (&json!(BRANCH), None));
        assert!(reply.text().contains("RepoSync"), "{}", reply.text());
        assert_eq!(scene.read_there("src/fix.rs"), "fn fix() {}\n");
        assert!(!scene.worktree().join("theirs").exists());
        assert_eq!(scene.repo.git(&["rev-parse", "main"]), own_main);
        assert_eq!(scene.repo.git(&["status", "--porcelain"]), "");

        let next = scene.sync(base, &theirs, &[File("more", "\n")]);
        assert_eq!(scene.checkout().ok()["previous_commit"], synced);
        assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), next);
    }
}

#[test]
fn a_branch_that_was_pushed_once_and_then_left_behind_is_no_obstacle() {
    let scene = Scene::new();
    let synced = scene.sync("main", &scene.push_a_fix(), &[File("more", "\n")]);
    assert_eq!(scene.checkout().ok()["commit"], synced);
}

#[test]
fn the_default_branch_is_tried_when_cloudroom_remembers_only_the_position() {
    let scene = Scene::new();
    let synced = scene.sync("main", "main", &[FIX]);
    let forgotten = Fault::Rewrite(|answer| {
        *answer = json!({"outcome": "unavailable", "failure": {"message": "It sleeps"}});
    });
    scene.cloud.cloudroom.inject_always(Route::GitStatus, forgotten);
    assert_eq!(scene.checkout().ok()["commit"], synced);
}

#[test]
fn a_risky_file_needs_consent_on_the_base_branch_too() {
    let scene = Scene::new();
    scene.sync("main", "main", &[File(".envrc", "echo hello\n")]);
    assert_code(&scene.checkout(), "needs_confirmation");
    scene.assert_nothing_made();
}

#[test]
fn a_synced_risky_file_needs_consent_under_later_work_whatever_its_date() {
    let scene = Scene::with_sandbox(&[]);
    let sandbox = scene.thread.checkout();
    scene.teammate_pushes("main");
    sandbox.sh(r#"git pull --quiet origin main; echo 'echo hello' >.envrc; git add --all
        GIT_COMMITTER_DATE="1700000000 +0000" git commit --quiet --message Synced
        git push --quiet origin HEAD:main"#);

    for later_work in
        ["echo draft >draft", "git add --all; git commit -qm More; git push -q origin HEAD"]
    {
        sandbox.sh(later_work);
        let error = assert_code(&scene.checkout(), "needs_confirmation");
        let risks = error["risky_paths"].as_array().unwrap();
        assert_eq!(Vec::from_iter(risks.iter().map(|risk| &risk["path"])), [".envrc"]);
        scene.assert_nothing_made();
    }
}

#[test]
fn work_that_was_never_committed_is_not_mistaken_for_synced() {
    let scene = Scene::with_sandbox(&[]);
    // Too large to be brought back without a push.
    scene.thread.checkout().write("dump", vec![0; 11 << 20]);
    assert_code(&scene.checkout(), "branch_not_pushed");
    scene.assert_nothing_made();
}

#[test]
fn an_empty_diff_says_where_synced_work_is() {
    let scene = Scene::new();
    scene.sync("main", "main", &[FIX]);
    let reply = scene.cloud.agent().call("thread_diff", scene.arguments());
    assert!(reply.text().contains("RepoSync"), "{}", reply.text());
}
