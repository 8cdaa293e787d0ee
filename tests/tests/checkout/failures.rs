//! Failures midway, and things in the way.

use std::fs;
use std::os::unix::fs::symlink;

use roomd_tests::git::Entry::File;
use roomd_tests::{Run, eventually};

use crate::{BRANCH, Scene, assert_code};

/// No file system takes this name, so git fails with other files already written.
fn unwritable() -> String {
    format!("m/{}", "x".repeat(300))
}

impl Scene {
    /// A `PATH` whose git runs `action` first, whenever its arguments match the shell `pattern`.
    pub fn path_with_git_that(&self, pattern: &str, action: &str) -> String {
        let real = Run::of(self.cloud.world.command("sh").args(["-c", "command -v git"])).ok();
        self.script(
            "bin/git",
            &format!("case \"$*\" in {pattern}) {action};; esac\nexec {} \"$@\"", real.trim()),
        );
        self.path_with_own_programs()
    }
}

#[test]
fn a_tree_that_cannot_be_written_leaves_nothing_behind() {
    let scene = Scene::new();
    scene.push("main", &[File("a", "\n"), File(&unwritable(), "\n"), File("z", "\n")]);
    assert_code(&scene.checkout(), "git_failed");
    scene.assert_nothing_made();
}

#[test]
fn a_failure_at_any_step_leaves_nothing_behind() {
    let scene = Scene::new();
    scene.push_a_fix();
    let before = scene.own_state();
    for step in [
        " fetch ",
        "diff-tree",
        "ls-tree",
        "update-ref",
        ".merge ",
        "worktree add",
        " reset ",
        "unlock",
    ] {
        let path = scene.path_with_git_that(
            &format!("*'{step}'*"),
            "echo 'fatal: https://me:hunter2@host' >&2; exit 128",
        );
        let reply = scene.checkout_by(&mut scene.launch().env("PATH", path).start());
        assert_code(&reply, "git_failed");
        assert!(!reply.text().contains("hunter2"));
        scene.assert_nothing_made();
    }
    assert_eq!(scene.own_state(), before);
}

#[test]
fn a_failure_keeps_the_branch_that_an_earlier_call_made() {
    let scene = Scene::new();
    let first = scene.push_a_fix();
    scene.checkout().ok();
    scene.repo.git(&["worktree", "remove", scene.worktree().to_str().unwrap()]);
    scene.push(&first, &[File(&unwritable(), "\n")]);
    assert_code(&scene.checkout(), "git_failed");
    assert!(!scene.worktree().exists());
    assert_eq!(scene.repo.git(&["rev-parse", BRANCH]), first);
}

#[test]
fn a_fast_forward_that_fails_midway_is_rolled_back() {
    let scene = Scene::new();
    let first = scene.push("main", &[File(".gitignore", "*.local\n")]);
    scene.checkout().ok();
    fs::write(scene.worktree().join("keys.local"), "mine\n").unwrap();
    scene.push(&first, &[File("README.md", "Half\n"), File("a", "\n"), File(&unwritable(), "\n")]);

    assert_code(&scene.checkout(), "git_failed");
    assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), first);
    assert_eq!(scene.git_there(&["status", "--porcelain"]), "");
    assert_eq!(scene.read_there("keys.local"), "mine\n");
}

#[test]
fn a_rollback_spares_an_edit_that_was_saved_meanwhile() {
    let scene = Scene::new();
    let first = scene.push_a_fix();
    scene.checkout().ok();
    scene.push(&first, &[File("a", "\n"), File(&unwritable(), "\n")]);
    let path = scene.path_with_git_that("*' merge '*", r#"echo mine >"$2/README.md""#);

    assert_code(&scene.checkout_by(&mut scene.launch().env("PATH", path).start()), "git_failed");
    assert_eq!(scene.read_there("README.md"), "mine\n");
    assert_eq!(scene.git_there(&["status", "--porcelain"]).trim(), "M README.md");
}

#[test]
fn git_gets_no_secret_of_roomds_and_takes_no_lock_to_look() {
    let scene = Scene::new();
    scene.push_a_fix();
    let path = scene.path_with_git_that("*' fetch '*", r#"env >"$HOME/env""#);
    let launch = scene.launch().env("PATH", path).env("CLOUDRON_API_TOKEN", "planted");
    scene.checkout_by(&mut launch.start()).ok();
    let seen = fs::read_to_string(scene.cloud.world.home().join("env")).unwrap();
    assert!(seen.contains("GIT_OPTIONAL_LOCKS=0") && !seen.contains("planted"), "{seen}");
}

#[test]
fn whatever_is_at_the_path_is_left_there() {
    let scene = Scene::new();
    scene.push_a_fix();
    let target = scene.cloud.world.home().join("nowhere");
    symlink(&target, scene.worktree()).unwrap();
    assert_code(&scene.checkout(), "path_taken");
    assert!(!target.exists());

    fs::remove_file(scene.worktree()).unwrap();
    fs::create_dir(scene.worktree()).unwrap();
    fs::write(scene.worktree().join("notes"), "mine\n").unwrap();
    assert_code(&scene.checkout(), "path_taken");
    assert_eq!(scene.read_there("notes"), "mine\n");
}

#[test]
fn a_worktree_that_a_crash_left_unfinished_is_made_again() {
    let scene = Scene::new();
    scene.push_a_fix();
    // The first git outlives its daemon, and keeps writing for a while after the next has begun.
    let orphan = r#"mkdir "$HOME/reached" 2>/dev/null && cd "$2" && {
        until test -e "$HOME/restarted"; do sleep 0.01; done
        for n in $(seq 300); do mkdir -p "$2/orphan/$n"; done
        touch "$HOME/ended"; exit
    }"#;
    let path = scene.path_with_git_that("*' reset '*", orphan);
    let mut agent = scene.launch().env("PATH", path).start();
    let call = agent.start("thread_checkout", scene.arguments());
    let has = |mark: &str| scene.cloud.world.home().join(mark).exists();
    eventually("the files are about to be written", || has("reached"));
    scene.cloud.world.kill_daemon();
    scene.cloud.world.write("restarted", "");

    assert_eq!(agent.finish(call).ok()["branch"], BRANCH);
    assert!(has("ended") && !scene.worktree().join("orphan").exists());
    assert_eq!(scene.read_there("src/fix.rs"), "fn fix() {}\n");
    assert_eq!(scene.git_there(&["status", "--porcelain"]), "");
}
