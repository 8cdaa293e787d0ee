//! Bringing work back: a checkout against the plain git commands, and reading a thread's changes.

use std::time::Duration;

use roomd_tests::cloudroom::{GitReads, PERSONAL, Turns, Workspace};
use roomd_tests::git::{Entry, REPO, Repository};
use roomd_tests::{Agent, Cloud};
use serde_json::json;

use crate::following::wake_up;
use crate::inputs::Inputs;
use crate::measure::{Timing, row, sample, table, time, timed};

const FILES: usize = 20_000;
const CHANGED_FILES: usize = 20;
const ROUNDS: usize = 9;

pub fn run() {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    cloud.cloudroom.stop_logging_requests();
    cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO);
    let project = cloud.cloudroom.add_project(REPO);
    let repo = Repository::new(&cloud.world, &entries(&files(FILES, &mut inputs)));
    let mut agent = cloud.world.launch().directory(&repo.clone).start();

    // They take turns at going first, so that neither always meets the other's unwritten pages.
    let (mut plain, mut ours) = (Vec::new(), Vec::new());
    for turn in 0..2 * ROUNDS {
        let branch = format!("room/job-{turn}");
        let commit = repo.push(&branch, Some("main"), &entries(&files(CHANGED_FILES, &mut inputs)));
        if matches!(turn % 4, 0 | 3) {
            plain.push(with_git(&repo, &branch));
        } else {
            let thread = cloud.cloudroom.add_thread(&project);
            thread.set_workspace(Workspace::new(&branch, &commit));
            ours.push(with_roomd(&repo, &mut agent, &thread.id));
        }
    }
    let (plain, ours) = (Timing::of(plain), Timing::of(ours));
    table(&["Measure", "Figure", "Target"]);
    row("`git fetch` and `git worktree add`, 20,000 files", plain, "");
    row("`thread_checkout` of the same", ours, "");
    row("Ratio of the medians", format!("{:.2}", ours.median / plain.median), "1.2");
    cloud.cloudroom.add_origin(REPO, &repo.remote);
    changes(&cloud, &project, &mut agent, &mut inputs);
}

pub fn files(count: usize, inputs: &mut Inputs) -> Vec<(String, String)> {
    (0..count).map(|n| (format!("src/part{}/file{n}.txt", n % 400), inputs.text(1000))).collect()
}

pub fn entries(files: &[(String, String)]) -> Vec<Entry<'_>> {
    files.iter().map(|(path, text)| Entry::File(path, text)).collect()
}

fn with_git(repo: &Repository, branch: &str) -> Duration {
    let took = time(|| {
        repo.git(&["fetch", "--quiet", "origin", branch]);
        repo.git(&["worktree", "add", "--quiet", "../plain", branch]);
    });
    repo.git(&["worktree", "remove", "--force", "../plain"]);
    took
}

fn with_roomd(repo: &Repository, agent: &mut Agent, thread: &str) -> Duration {
    let (took, result) =
        timed(|| agent.call("thread_checkout", json!({ "thread_id": thread })).ok());
    assert_eq!(result["diffstat"]["files"], CHANGED_FILES);
    repo.git(&["worktree", "remove", "--force", result["path"].as_str().expect("a path")]);
    took
}

fn changes(cloud: &Cloud, project: &str, agent: &mut Agent, inputs: &mut Inputs) {
    cloud.cloudroom.set_turns(Turns::Hold);
    let [thread, personal] = [project, PERSONAL].map(|project| cloud.cloudroom.add_thread(project));
    thread.checkout().apply(&entries(&files(CHANGED_FILES, inputs)));
    thread.checkout().commit("Work");
    thread.set_git_reads(GitReads::Once);

    for (label, thread) in [("no repository", &personal), ("with branch and diffstat", &thread)] {
        let wake = sample(200, || wake_up(agent, thread, "Done."));
        row(&format!("From a turn's end to the waiting agent, {label}"), wake, "5");
    }
}
