//! The ways in which people clone, lay out and neglect a repository.

use std::fs;
use std::path::PathBuf;

use roomd_tests::Cloud;
use roomd_tests::git::Entry::File;
use serde_json::json;

use crate::{BRANCH, Scene, assert_code};

impl Scene {
    /// Replaces the clone by whatever the script makes in the folder that held it.
    pub fn clone_again(&self, script: &str) {
        fs::remove_dir_all(&self.repo.clone).unwrap();
        self.sh(&self.work(""), script);
    }

    fn work(&self, relative: &str) -> PathBuf {
        self.cloud.world.home().join("work").join(relative)
    }
}

/// After `script`, an agent in the folder `from` checks out into `<stem>.<thread id>`. The worktree
/// then moves forward, and is cleaned away.
fn assert_works(script: &str, from: &str, stem: &str) {
    let scene = Scene::with(Cloud::new(), &[File("src/lib.rs", "\n")]);
    scene.repo.git_in(&scene.repo.remote, &["config", "uploadpack.allowFilter", "true"]);
    scene.clone_again(script);
    scene.teammate_pushes("main");
    let first = scene.push_a_fix();
    let (from, path) = (scene.work(from), scene.work(&format!("{stem}.{}", scene.thread.id)));
    let mut agent = scene.launch().directory(&from).start();

    let result = scene.checkout_by(&mut agent).ok();
    assert_eq!((&result["path"], &result["diffstat"]["files"]), (&json!(path), &json!(1)));
    scene.push(&first, &[File("src/fix.rs", "fn second() {}\n")]);
    assert_eq!(scene.checkout_by(&mut agent).ok()["previous_commit"], first);
    assert_eq!(fs::read_to_string(path.join("src/fix.rs")).unwrap().trim(), "fn second() {}");
    assert_eq!(scene.repo.git_in(&path, &["status", "--porcelain"]), "");

    scene.roomd_in(&from, &["clean", "--yes"]).ok();
    assert!(!path.exists());
}

/// A test for each row of arguments to [`assert_works`].
macro_rules! layouts {
    ($($name:ident: $script:expr, $from:expr, $stem:expr;)*) => {
        $(#[test] fn $name() { assert_works($script, $from, $stem); })*
    };
}

layouts! {
    shallow: "git clone --depth=1 $URL shop", "shop", "shop";
    single_branch: "git clone --single-branch $URL shop", "shop", "shop";
    without_blobs: "git clone --filter=blob:none $URL shop", "shop", "shop";
    without_trees: "git clone --filter=tree:0 $URL shop", "shop", "shop";
    without_a_checkout: "git clone --no-checkout $URL shop", "shop", "shop";
    sparse: "git clone --sparse $URL shop; git -C shop sparse-checkout set src", "shop/src", "shop";
    bare: "git clone --bare $URL shop.git", "shop.git", "shop";
    bare_with_worktrees_inside:
        "git clone --bare $URL shop.git; git -C shop.git worktree add main", "shop.git/main", "shop";
    bare_and_hidden:
        "git clone --bare $URL shop/.bare; cd shop; echo 'gitdir: .bare' >.git; git worktree add main",
        "shop/main/src", "shop/shop";
    linked_worktree: "git clone $URL shop; git -C shop worktree add ../trees/mine", "trees/mine", "shop";
    separate_git_directory: "git clone --separate-git-dir=store $URL shop", "shop", "shop";
    submodule: "git init app; git -C app submodule add $URL libs/shop", "app/libs/shop", "app-shop";
    reached_through_a_link: "git clone $URL disk/shop; ln -s disk/shop shop", "shop", "disk/shop";
    spaces_and_dots_in_its_name: "git clone $URL 'my shöp.v2'", "my shöp.v2", "my shöp.v2";
    remote_not_called_origin: "git clone --origin=hub $URL shop", "shop", "shop";
    detached_head: "git clone $URL shop; git -C shop switch --detach", "shop", "shop";
    unborn_head: "git init shop; git -C shop remote add origin $URL", "shop", "shop";
    orphan_branch:
        "git clone $URL shop; cd shop; git switch --orphan pages; git commit --allow-empty -m Pages",
        "shop", "shop";
    in_the_middle_of_a_rebase:
        "git clone $URL shop; cd shop; git commit --allow-empty -m Mine; ! git rebase --exec false @~",
        "shop", "shop";
    windows_line_endings: "git clone -c core.autocrlf=true $URL shop", "shop", "shop";
    opinionated_settings:
        "git clone -c merge.ff=false -c fetch.prune=true -c color.ui=always -c status.branch=true \
         -c status.showUntrackedFiles=no -c diff.noprefix=true -c worktree.guessRemote=true $URL shop",
        "shop", "shop";
    record_of_a_deleted_worktree:
        "git clone $URL shop; git -C shop worktree add -b room/fix-the-build-ab12 ../old; rm -r old",
        "shop", "shop";
    local_branch_in_the_way: "git clone $URL shop; git -C shop branch room", "shop", "shop";
    lock_files_from_a_crash:
        "git clone $URL shop; cd shop/.git; touch index.lock refs/remotes/origin/main.lock",
        "shop", "shop";
    folder_of_the_persons_choice:
        "git clone -c 'roomd.worktreeFolder=~/work/agents' $URL shop", "shop", "agents/shop";
}

#[test]
fn a_branch_keeps_its_name_unless_that_would_hide_something() {
    for (branch, keeps_its_name) in [
        ("fix/größe", true),
        ("v1.0", false),
        ("docs", false),
        ("develop/more", false),
        ("FETCH_HEAD", false),
        ("fix/\u{202e}txt", false),
    ] {
        let scene = Scene::new();
        scene.sh(&scene.repo.clone, "git tag v1.0; git branch docs/intro; git branch develop");
        scene.push_to(branch, "main", &[File("src/fix.rs", "\n")]);
        let by_thread = format!("roomd/{}", scene.thread.id);
        let expected = if keeps_its_name { branch } else { &by_thread };
        assert_eq!(scene.checkout().ok()["branch"], expected);
        assert_eq!(scene.git_there(&["branch", "--show-current"]), expected);
    }
}

#[test]
fn the_ref_of_a_deleted_remote_branch_blocks_nothing_and_stays() {
    let scene = Scene::new();
    scene.repo.git(&["update-ref", "refs/remotes/origin/room", "HEAD"]);
    let commit = scene.push_a_fix();
    assert_eq!(scene.checkout().ok()["commit"], commit);
    assert!(scene.repo.git(&["branch", "--remotes"]).ends_with("origin/room"));
}

#[test]
fn worktrees_that_were_moved_along_with_the_clone_are_found_again() {
    let scene = Scene::new();
    let first = scene.push_a_fix();
    scene.checkout().ok();
    let moved = scene.cloud.world.home().join("code");
    fs::rename(scene.work(""), &moved).unwrap();

    scene.push(&first, &[File("src/fix.rs", "2\n")]);
    let result =
        scene.checkout_by(&mut scene.launch().directory(moved.join("widgets")).start()).ok();
    assert_eq!(result["path"], json!(moved.join(format!("widgets.{}", scene.thread.id))));
    assert_eq!(result["previous_commit"], first);
}

#[test]
fn a_copy_of_the_clone_leaves_the_originals_worktree_alone() {
    let scene = Scene::new();
    let first = scene.push_a_fix();
    scene.checkout().ok();
    scene.sh(&scene.work(""), "cp -R widgets copy");

    scene.push(&first, &[File("src/fix.rs", "2\n")]);
    let result = scene.checkout_by(&mut scene.launch().directory(scene.work("copy")).start()).ok();
    assert_eq!(result["path"], json!(scene.work(&format!("copy.{}", scene.thread.id))));
    assert_eq!(scene.git_there(&["rev-parse", BRANCH]), first);
}

#[test]
fn a_worktree_that_was_emptied_is_not_reported_as_checked_out() {
    let scene = Scene::new();
    scene.push_a_fix();
    scene.checkout().ok();
    scene.sh(&scene.worktree(), "rm -r .git README.md src");
    assert_code(&scene.checkout(), "path_taken");

    fs::remove_dir(scene.worktree()).unwrap();
    assert_eq!(scene.checkout().ok()["branch"], BRANCH);
}

#[test]
fn a_folder_that_cannot_be_made_comes_with_the_setting_that_names_another() {
    let scene = Scene::new();
    scene.push_a_fix();
    scene.repo.git(&["config", "roomd.worktreeFolder", "widgets/README.md"]);
    let error = assert_code(&scene.checkout(), "git_failed");
    assert!(error["guidance"].as_str().unwrap().contains("git config roomd.worktree"), "{error}");
    scene.assert_nothing_made();
}

#[test]
fn a_remote_with_the_repositorys_old_name_works_or_is_named() {
    let scene = Scene::new();
    // As on GitHub, the old name leads to the same repository.
    scene.sh(scene.cloud.world.home(), "ln -s widgets.git github/acme/gadgets.git");
    scene.repo.git(&["remote", "set-url", "origin", "https://github.com/acme/gadgets.git"]);
    let commit = scene.push_a_fix();
    assert_eq!(scene.checkout().ok()["commit"], commit);

    scene.repo.git(&["remote", "set-url", "origin", "https://me:hunter2@github.com/acme/other"]);
    let error = assert_code(&scene.checkout(), "wrong_repository").to_string();
    assert!(error.contains("origin is github.com/acme/other"), "{error}");
    assert!(error.contains("git remote set-url") && !error.contains("hunter2"), "{error}");
}
