//! `--file`, `--local-changes`, long input, and which repository `roomd spawn` uses.

use roomd_tests::git::REPO;
use roomd_tests::{eventually, new_request_id};
use serde_json::{Value, json};

use crate::{Scene, contents, token};

fn repo_of_spawn(scene: &Scene, options: &[&str]) -> Value {
    let spawned = scene.roomd(&[&["spawn", "Go", "--json"], options].concat()).json();
    spawned["requested_execution"]["github_repo"].clone()
}

#[test]
fn a_spawn_in_a_clone_uses_its_repository_unless_told_otherwise() {
    let scene = Scene::new();
    let world = &scene.cloud.world;
    assert_eq!(repo_of_spawn(&scene, &[]), REPO);
    assert_eq!(repo_of_spawn(&scene, &["--repo", "acme/named"]), "acme/named");

    world.write(".config/roomd/env", "CLOUDROOM_GITHUB_REPO=acme/general\n");
    assert_eq!(repo_of_spawn(&scene, &[]), REPO);
    assert_eq!(repo_of_spawn(&scene, &["--personal"]), Value::Null);
    let outside = world.roomd(&["spawn", "Go", "--json"]).json();
    assert_eq!(outside["requested_execution"]["github_repo"], "acme/general");

    scene.sh("git remote add up git@github.com:Big/Widgets.git; git config remote.up.gh-resolved base").ok();
    assert_eq!(repo_of_spawn(&scene, &[]), "big/widgets");
    world.set("CLOUDROOM_GITHUB_REPO", "acme/variable");
    assert_eq!(repo_of_spawn(&scene, &[]), "acme/variable");
}

#[test]
fn the_terminal_sends_files_from_anywhere_and_lists_what_went() {
    let scene = Scene::new();
    scene.cloud.world.write("work/spec.md", "Spec");
    scene.write("draft.rs", "Draft\n");
    let quiet = scene.roomd(&["spawn", "Plain", "--quiet"]);
    assert!(
        quiet.stderr.contains("--local-changes") && quiet.stdout.lines().count() == 1,
        "{quiet:?}"
    );

    let shown = scene.roomd(&["spawn", "Look", "--file", "../spec.md", "--local-changes"]).ok();
    assert!(shown.contains("spec.md (4 bytes)") && shown.contains("added draft.rs"), "{shown}");
    let told = &scene.delivered("Look")[0];
    assert_eq!(contents(told)[0], b"Spec");
    assert_eq!(
        scene.finished(&json!({"thread_id": told.thread_id})).checkout().tree(),
        scene.tree()
    );
}

#[test]
fn the_person_is_asked_about_a_secret_too() {
    let scene = Scene::new();
    let thread = scene.idle_thread();
    scene.cloud.world.write("notes", token());
    let mut terminal =
        scene.cloud.world.roomd_on_terminal(&["tell", &thread.id, "Look", "-f", "notes"]);
    let asked = terminal.answer("y");
    assert!(asked.contains("github-pat") && !asked.contains(&token()), "{asked}");
    terminal.ok();
    assert_eq!(contents(&scene.delivered("Look")[0]), [token().as_bytes()]);
}

#[test]
fn appended_input_that_is_too_long_for_a_prompt_is_attached() {
    let scene = Scene::new();
    let thread = scene.idle_thread();
    let fits = 48_000 - "Look\n\n".len();
    for (count, bytes) in [fits, fits + 1, 300_000].into_iter().enumerate() {
        let input = "x".repeat(bytes);
        scene.write("log", &input);
        let tell =
            format!("cat log | roomd tell {} Look - --request-id {}", thread.id, new_request_id());
        scene.sh(&format!("{tell}; {tell}")).ok();

        let all = scene.delivered("Look");
        assert_eq!(all.len(), count + 1);
        if bytes == fits {
            assert!(all[count].text.ends_with(&input) && all[count].attachments.is_empty());
        } else {
            assert_eq!(contents(&all[count]), [input.as_bytes()]);
            assert!(all[count].text.ends_with("attached, as standard-input.txt."));
        }
    }
    eventually("the copies are removed", || scene.outbox_is_empty());
}

#[test]
fn a_plan_uploads_a_file_from_outside_the_current_folder_only_after_a_yes() {
    let scene = Scene::new();
    scene.cloud.world.write("diary", "Dear diary");
    scene.sh("ln -s ~/diary spec.md").ok();
    let write_plan = |file: &str| {
        let job = json!({"name": "look", "prompt": "Look", "files": [file]});
        scene.write("plan.json", json!({ "jobs": [job] }).to_string());
    };
    for file in ["~/diary", "../../diary", "spec.md"] {
        write_plan(file);
        let refusal = scene.roomd(&["run", "plan.json"]).failed();
        assert!(refusal.contains("/diary") && refusal.contains("--yes"), "{refusal}");
    }
    scene.assert_nothing_sent();
    scene.roomd(&["run", "plan.json", "--yes"]).ok();
    write_plan("README.md");
    scene.roomd(&["run", "plan.json"]).ok();
}
