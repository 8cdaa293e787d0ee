//! Random working trees go to a sandbox, are changed at random, and come back unpushed.

use std::env;

use fastrand::Rng;
use roomd_tests::cloudroom::Checkout;

use super::random_changes::change_files;
use crate::Scene;

const SEEDS: u64 = 6;
const ROUNDS: u64 = 2;

#[test]
fn the_trees_are_equal_or_the_checkout_is_refused() {
    let seeds = env::var("SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let mut refused = 0;
    for seed in 0..seeds {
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
    println!("{refused} of {} checkouts were refused", seeds * ROUNDS);
    assert!(refused * 10 <= seeds * ROUNDS);
}

fn with_random_sandbox(random: &mut Rng) -> Scene {
    let mut scene = Scene::with_sandbox(&[]);
    change_files(&scene.repo.clone, random, 30);
    scene.repo.git(&["add", "--all"]);
    scene.repo.git(&["commit", "--quiet", "--message", "Pushed"]);
    scene.repo.git(&["push", "--quiet"]);
    // An empty folder would be in the way of `git apply`.
    scene.repo.git(&["clean", "--quiet", "-fd"]);
    let cloudroom = &scene.cloud.cloudroom;
    scene.thread = cloudroom.add_thread(&cloudroom.projects()[0].id);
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
    assert_eq!(scene.tree_after_patch(&scene.repo.clone, &[]), tree);
    true
}
