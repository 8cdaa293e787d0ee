//! Which attachments need the person's yes, and that a yes covers only the bytes that it was for.

use roomd_tests::Cloud;
use roomd_tests::git::Entry::File;
use serde_json::{Value, json};

use crate::{Scene, contents, refused, to, token, with_changes, with_files};

/// The reasons for which a spawn with these arguments is held back.
#[track_caller]
fn reasons(scene: &Scene, arguments: Value) -> Value {
    let reply = scene.sender().call("thread_spawn", arguments);
    let error = refused(reply, "needs_confirmation", "consent");
    assert!(!error.to_string().contains(&token()));
    scene.assert_nothing_sent();
    error["needs_consent_for"].clone()
}

#[test]
fn a_file_from_elsewhere_or_with_a_secret_needs_consent() {
    let scene = Scene::new();
    scene.cloud.world.write("work/diary.txt", "Dear diary");
    scene.cloud.world.write("work/widgets-old/notes", "Old");
    scene.cloud.world.write("linked", "Linked");
    scene.write(".env.local", "MODE=dev");
    scene.write("deploy/.ssh/config", "Host a");
    scene.write("plain", "MODE=dev");
    scene.write("long.log", format!("{}using {}\n", "fine\n".repeat(70_000), token()));
    scene
        .sh("ln -s ../diary.txt link; ln -s .. up; ln -s .env.local mode; ln -s plain .env; ln ~/linked hard")
        .ok();
    for (path, reason) in [
        ("../diary.txt", "outside_directory"),
        ("~/work/diary.txt", "outside_directory"),
        ("../widgets-old/notes", "outside_directory"),
        ("link", "outside_directory"),
        ("up/diary.txt", "outside_directory"),
        ("hard", "hard_link"),
        (".env.local", "secret_path"),
        ("mode", "secret_path"),
        (".env", "secret_path"),
        ("deploy/.ssh/config", "secret_path"),
    ] {
        assert_eq!(
            reasons(&scene, with_files(&["README.md", path]))[0]["reason"],
            reason,
            "{path}"
        );
    }
    assert_eq!(
        reasons(&scene, with_files(&["long.log"])),
        json!([{"reason": "secret_text", "rule": "github-pat", "line": 70_001, "path": "long.log"}])
    );
    scene.sender().call("thread_spawn", with_files(&["up/widgets/plain"])).ok();
}

#[test]
fn the_home_folder_is_no_agents_project() {
    let scene = Scene::new();
    let mut agent = scene.launch_sender().directory(scene.cloud.world.home()).start();
    let reply = agent.call("thread_spawn", with_files(&["work/widgets/README.md"]));
    refused(reply, "needs_confirmation", "consent");
}

#[test]
fn a_yes_holds_only_for_the_bytes_that_were_shown() {
    let scene = Scene::new();
    let (mut agent, thread) = (scene.launch_sender().forms().start(), scene.idle_thread());
    scene.write(".env", "MODE=dev");
    let call = agent.start("thread_tell", to(&thread, with_files(&[".env"])));
    let form = agent.form(call);
    assert!(form.message.contains("where credentials are kept"), "{}", form.message);
    scene.write(".env", "MODE=live");
    agent.accept(&form, json!({"confirm": true}));

    let second = agent.form(call);
    scene.assert_nothing_sent();
    agent.accept(&second, json!({"confirm": true}));
    agent.finish(call).ok();
    assert_eq!(contents(&scene.delivered("Look")[0]), [b"MODE=live"]);
}

#[test]
fn a_guarded_spawn_and_its_files_are_one_question() {
    let scene = Scene::new();
    scene.write(".env", "MODE=dev");
    let mut agent = scene.launch_sender().env("ROOMD_CONFIRM_SPAWN", "*").forms().start();
    for (file, agrees) in [(".env", false), ("README.md", false), (".env", true)] {
        scene.assert_nothing_sent();
        let call = agent.start("thread_spawn", with_files(&[file]));
        let form = agent.form(call);
        assert!(form.message.contains("Start a Cloud thread?") && form.message.contains(file));
        agent.accept(&form, json!({"confirm": agrees}));
        assert_eq!(agent.finish(call).is_error(), !agrees);
    }
    assert_eq!(scene.delivered("Look").len(), 1);
}

#[test]
fn local_changes_are_checked_commit_by_commit() {
    let scene = Scene::new();
    scene.write("src/my config.rs", format!("let token = \"{}\";\n", token()));
    scene.commit("Try it");
    scene.write("src/my config.rs", "let token = read();\n");
    scene.commit("Take the token out");
    scene.write(".npmrc", "fund=false\n");
    assert_eq!(
        reasons(&scene, with_changes("Go")),
        json!([
            {"reason": "secret_text", "rule": "github-pat", "path": "src/my config.rs"},
            {"reason": "secret_path", "path": ".npmrc"},
        ])
    );

    // What is on GitHub already, or is ignored, asks nothing.
    scene.sh("git push -q; echo .npmrc >>.git/info/exclude; echo more >>README.md").ok();
    scene.sender().call("thread_spawn", with_changes("Go")).ok();
}

#[test]
fn a_text_file_is_scanned_even_if_git_is_told_that_it_is_binary() {
    let scene = Scene::new();
    scene.write(".gitattributes", "*.json -diff\n");
    scene.write("a.bin", format!("\0\n{}\n", token()));
    scene.write("b.json", format!("{{\"token\": \"{}\"}}\n", token()));
    let expected = json!([{"reason": "secret_text", "rule": "github-pat", "path": "b.json"}]);
    assert_eq!(reasons(&scene, with_changes("Go")), expected);
}

#[test]
fn what_a_merge_adds_is_scanned_and_what_it_takes_from_github_is_not() {
    let scene = Scene::with(Cloud::new(), &[File(".gitattributes", "*.json -diff\n")]);
    scene.repo.push("main", Some("main"), &[File("pushed.txt", &token())]);
    scene.write("mine", "Mine\n");
    scene.commit("Mine");
    scene.sh("git fetch -q; git merge -q --no-commit origin/main").ok();
    scene.write("in merge.json", token());
    scene.write("in-merge.txt", token());
    scene.commit("Merge");
    let found = |path| json!({"reason": "secret_text", "rule": "github-pat", "path": path});
    let expected = json!([found("in merge.json"), found("in-merge.txt")]);
    assert_eq!(reasons(&scene, with_changes("Go")), expected);
}

#[test]
fn commit_messages_are_scanned() {
    let scene = Scene::new();
    scene.write("mine", "Mine\n");
    scene.commit(&format!("Fix the login\n\nTried with {}", token()));
    assert_eq!(reasons(&scene, with_changes("Go"))[0]["path"], "a commit message");
}

#[test]
fn the_agents_settings_file_needs_consent_however_its_path_was_spelt() {
    let scene = Scene::new();
    scene.write("agent.vars", "ROOMD_MAX_RUNNING=3\n");
    scene.sh("ln -s widgets/agent.vars ../linked.vars").ok();
    for spelling in ["./agent.vars", "../linked.vars"] {
        let mut agent = scene.launch_sender().arg("--env-file").arg(spelling).start();
        for arguments in [with_files(&["agent.vars"]), with_changes("Go")] {
            let error = agent.call("thread_spawn", arguments).error();
            assert_eq!(error["needs_consent_for"][0]["reason"], "secret_path", "{spelling}");
        }
    }
    scene.assert_nothing_sent();
}

#[test]
fn an_edit_that_a_filter_would_have_encrypted_needs_consent_and_the_filter_is_not_run() {
    let scene = Scene::new();
    scene.repo.git(&["config", "filter.vault.clean", "touch ~/ran; tr a-z n-za-m"]);
    scene.write(".gitattributes", "*.private filter=vault\n");
    scene.write("plans.private", "plain words\n");
    let expected = json!([{"reason": "unfiltered", "path": "plans.private"}]);
    assert_eq!(reasons(&scene, with_changes("Go")), expected);
    assert!(!scene.cloud.world.home().join("ran").exists());
}

#[test]
fn changes_outside_an_agents_part_of_the_clone_need_consent() {
    let scene = Scene::new();
    scene.write("cart/mine.rs", "mine");
    scene.write("billing/theirs.rs", "theirs");
    let mut agent = scene.launch_sender().directory(scene.repo.clone.join("cart")).start();
    let error = agent.call("thread_spawn", with_changes("Go")).error();
    let expected = json!([{"reason": "outside_directory", "path": "billing/theirs.rs"}]);
    assert_eq!(error["needs_consent_for"], expected);
}
