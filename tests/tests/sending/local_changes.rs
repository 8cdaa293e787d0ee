//! A job starts from what the person sees, if its agent runs the commands that it is given.

use std::fs;

use roomd_tests::cloudroom::{CloudThread, Fault, Route};
use roomd_tests::git::Entry::File;
use roomd_tests::{Cloud, new_request_id};
use serde_json::json;

use crate::{PNG, Scene, refused, text, to, with_changes};

/// All that is the person's own: the index, the refs and their logs, and the files on disk.
fn own_state(scene: &Scene) -> (Vec<u8>, String) {
    let script = "find . -path ./.git/objects -prune -o -type f -exec cksum {} + | sort";
    (fs::read(scene.repo.clone.join(".git/index")).unwrap(), scene.sh(script).ok())
}

#[test]
fn commits_edits_and_untracked_files_arrive_and_the_clone_is_left_alone() {
    let pushed = ["gone", "staged", "file-to-folder", "folder-to-link/a", "run.sh"]
        .map(|path| File(path, "old\n"));
    let scene = Scene::with(Cloud::new(), &pushed);
    // GitHub has moved on since the last fetch.
    scene.repo.push("main", Some("main"), &[File("teammate", "new\n")]);
    scene.write(".gitignore", "target/\n");
    let commit = scene.commit("Ignore the build");
    scene.write("target/big", "ignored");
    scene.write("größe/shot.png", PNG);
    scene.write("dos.txt", "a\r\nb\r\n");
    let edits = "rm -r gone file-to-folder folder-to-link; mkdir file-to-folder; : >file-to-folder/empty
        ln -s größe folder-to-link; chmod +x run.sh; echo new >staged; git add staged; echo newer >staged
        echo planned >planned; git add --intent-to-add planned; git config core.splitIndex true";
    scene.sh(edits).ok();
    let before = own_state(&scene);

    let spawned = scene.sender().call("thread_spawn", with_changes("Go")).ok();
    assert_eq!(own_state(&scene), before);
    let (sent, sandbox) = (&spawned["local_changes"], scene.finished(&spawned).checkout());
    assert_eq!((sandbox.tree(), sandbox.head().as_str()), (scene.tree(), text(&sent["snapshot"])));
    assert_eq!(sandbox.git(&["rev-parse", "HEAD^"]), commit);
    assert!(sandbox.branch().unwrap().starts_with("room/"));

    assert_eq!((&sent["unpushed_commits"], &sent["uncommitted"]), (&json!(1), &json!(true)));
    let files = sent["files"].as_array().unwrap();
    for (path, change) in [(".gitignore", "added"), ("gone", "deleted"), ("run.sh", "modified")] {
        assert!(files.contains(&json!({"path": path, "change": change})), "{path}: {sent:#}");
    }
    assert_eq!(files.len(), 11, "{sent:#}");
    assert!(spawned["warning"].is_null());
}

#[test]
fn with_everything_pushed_nothing_is_uploaded_and_the_job_still_starts_from_head() {
    let scene = Scene::new();
    scene.sh("git switch -qc feature; echo a >a; git add a; git commit -qm A; git push -q origin feature").ok();
    let spawned = scene.sender().call("thread_spawn", with_changes("Go")).ok();
    assert_eq!(scene.finished(&spawned).checkout().head(), scene.repo.git(&["rev-parse", "HEAD"]));
    assert_eq!(scene.cloud.cloudroom.count(Route::Upload), 0);
}

#[test]
fn a_follow_up_merges_newer_edits_into_the_agents_own_work() {
    let scene = Scene::new();
    let mut agent = scene.sender();
    scene.write("README.md", "First draft\n");
    scene.write("dropped", "Soon gone\n");
    let thread = scene.finished(&agent.call("thread_spawn", with_changes("Go")).ok());
    thread.checkout().write("agent.rs", "Not committed\n");

    scene.sh("echo Second draft >README.md; rm dropped").ok();
    scene.finished(&agent.call("thread_tell", to(&thread, with_changes("More"))).ok());
    let found = thread.checkout().sh("git status --short; ls; cat README.md agent.rs");
    assert_eq!(found, "README.md\nagent.rs\nSecond draft\nNot committed\n");
}

#[test]
fn a_fork_keeps_its_sources_work_beside_the_local_changes() {
    let scene = Scene::new();
    let mut agent = scene.sender();
    let source = scene.finished(&agent.call("thread_spawn", json!({"prompt": "Go"})).ok());
    source.checkout().write("agent.rs", "Theirs\n");
    scene.write("mine.rs", "Mine\n");
    let arguments = json!({"prompt": "Review", "fork": source.id, "local_changes": true});
    let fork = scene.finished(&agent.call("thread_spawn", arguments).ok());
    assert_eq!(fork.checkout().sh("cat agent.rs mine.rs"), "Theirs\nMine\n");
}

#[test]
fn a_fork_merges_newer_edits_of_what_its_source_was_sent() {
    let scene = Scene::new();
    let mut agent = scene.sender();
    scene.write("README.md", "First draft\n");
    let source = scene.finished(&agent.call("thread_spawn", with_changes("Go")).ok());
    scene.write("README.md", "Second draft\n");
    let arguments = json!({"prompt": "Review", "fork": source.id, "local_changes": true});
    let fork = scene.finished(&agent.call("thread_spawn", arguments).ok());
    assert_eq!(fork.checkout().sh("cat README.md"), "Second draft\n");
}

#[test]
fn repo_sync_is_held_in_every_thread_that_gets_unpushed_files() {
    const SETTING: &str = "cloudroom.repo-sync-home";
    let scene = Scene::new();
    let mut agent = scene.sender();
    let mut spawn = |arguments| scene.finished(&agent.call("thread_spawn", arguments).ok());
    // RepoSync pushes only from the branch that the setting names, and sets it if it is missing.
    let is_held = |thread: &CloudThread| {
        let (sandbox, branch) = (thread.checkout(), thread.checkout().branch().unwrap());
        sandbox.git(&["config", "--default", &branch, SETTING]) != branch
    };
    assert!(!is_held(&spawn(with_changes("All is pushed"))));

    scene.write("notes", "Private\n");
    let mut thread = spawn(with_changes("Go"));
    for _ in 0..2 {
        assert!(is_held(&thread));
        // Unlike the simulator, Cloudroom copies no git settings into a fork.
        thread.checkout().git(&["config", "--unset", SETTING]);
        thread = spawn(json!({"prompt": "Review", "fork": thread.id}));
    }
    assert!(is_held(&thread));
}

#[test]
fn a_resend_is_the_same_message_even_after_a_push_and_an_edit_is_a_conflict() {
    let scene = Scene::new();
    let (mut agent, thread) = (scene.sender(), scene.idle_thread());
    scene.write("a", "a");
    scene.commit("A");
    let mut arguments = to(&thread, with_changes("Go"));
    arguments["request_id"] = json!(new_request_id());
    scene.cloud.cloudroom.inject(Route::Send, Fault::DropRequest);
    agent.call("thread_tell", arguments.clone()).error();

    scene.repo.git(&["push", "--quiet"]);
    agent.call("thread_tell", arguments.clone()).ok();
    let sends = scene.cloud.cloudroom.requests_to(Route::Send);
    assert_eq!(sends[0].json(), sends[1].json());
    scene.write("a", "b");
    refused(agent.call("thread_tell", arguments), "request_conflict", "the working tree changed");
}

#[test]
fn clones_of_every_shape_can_send() {
    let url = "https://github.com/acme/widgets.git";
    for (shape, script) in [
        ("worktree", "git worktree add -q --detach ../other".to_owned()),
        ("shallow", format!("git clone -q --depth 1 {url} ../other")),
        ("sparse", format!("git clone -q --sparse {url} ../other")),
        ("renamed remote", format!("git clone -q --origin upstream {url} ../other")),
        (
            "in a merge",
            format!(
                "git clone -q {url} ../other; cd ../other; git switch -qc side; echo a >README.md
                git commit -qam A; git switch -q main; echo b >README.md; git commit -qam B
                git merge -q side || true"
            ),
        ),
    ] {
        let scene = Scene::with(Cloud::new(), &[File("deep/file", "Deep\n")]);
        scene.sh(&format!("{script}\necho New >../other/new")).ok();
        let other = scene.repo.clone.with_file_name("other");
        let mut agent = scene.launch_sender().directory(&other).start();
        let sandbox =
            scene.finished(&agent.call("thread_spawn", with_changes("Go")).ok()).checkout();
        let expected = fs::read_to_string(other.join("README.md")).unwrap() + "New\nDeep\n";
        assert_eq!(sandbox.sh("cat README.md new deep/file"), expected, "{shape}");
    }
}

#[test]
fn a_long_list_is_cut_and_a_nested_repository_is_named_as_left_out() {
    let scene = Scene::new();
    for number in 0..300 {
        scene.write(&format!("generated/a-rather-long-name-{number}"), "x");
    }
    scene.sh("git init -q vendor/lib; echo a >vendor/lib/a").ok();
    let reply = scene.sender().call("thread_spawn", with_changes("Go"));
    let sent = &reply.ok()["local_changes"];
    let listed = sent["files"].as_array().unwrap().len() as u64;
    assert_eq!(listed + sent["files_omitted"].as_u64().unwrap(), 300);
    assert_eq!(sent["left_out"], json!(["vendor/lib/"]));
    assert!(reply.text().len() < 10_000);
}

#[test]
fn changes_that_cannot_go_are_refused_before_git_stores_anything() {
    let scene = Scene::new();
    let video = fs::File::create(scene.repo.clone.join("video.mov")).unwrap();
    video.set_len(5 << 30).unwrap();
    let objects = scene.repo.git(&["count-objects"]);
    refused(scene.sender().call("thread_spawn", with_changes("Go")), "invalid_input", "video.mov");
    assert_eq!(scene.repo.git(&["count-objects"]), objects);

    let mut in_personal = scene.launch_sender().env_remove("CLOUDROOM_GITHUB_REPO").start();
    refused(in_personal.call("thread_spawn", with_changes("Go")), "invalid_input", "Personal");
    let mut elsewhere = scene.launch_sender().env("CLOUDROOM_GITHUB_REPO", "acme/other").start();
    refused(elsewhere.call("thread_spawn", with_changes("Go")), "wrong_repository", "acme/other");
    scene.assert_nothing_sent();
}
