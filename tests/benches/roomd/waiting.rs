//! What 200 agents cost while they wait for jobs in which nothing happens.

use std::time::Duration;

use roomd_tests::cloudroom::{PERSONAL, Route, Turns};
use roomd_tests::{Agent, Cloud};
use serde_json::json;

use crate::measure::{memory, millis, row, table, time};

const AGENTS: usize = 200;

/// How often roomd reads a thread with an open job, in case a change notice was lost.
const CHECK_INTERVAL: Duration = Duration::from_secs(28);

pub fn run() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    cloud.world.set("ROOMD_MAX_WAIT_MS", "3600000").set("ROOMD_MAX_RUNNING", AGENTS.to_string());
    let begin_wait = |mut agent: Agent| {
        let thread = cloud.cloudroom.add_thread(PERSONAL);
        let told = agent.call("thread_tell", json!({ "thread_id": thread.id, "prompt": "work" }));
        let call = agent.start("thread_wait", json!({ "ids": [told.ok()["request_id"]] }));
        agent.progress(call);
        (agent, call, thread)
    };
    let mut waits = Vec::from_iter((0..AGENTS).map(|_| begin_wait(cloud.agent())));

    // The notices of the last turn's start cause reads of their own.
    std::thread::sleep(Duration::from_millis(500));
    cloud.cloudroom.forget_requests();
    std::thread::sleep(CHECK_INTERVAL);
    let (checks, requests) = (cloud.cloudroom.count(Route::GetThread), cloud.cloudroom.count_all());

    table(&["Measure", "Figure", "Target"]);
    row("200 agents in long waits: checks of their threads in 28 s", checks, "200");
    row(
        "… requests to Cloudroom for each check",
        format!("{:.2}", requests as f64 / checks as f64),
        "",
    );
    let daemon = cloud.world.daemon_pid().unwrap();
    row("… the daemon, MiB RSS", format!("{:.0}", memory("Rss", &[daemon])), "");
    let all_told = time(|| {
        waits.iter().for_each(|(_, _, thread)| thread.complete("done"));
        for (agent, call, _) in &mut waits {
            assert_eq!(agent.finish(*call).ok()["results"][0]["completion_verified"], true);
        }
    });
    row("… all 200 jobs end, until the last agent has its answer", millis(all_told).round(), "");
}
