//! A checkout of 500 changed files that were never pushed.

use std::time::Duration;

use roomd_tests::cloudroom::{CloudThread, Sandbox};
use roomd_tests::git::{REPO, Repository};
use roomd_tests::{Agent, Cloud, eventually};
use serde_json::json;

use crate::checkout::{entries, files};
use crate::inputs::Inputs;
use crate::measure::{Timing, row, table, timed};

const FILES: usize = 1000;
const CHANGED_FILES: usize = 500;
const ROUNDS: usize = 3;

pub fn run() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO);
    let repo = Repository::new(&cloud.world, &entries(&files(FILES, &mut inputs)));
    cloud.cloudroom.add_origin(REPO, &repo.remote);
    let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO));
    thread.checkout().apply(&entries(&files(CHANGED_FILES, &mut inputs)));
    let mut agent = cloud.world.launch().directory(&repo.clone).start();

    agent.call("thread_tell", json!({ "thread_id": thread.id, "prompt": "Go on" })).ok();
    let cache = rusqlite::Connection::open(cloud.world.paths().cache()).expect("the cache");
    let read = "SELECT 1 FROM turn_ends WHERE reading ->> 'with_patches'";
    eventually("the changes are read", || cache.query_row(read, [], |_| Ok(())).is_ok());

    table(&["Measure", "Figure", "Target"]);
    let mut measure = |rounds: usize, label: &str| {
        let times = (0..rounds).map(|_| check_out(&repo, &mut agent, &thread));
        row(label, Timing::of(times.collect()), "");
    };
    // As in Cloudroom, git runs once for each file, which takes seconds.
    measure(1, "`thread_checkout` of 500 unpushed files in 1,000, with the sandbox's own git");
    thread.set_sandbox(Sandbox::Asleep);
    measure(ROUNDS, "The same while the sandbox sleeps, which leaves only roomd's share");
    thread.checkout().commit("Work");
    thread.checkout().push();
    thread.set_sandbox(Sandbox::Ready);
    measure(ROUNDS, "The same once it is pushed");
}

fn check_out(repo: &Repository, agent: &mut Agent, thread: &CloudThread) -> Duration {
    let (took, result) =
        timed(|| agent.call("thread_checkout", json!({ "thread_id": thread.id })).ok());
    let text = |name: &str| result[name].as_str().expect("a text");
    let tree = repo.git(&["rev-parse", &format!("{}^{{tree}}", text("commit"))]);
    assert_eq!(tree, thread.checkout().tree());
    repo.git(&["worktree", "remove", "--force", text("path")]);
    // So that the next round has to store the objects again.
    repo.git(&["branch", "-D", text("branch")]);
    repo.git(&["-c", "gc.reflogExpire=now", "gc", "--quiet", "--prune=now"]);
    took
}
