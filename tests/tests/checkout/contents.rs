//! Files that a worktree lacks or that only look changed: submodules, Git LFS and other filters,
//! line endings, and names that differ in case.

use std::fs;

use roomd_tests::cloudroom::Workspace;
use roomd_tests::git::Entry::{File, Submodule};
use roomd_tests::{Cloud, Reply, tools};

use crate::{BRANCH, Scene, assert_code};

impl Scene {
    /// Runs the one command that the result recommends.
    #[track_caller]
    fn follow_advice(&self, reply: &Reply) {
        let missing = reply.ok()["missing"].clone();
        assert_eq!(missing.as_array().map(Vec::len), Some(1), "{missing}");
        let command = missing[0]["command"].as_str().unwrap();
        assert!(reply.text().contains(command), "{}", reply.text());
        self.sh(&self.worktree(), command);
    }
}

#[test]
fn empty_submodules_come_with_the_command_that_fills_them() {
    let scene = Scene::new();
    scene.sh(&scene.repo.clone, "git submodule add $URL lib; git commit -m Lib; git push");
    let first = scene.push_a_fix();
    scene.follow_advice(&scene.checkout());
    assert_eq!(scene.read_there("lib/README.md"), "Widgets\n");

    let second = scene.push(&first, &[File("src/fix.rs", "2\n")]);
    assert_eq!(scene.checkout().ok().get("missing"), None);
    scene.push(&second, &[Submodule("lib")]);
    assert!(scene.checkout_with_yes().1.text().contains("git submodule update"));
}

#[test]
#[ignore = "needs the pinned git-lfs"]
fn lfs_files_come_with_their_command_and_do_not_block_the_next_checkout() {
    let scene = Scene::new();
    let home = scene.cloud.world.home();
    let lfs = tools::program("git-lfs");
    scene.sh(home, &format!("mkdir bin; ln -s '{}' bin", lfs.display()));
    scene.cloud.world.set("PATH", scene.path_with_own_programs());
    let start = "git lfs install; git lfs track '*.bin'; echo kept >kept.bin; echo 1 >data.bin";
    scene.sh(&scene.repo.clone, &format!("{start}; git add .; git commit -m Data; git push"));
    scene.sh(home, &format!("git clone $URL sandbox; git -C sandbox switch --create {BRANCH}"));
    let agent_writes = |text: &str| {
        let script =
            format!("echo {text} >data.bin; git commit -qam Work; git push -q origin HEAD");
        scene.sh(&home.join("sandbox"), &script);
        let commit = scene.repo.git_in(&scene.repo.remote, &["rev-parse", BRANCH]);
        scene.thread.set_workspace(Workspace::new(BRANCH, &commit));
    };

    for text in ["two", "three"] {
        agent_writes(text);
        let reply = scene.checkout();
        assert!(scene.read_there("data.bin").starts_with("version https://git-lfs"));
        scene.follow_advice(&reply);
        assert_eq!(scene.read_there("data.bin").trim(), text);
        assert_eq!(scene.read_there("kept.bin"), "kept\n");
        // Git then has to read the files again, as it does if they are as new as the index.
        scene.sh(&scene.worktree(), "touch -t 202001010000 data.bin kept.bin");
    }
    assert_eq!(scene.checkout().ok().get("missing"), None);

    agent_writes("four");
    fs::write(scene.worktree().join("kept.bin"), "mine\n").unwrap();
    assert_code(&scene.checkout(), "worktree_changed");
    fs::write(scene.worktree().join("kept.bin"), "kept\n").unwrap();
    scene.roomd(&["clean", "--yes"]).ok();
    assert!(!scene.worktree().exists());
}

#[test]
fn a_filter_that_did_not_run_comes_with_the_command_that_runs_it() {
    let files = [File(".gitattributes", "*.key filter=crypt\n"), File("-a b.key", "SECRET\n")];
    let scene = Scene::with(Cloud::new(), &files);
    scene.repo.git(&["config", "filter.crypt.smudge", "tr A-Z a-z"]);
    scene.repo.git(&["config", "filter.unused.smudge", "false"]);
    scene.push_a_fix();
    scene.follow_advice(&scene.checkout());
    assert_eq!(scene.read_there("-a b.key"), "secret\n");
}

#[test]
fn a_sparse_worktree_comes_with_the_command_that_fills_it() {
    let scene = Scene::new();
    scene.repo.git(&["sparse-checkout", "set", "docs"]);
    scene.push_a_fix();
    scene.follow_advice(&scene.checkout());
    assert_eq!(scene.read_there("src/fix.rs"), "fn fix() {}\n");
    assert_eq!(scene.repo.git(&["sparse-checkout", "list"]), "docs");
}

#[test]
fn a_file_that_was_committed_with_the_wrong_line_endings_blocks_nothing() {
    let files = [File(".gitattributes", "*.txt text eol=lf\n"), File("a.txt", "1\r\n")];
    let scene = Scene::with(Cloud::new(), &files);
    let first = scene.push_a_fix();
    scene.checkout().ok();
    scene.sh(&scene.worktree(), "touch -t 202001010000 a.txt");
    assert_eq!(scene.git_there(&["status", "--porcelain"]), " M a.txt");

    scene.push(&first, &[File("a.txt", "2\n")]);
    scene.checkout().ok();
    assert_eq!(scene.read_there("a.txt"), "2\n");
}

#[test]
fn names_that_differ_only_in_case_are_pointed_out_and_block_nothing() {
    let scene = Scene::new();
    scene.repo.git(&["config", "core.ignoreCase", "true"]);
    let first = scene.push("main", &[File("readme.md", "Other\n")]);
    assert!(scene.checkout().text().contains("differ only in case"));
    // What a disk that ignores case is left with.
    fs::write(scene.worktree().join("README.md"), "Other\n").unwrap();

    let second = scene.push(&first, &[File("src/fix.rs", "\n")]);
    assert_eq!(scene.checkout().ok()["commit"], second);
    fs::write(scene.worktree().join("README.md"), "Mine\n").unwrap();
    scene.push(&second, &[File("src/fix.rs", "2\n")]);
    assert_code(&scene.checkout(), "worktree_changed");
}
