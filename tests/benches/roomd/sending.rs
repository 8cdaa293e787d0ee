//! Sending work: large attachments with the daemon's memory, and a snapshot against plain git.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use roomd_tests::git::{REPO, Repository};
use roomd_tests::{Agent, Cloud, Run};
use serde_json::json;

use crate::checkout::{entries, files};
use crate::inputs::Inputs;
use crate::measure::{Timing, memory, millis, row, table, time, timed};

const ATTACHMENT_BYTES: usize = 100 << 20;
const FILES: usize = 20_000;
const CHANGED_FILES: usize = 20;
const ROUNDS: usize = 9;

/// The same snapshot and bundle by hand, which also leaves the index alone.
const PLAIN_SNAPSHOT: &str = "cp -p .git/index ../index; export GIT_INDEX_FILE=$PWD/../index
    git add --all
    git update-ref refs/snapshot $(git commit-tree -p HEAD -m Snapshot $(git write-tree))
    git bundle create --quiet ../plain.bundle refs/snapshot --not --remotes=origin
    git update-ref -d refs/snapshot";

pub fn run() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.cloudroom.stop_logging_requests();
    cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO).set("ROOMD_TOOLSETS", "threads,files");
    cloud.world.set("CLOUDROOM_TIMEOUT_MS", "120000");
    cloud.cloudroom.add_project(REPO);
    let repo = Repository::new(&cloud.world, &entries(&files(FILES, &mut inputs)));
    let mut agent = cloud.world.launch().directory(&repo.clone).start();

    table(&["Measure", "Figure", "Target"]);
    snapshot(&cloud, &repo, &mut agent, &mut inputs);
    let line = "2027-01-08T11:26:59Z INFO GET /api/orders/41 took 12 ms, cache key orders:41\n";
    let log = line.repeat(ATTACHMENT_BYTES / line.len()).into_bytes();
    for (kind, content) in
        [("binary", vec![0; ATTACHMENT_BYTES]), ("log, scanned for secrets", log)]
    {
        fs::write(repo.clone.join("large"), content).expect("a writable clone");
        attachment(&cloud, &mut agent, kind);
    }
}

fn snapshot(cloud: &Cloud, repo: &Repository, agent: &mut Agent, inputs: &mut Inputs) {
    // Git reads every file that is as new as the index, which no clone in use has many of.
    repo.git(&["update-index", "--really-refresh", "--force-write-index"]);
    let (mut plain, mut ours, mut without) = (Vec::new(), Vec::new(), Vec::new());
    for turn in 0..2 * ROUNDS {
        for (path, text) in files(CHANGED_FILES, inputs) {
            fs::write(repo.clone.join(path), text).expect("a writable clone");
        }
        if matches!(turn % 4, 0 | 3) {
            let mut shell = cloud.world.command("sh");
            shell.current_dir(&repo.clone).args(["-ec", PLAIN_SNAPSHOT]);
            plain.push(time(|| Run::of(&mut shell).ok()));
            without.push(time(|| agent.call("thread_spawn", json!({"prompt": "Go"})).ok()));
        } else {
            let arguments = json!({"prompt": "Go", "local_changes": true});
            let (took, spawned) = timed(|| agent.call("thread_spawn", arguments).ok());
            assert_eq!(
                spawned["local_changes"]["files"].as_array().map(Vec::len),
                Some(CHANGED_FILES)
            );
            ours.push(took);
        }
    }
    let (plain, ours) = (Timing::of(plain), Timing::of(ours));
    row("A snapshot and its bundle with plain git, 20,000 files", plain, "");
    row("`thread_spawn` with `local_changes` of the same, with the scan and upload", ours, "");
    row("Ratio of the medians", format!("{:.2}", ours.median / plain.median), "1.5");
    row("`thread_spawn` in that clone, which says what stays behind", Timing::of(without), "");
}

fn attachment(cloud: &Cloud, agent: &mut Agent, kind: &str) {
    let daemon = [cloud.world.daemon_pid().expect("a daemon")];
    let (before, is_sent) = (memory("Rss", &daemon), AtomicBool::new(false));
    let (took, reply, peak) = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut peak = before;
            while !is_sent.load(Ordering::Relaxed) {
                peak = peak.max(memory("Rss", &daemon));
                std::thread::sleep(Duration::from_millis(5));
            }
            peak
        });
        let call = agent.start("thread_spawn", json!({"prompt": "Go", "files": ["large"]}));
        let (took, reply) = timed(|| agent.try_finish(call, Duration::from_secs(125)));
        is_sent.store(true, Ordering::Relaxed);
        (took, reply, watcher.join().expect("the watcher ends"))
    });
    let sent = reply.expect("an answer").ok()["files"][0]["bytes"].take();
    assert_eq!(sent, cloud.cloudroom.uploads().pop().expect("an upload").content.len());
    row(&format!("`thread_spawn` with a 100 MiB {kind}"), format!("{:.0}", millis(took)), "");
    row(
        "The daemon's RSS before it and at its peak, MiB",
        format!("{before:.1}, {peak:.1}"),
        "flat",
    );
}
