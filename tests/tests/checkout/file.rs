//! `thread_file` and `roomd file`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use roomd_tests::cloudroom::{GitReads, Route, Sandbox, Workspace};
use roomd_tests::git::Entry::File;
use roomd_tests::{Agent, Reply};
use serde_json::json;

use crate::{Scene, assert_code};

const PICTURE: &[u8] = b"\x89PNG\0\xff";

fn with_picture() -> (Scene, Agent) {
    let scene = Scene::with_sandbox(&[File(".gitignore", "out\n")]);
    scene.thread.checkout().write("out/a b&ö.png", PICTURE);
    let agent = scene.cloud.world.launch().env("ROOMD_TOOLSETS", "threads,files").start();
    (scene, agent)
}

fn fetch(scene: &Scene, agent: &mut Agent, path: &str) -> Reply {
    agent.call("thread_file", json!({"thread_id": scene.thread.id, "path": path}))
}

fn saved(reply: &Reply) -> PathBuf {
    reply.ok()["path"].as_str().unwrap().into()
}

#[test]
fn even_an_ignored_file_is_saved_in_a_private_folder() {
    let (scene, mut agent) = with_picture();
    let path = saved(&fetch(&scene, &mut agent, "out/a b&ö.png"));
    assert_eq!(fs::read(&path).unwrap(), PICTURE);
    assert!(path.ends_with("a b&ö.png") && path.starts_with(scene.cloud.world.paths().state()));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));
    for same in ["./out/a b&ö.png", "/workspace/project/out/a b&ö.png"] {
        assert_eq!(saved(&fetch(&scene, &mut agent, same)), path);
    }
    assert!(!scene.cloud.agent().tool_names().contains(&"thread_file".to_owned()));
}

#[test]
fn a_newer_version_gets_its_own_path_and_old_ones_go_after_a_week() {
    let (scene, mut agent) = with_picture();
    let mut version = |text: &str| {
        scene.thread.checkout().write("log", text);
        saved(&fetch(&scene, &mut agent, "log"))
    };
    let (first, second) = (version("first"), version("second\r\n"));
    assert_eq!(fs::read_to_string(&first).unwrap(), "first");
    let long_ago = SystemTime::now() - Duration::from_hours(8 * 24);
    fs::File::open(first.parent().unwrap()).unwrap().set_modified(long_ago).unwrap();
    version("");
    assert!(!first.exists());
    assert_eq!(fs::read_to_string(second).unwrap(), "second\r\n");
}

#[test]
fn a_path_outside_the_checkout_is_refused_without_being_asked_for() {
    let (scene, mut agent) = with_picture();
    for path in ["", "../x", "out/../../x", "/elsewhere/x", "/workspace/project2/x", ".git/config"]
    {
        assert_eq!(assert_code(&fetch(&scene, &mut agent, path), "invalid_input")["field"], "path");
    }
    assert_eq!(scene.cloud.cloudroom.count(Route::DiffFile), 0);
}

#[test]
fn a_file_that_cannot_be_read_now_is_not_answered_from_an_old_copy() {
    let (scene, mut agent) = with_picture();
    let mut failure = |path: &str| assert_code(&fetch(&scene, &mut agent, path), "git_unavailable");
    scene.thread.checkout().write("dump", vec![0; 11 << 20]);
    assert!(failure("dump")["message"].as_str().unwrap().contains("too large"));
    assert!(failure("out")["message"].as_str().unwrap().contains("not found"));

    fetch(&scene, &mut agent, "README.md").ok();
    scene.thread.set_git_reads(GitReads::Fail);
    assert_code(&fetch(&scene, &mut agent, "README.md"), "git_unavailable");
    scene.thread.set_sandbox(Sandbox::Asleep);
    let asleep = assert_code(&fetch(&scene, &mut agent, "README.md"), "git_unavailable");
    assert!(asleep["guidance"].as_str().unwrap().contains("wakes it"));
}

#[test]
fn a_repository_off_the_allowlist_gives_no_file() {
    let (scene, _) = with_picture();
    let launch = scene.cloud.world.launch().env("ROOMD_TOOLSETS", "threads,files");
    let mut agent = launch.env("CLOUDROOM_ALLOWED_GITHUB_REPOS", "acme/other").start();
    assert_code(&fetch(&scene, &mut agent, "README.md"), "repository_not_allowed");
}

#[test]
fn the_terminal_needs_no_toolset_and_overwrites_nothing() {
    let (scene, _) = with_picture();
    let (world, id) = (&scene.cloud.world, &scene.thread.id);
    let shown = world.roomd(&["file", id, "README.md", "--json"]).json();
    assert_eq!(fs::read_to_string(shown["path"].as_str().unwrap()).unwrap(), "Widgets\n");

    let copy = || world.roomd(&["file", id, "out/a b&ö.png", "-o", world.home().to_str().unwrap()]);
    copy().ok();
    assert_eq!(fs::read(world.home().join("a b&ö.png")).unwrap(), PICTURE);
    assert!(copy().failed().contains("exists"));
}

#[test]
fn a_sandbox_whose_clone_failed_is_said_to_have_no_repository() {
    let (scene, mut agent) = with_picture();
    scene.thread.set_workspace(Workspace { head: None, ..Workspace::new("main", "") });
    assert_eq!(fetch(&scene, &mut agent, "README.md").error()["code"], "git_unavailable");
}
