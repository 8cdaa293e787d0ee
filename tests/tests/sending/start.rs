//! A spawn says what it lacks of the caller's clone.

use std::fs;

use roomd_tests::git::REPO;
use serde_json::{Value, json};

use crate::{Scene, refused, text};

fn in_repo(more: Value) -> Value {
    let mut arguments = more;
    arguments["prompt"] = json!("Go");
    arguments["github_repo"] = json!(REPO);
    arguments
}

/// Puts a `git` on the agent's path that runs `script` first.
fn path_with_git(scene: &Scene, script: &str) -> String {
    let path = std::env::var("PATH").unwrap();
    let script = format!("{script}\nPATH='{path}' exec git \"$@\"");
    let git = scene.cloud.world.write_script("bin/git", &script);
    format!("{}:{path}", git.parent().unwrap().display())
}

#[test]
fn an_agent_is_told_its_repository_and_that_personal_has_no_code() {
    let scene = Scene::new();
    let mut agent = scene.launch().spawn();
    let instructions = agent.handshake().result()["instructions"].to_string();
    assert!(instructions.contains("This folder is a clone of acme/widgets."), "{instructions}");
    let spawned = agent.call("thread_spawn", json!({"prompt": "Go"})).ok();
    assert_eq!(spawned["requested_execution"]["project"], "proj_personal");
    let warning = text(&spawned["warning"]);
    assert!(warning.contains("has no code") && warning.contains(REPO), "{warning}");

    let mut elsewhere = scene.cloud.world.launch().spawn();
    assert!(!elsewhere.handshake().result()["instructions"].to_string().contains("a clone of"));
    assert!(elsewhere.call("thread_spawn", json!({"prompt": "Go"})).ok()["warning"].is_null());
}

#[test]
fn a_spawn_says_which_local_work_stays_behind_and_asks_no_remote() {
    let scene = Scene::new();
    let path = path_with_git(&scene, "echo \"$@\" >>~/git.log");
    let mut agent = scene.launch().env("PATH", path).start();
    let mut warning = |more| agent.call("thread_spawn", in_repo(more)).ok()["warning"].take();
    assert!(warning(json!({})).is_null());

    scene.sh("git switch -qc feature; echo a >a; git add a; git commit -qm A; git push -qu origin feature").ok();
    assert!(text(&warning(json!({}))).contains("without this clone's 1 commit."));
    assert!(warning(json!({"base_branch": "feature"})).is_null());

    scene.sh("echo b >a; echo c >c").ok();
    let said = warning(json!({"base_branch": "feature"}));
    assert!(
        text(&said).contains("from feature on GitHub, without this clone's 2 uncommitted changes.")
    );
    assert!(!text(&said).contains("local_changes"), "this agent lacks that input");
    let log = fs::read_to_string(scene.cloud.world.home().join("git.log")).unwrap();
    assert!(
        log.contains(" status ") && !log.contains(" fetch ") && !log.contains("ls-remote"),
        "{log}"
    );
}

#[test]
fn a_base_branch_that_is_only_local_is_refused() {
    let scene = Scene::new();
    scene.repo.git(&["branch", "draft"]);
    let mut agent = scene.launch().start();
    let mut spawn = |branch| agent.call("thread_spawn", in_repo(json!({"base_branch": branch})));
    let error = refused(spawn("draft"), "invalid_input", "exists only in this clone");
    assert!(text(&error["guidance"]).contains("git push -u origin draft"));
    scene.assert_nothing_sent();

    // The clone has not seen either of these on GitHub.
    scene.repo.push("draft", Some("main"), &[]);
    scene.repo.push("teammates", Some("main"), &[]);
    spawn("draft").ok();
    spawn("teammates").ok();
}

#[test]
fn a_clone_in_which_git_hangs_does_not_hold_a_spawn_back() {
    let scene = Scene::new();
    let mut agent = scene.launch().env("PATH", path_with_git(&scene, "exec sleep 600")).start();
    let spawned = agent.call("thread_spawn", in_repo(json!({"base_branch": "main"}))).ok();
    assert!(text(&spawned["warning"]).contains("could not tell"));
}
