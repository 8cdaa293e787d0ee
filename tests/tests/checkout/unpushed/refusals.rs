//! Work that cannot come back whole, and answers that name hostile paths.

use roomd_tests::cloudroom::{Fault, Route};
use roomd_tests::git::Entry::{File, Link, Submodule};
use serde_json::{Value, json};

use crate::{Scene, assert_code};

#[test]
fn what_cloudroom_cannot_give_is_named_and_nothing_is_made() {
    let scene = Scene::with_sandbox(&[Submodule("vendor")]);
    let (sandbox, start) = (scene.thread.checkout(), scene.thread.checkout().head());
    let moved_submodule = format!("git update-index --cacheinfo 160000,{},vendor", "2".repeat(40));
    for (script, reason) in [
        ("mkdir many; cd many; touch $(seq 501)", "More files changed than the 500"),
        ("head -c 11000000 /dev/zero > dump; git add dump", "\"dump\" is not in its patch"),
        ("(echo '#!/bin/sh'; seq 300000) > tool", "\"tool\" is an untracked program"),
        (
            "git init --quiet nested; touch nested/file",
            "\"nested/\" is a git repository of its own",
        ),
        (&moved_submodule, "\"vendor\" is a submodule"),
        ("echo 'version https://git-lfs.github.com/spec/v1' > model", "\"model\" is in Git LFS"),
    ] {
        sandbox.sh(&format!("echo fine > README.md; {script}"));
        scene.assert_refused(reason);
        sandbox.sh(&format!("git reset --quiet --hard {start}; git clean -qdff"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_is_refused() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().sh(r#"echo text > "$(printf 'caf\351')"; git add --all"#);
    scene.assert_refused("not UTF-8");
}

#[test]
fn hostile_paths_are_refused() {
    type Rewrite = fn(&mut Value);
    fn name(answer: &mut Value, path: &str) {
        answer["files"][0]["path"] = json!(path);
    }
    let scene = Scene::with_sandbox(&[Link("exit", ".."), File("src/a.rs", "\n")]);
    scene.thread.checkout().write("new", "text\n");
    let outside = "not a plain path inside the repository";
    let cases: [(Rewrite, &str); 10] = [
        (|answer| name(answer, "../escaped"), outside),
        (|answer| name(answer, "src/../../escaped"), outside),
        (|answer| name(answer, "/escaped"), outside),
        (|answer| name(answer, ".git/hooks/post-checkout"), "git's own folder"),
        (|answer| name(answer, "src/.G\u{200c}it /config"), "git's own folder"),
        (|answer| name(answer, "GIT~1/config"), "git's own folder"),
        (|answer| name(answer, "exit/escaped"), "through a link"),
        (|answer| name(answer, "src"), "also a folder"),
        (|answer| answer["files"][0]["changeKind"] = json!("deleted"), "was never there"),
        (|answer| answer["mergeBaseRef"] = json!("--output=escaped"), "names no commit"),
    ];
    for (rewrite, reason) in cases {
        scene.cloud.cloudroom.clear_faults();
        scene.cloud.cloudroom.inject_always(Route::DiffFiles, Fault::Rewrite(rewrite));
        scene.assert_refused(reason);
    }
    assert!(!scene.repo.clone.with_file_name("escaped").exists());
}

#[test]
fn an_outage_is_reported_as_one_and_not_as_a_need_to_push() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().write("new", "text\n");
    scene.cloud.cloudroom.inject(Route::DiffPatch, Fault::DropReply);
    assert_code(&scene.checkout(), "cloudroom_unreachable");
    scene.assert_nothing_made();
    scene.assert_comes_back();
}
