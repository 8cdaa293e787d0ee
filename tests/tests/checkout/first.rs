//! The first checkout of a thread.

use std::fs;

use roomd_tests::cloudroom::{Fault, PERSONAL, Route, Sandbox, Variant, Workspace};
use roomd_tests::git::Entry::File;
use roomd_tests::terminal::Terminal;
use roomd_tests::{Cloud, Run, Transport, programs};
use serde_json::{Value, json};

use crate::{BRANCH, Scene, assert_code};

/// Checks that the suggested `thread_tell` works as it stands, and gives its prompt.
fn send_the_fix(scene: &Scene, answer: &Value) -> String {
    let tell = &answer["thread_tell"];
    scene.launch().start().call("thread_tell", tell.clone()).ok();
    let prompt = tell["prompt"].as_str().unwrap();
    assert_eq!(scene.thread.instructions().last().unwrap().text, prompt);
    prompt.to_owned()
}

#[test]
fn the_branch_lands_in_a_worktree_beside_the_repository() {
    for variant in Variant::ALL {
        let scene = Scene::with(Cloud::with(Transport::Http, variant), &[]);
        let commit = scene.push("main", &[File("README.md", "New\n"), File("src/a.rs", "1\n2\n")]);
        let reply = scene.checkout();
        let result = reply.ok();

        assert_eq!(result["path"], json!(scene.worktree()));
        assert_eq!(result["branch"], BRANCH);
        assert_eq!(result["commit"], commit);
        assert_eq!(result["reused"], false);
        assert_eq!(result["diffstat"], json!({"files": 2, "additions": 3, "deletions": 1}));
        for part in [scene.worktree().to_str().unwrap(), BRANCH, &commit, "2 files, +3 -1"] {
            assert!(reply.text().contains(part), "{part} in {}", reply.text());
        }
        assert_eq!(scene.read_there("src/a.rs"), "1\n2\n");
        assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), commit);
        assert_eq!(scene.git_there(&["status", "-sb"]), format!("## {BRANCH}...origin/{BRANCH}"));
        assert!(!scene.repo.git(&["worktree", "list"]).contains("locked"));
    }
}

#[test]
fn the_persons_tree_index_and_branch_stay_as_they_are() {
    let scene = Scene::new();
    let commit = scene.push("main", &[File("README.md", "Theirs\n")]);
    scene.repo.git_in(&scene.repo.remote, &["tag", "v9", &commit]);
    fs::write(scene.repo.clone.join("README.md"), "Staged\n").unwrap();
    scene.repo.git(&["add", "README.md"]);
    fs::write(scene.repo.clone.join("README.md"), "Unstaged\n").unwrap();
    let before = scene.own_state();
    scene.checkout().ok();
    assert_eq!(scene.own_state(), before);
}

#[test]
fn it_works_from_a_subfolder_and_from_a_worktree_inside_the_repository() {
    let scene = Scene::new();
    scene.push_a_fix();
    scene.repo.git(&["worktree", "add", "--quiet", "--detach", "trees/mine"]);
    let deep = scene.repo.clone.join("trees/mine/deep");
    fs::create_dir(&deep).unwrap();
    let result = scene.checkout_by(&mut scene.launch().directory(deep).start()).ok();
    assert_eq!(result["path"], json!(scene.worktree()));
}

#[test]
fn build_files_are_reported_and_not_asked_about() {
    let scene = Scene::new();
    let files = [".github/workflows/ci.yml", "build.rs", "web/package.json"];
    scene.push("main", &files.map(|path| File(path, "{}\n")));
    let reply = scene.checkout();
    assert_eq!(reply.ok()["build_files"], json!(files));
    assert!(reply.text().contains("web/package.json"));
}

#[test]
fn a_branch_that_was_never_pushed_comes_with_the_tell_that_fixes_it() {
    let scene = Scene::new();
    scene.thread.set_workspace(Workspace::new(BRANCH, &"a".repeat(40)));
    let error = assert_code(&scene.checkout(), "branch_not_pushed");
    assert!(send_the_fix(&scene, &error).contains("git push"));
    scene.assert_nothing_made();
}

#[test]
fn a_branch_behind_the_sandbox_comes_with_the_tell_that_fixes_it() {
    let scene = Scene::new();
    scene.push_a_fix();
    scene.thread.set_workspace(Workspace::new(BRANCH, &"a".repeat(40)));
    let error = assert_code(&scene.checkout(), "branch_behind");
    assert!(send_the_fix(&scene, &error).contains("git push"));
    scene.assert_nothing_made();
}

#[test]
fn uncommitted_work_is_pointed_out_with_the_tell_that_fixes_it() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().push();
    // Too large to be brought back without a push.
    scene.thread.checkout().write("late.log", vec![0; 11 << 20]);
    let reply = scene.checkout();
    assert!(reply.ok()["warning"].as_str().unwrap().contains("uncommitted"));
    assert!(reply.text().contains(&send_the_fix(&scene, &reply.ok())));
}

#[test]
fn commits_that_others_pushed_on_top_are_taken_and_pointed_out() {
    let scene = Scene::new();
    let later = scene.repo.push(BRANCH, Some(&scene.push_a_fix()), &[File("more", "\n")]);
    let result = scene.checkout().ok();
    assert_eq!(result["commit"], later);
    assert_eq!(result["ahead_of_sandbox"], true);
}

#[test]
fn a_detached_sandbox_comes_with_the_tell_that_fixes_it() {
    let scene = Scene::new();
    scene.thread.set_workspace(Workspace { branch: None, ..Workspace::new("", &"a".repeat(40)) });
    let error = assert_code(&scene.checkout(), "branch_unusable");
    assert!(send_the_fix(&scene, &error).contains("git push"));
}

#[test]
fn a_sleeping_sandbox_serves_what_was_read_before_it_slept() {
    let scene = Scene::new();
    let commit = scene.push_a_fix();
    scene.thread.set_sandbox(Sandbox::Asleep);
    assert_code(&scene.checkout(), "git_unavailable");

    scene.thread.set_sandbox(Sandbox::Ready);
    scene.launch().start().call("thread_diff", scene.arguments()).ok();
    scene.thread.set_sandbox(Sandbox::Asleep);
    let result = scene.checkout().ok();
    assert_eq!((&result["commit"], &result["stale"]), (&json!(commit), &json!(true)));
}

#[test]
fn without_a_status_the_sandboxs_branch_and_head_are_enough() {
    let scene = Scene::new();
    let commit = scene.push_a_fix();
    let unavailable = |answer: &mut Value| {
        *answer = json!({"outcome": "unavailable", "failure": {"message": "Asleep"}});
    };
    scene.cloud.cloudroom.inject(Route::GitStatus, Fault::Rewrite(unavailable));
    assert_eq!(scene.checkout().ok()["commit"], commit);
    assert_eq!(scene.cloud.cloudroom.count(Route::Workspace), 1);
}

#[test]
fn a_thread_off_the_allowlist_or_without_a_repository_is_refused() {
    let scene = Scene::new();
    scene.push_a_fix();
    let mut agent = scene.launch().env_remove("CLOUDROOM_ALLOWED_GITHUB_REPOS").start();
    let personal = json!({"thread_id": scene.cloud.cloudroom.add_thread(PERSONAL).id});
    for tool in ["thread_checkout", "thread_diff"] {
        assert_code(&agent.call(tool, scene.arguments()), "repository_not_allowed");
        assert_code(&agent.call(tool, personal.clone()), "git_unavailable");
    }
    assert_eq!(scene.cloud.cloudroom.count(Route::DiffFiles), 0);
    scene.assert_nothing_made();
}

#[test]
fn the_cli_transport_says_that_it_cannot() {
    let scene = Scene::with(Cloud::with(Transport::Cli, Variant::Newer), &[]);
    scene.push_a_fix();
    for tool in ["thread_checkout", "thread_diff"] {
        assert_code(
            &scene.launch().start().call(tool, scene.arguments()),
            "unsupported_by_transport",
        );
    }
}

#[test]
fn roomd_checkout_asks_on_a_terminal_and_nowhere_else() {
    let scene = Scene::new();
    scene.push("main", &[File(".envrc", "echo hello\n")]);
    let command = || {
        let mut roomd = scene.cloud.world.command(programs::roomd());
        roomd.args(["checkout", &scene.thread.id]).current_dir(&scene.repo.clone);
        roomd
    };
    assert!(Run::of(&mut command()).failed().contains("roomd approve"));
    let mut terminal = Terminal::start(&scene.cloud.world, &mut command());
    assert!(terminal.answer("n").contains(".envrc"));
    assert!(!terminal.finish().0.success());
    scene.assert_nothing_made();

    let mut terminal = Terminal::start(&scene.cloud.world, &mut command());
    terminal.answer("y");
    assert!(terminal.ok().contains(scene.worktree().to_str().unwrap()));
    assert_eq!(Run::of(command().arg("--json")).json()["reused"], true);
}
