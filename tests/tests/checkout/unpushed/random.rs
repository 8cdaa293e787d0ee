//! Random working trees go to a sandbox as local changes, are changed at random, and come back unpushed.

use std::env;
use std::ops::Range;

use fastrand::Rng;
use roomd_tests::cloudroom::Checkout;
use roomd_tests::eventually;
use roomd_tests::git::REPO;
use serde_json::json;

use super::random_changes::change_files;
use crate::Scene;

const ROUNDS: u64 = 2;

#[test]
fn the_trees_are_equal_or_the_checkout_is_refused() {
    run(0..3);
}

#[test]
#[ignore = "takes minutes"]
fn manual_many_random_trees() {
    let number = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("FIRST_SEED", 0);
    run(first..first + number("SEEDS", 100));
}

fn run(seeds: Range<u64>) {
    let checkouts = (seeds.end - seeds.start) * ROUNDS;
    let mut refused = 0;
    for seed in seeds {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let scene = with_random_sandbox(random);
        for _ in 0..ROUNDS {
            work_at_random(&scene.thread.checkout(), random);
            if !comes_back(&scene) {
                refused += 1;
            }
        }
    }
    println!("{refused} of {checkouts} checkouts were refused");
    assert!(refused * 10 <= checkouts);
}

/// Some of the files are pushed. The rest go along as local changes, committed or not.
fn with_random_sandbox(random: &mut Rng) -> Scene {
    let mut scene = Scene::with_sandbox(&[]);
    let (repo, cloudroom) = (&scene.repo, &scene.cloud.cloudroom);
    let mut commit = |changes| {
        change_files(&repo.clone, random, changes);
        repo.git(&["add", "--all"]);
        repo.git(&["commit", "--quiet", "--allow-empty", "--message", "Mine"]);
    };
    commit(25);
    repo.git(&["push", "--quiet"]);
    commit(4);
    change_files(&repo.clone, random, 6);

    cloudroom.follow_instructions();
    let mut agent = scene.launch().env("ROOMD_TOOLSETS", "threads,files").start();
    let spawn = json!({"prompt": "Go", "github_repo": REPO, "local_changes": true});
    let spawned = agent.call("thread_spawn", spawn).ok();
    let thread = cloudroom.thread(spawned["thread_id"].as_str().unwrap());
    eventually("the turn ends", || thread.instructions().iter().all(|told| told.fate.has_ended()));
    repo.git(&["add", "--all"]);
    assert_eq!(thread.checkout().tree(), repo.git(&["write-tree"]));
    scene.thread = thread;
    scene
}

fn work_at_random(sandbox: &Checkout, random: &mut Rng) {
    for _ in 0..random.usize(1..=3) {
        match random.u8(..5) {
            0 => drop(sandbox.git(&["add", "--all"])),
            1 | 2 => drop(sandbox.commit("Work")),
            3 => sandbox.push(),
            _ => {}
        }
        change_files(sandbox.path(), random, 8);
    }
}

/// False if it was refused, which must leave all as it was.
fn comes_back(scene: &Scene) -> bool {
    let (worktrees, reply) = (scene.repo.git(&["worktree", "list"]), scene.checkout_anyway());
    if reply.is_error() {
        let error = reply.error();
        println!("{}", error["message"]);
        assert!(error["thread_tell"].is_object(), "{error:#}");
        assert_eq!(scene.repo.git(&["worktree", "list"]), worktrees);
        return false;
    }
    let tree = scene.thread.checkout().tree();
    assert_eq!(scene.git_there(&["rev-parse", "HEAD^{tree}"]), tree, "{:#}", reply.ok());
    assert_eq!(scene.git_there(&["status", "--porcelain"]), "");
    assert_eq!(reply.ok()["local_changes"]["builds_on_snapshot"], true);
    assert_eq!(scene.tree_after_patch(&scene.repo.clone, &[]), tree);
    true
}
