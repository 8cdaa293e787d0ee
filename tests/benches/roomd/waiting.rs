//! What 200 agents cost while they wait for jobs in which nothing happens.

use std::time::Duration;

use roomd_tests::cloudroom::{PERSONAL, Turns};
use roomd_tests::{Agent, Cloud};
use serde_json::json;

use crate::measure::{memory, millis, row, table, time};

const AGENTS: usize = 200;

/// Longer than the interval of the check that covers lost change notices.
const QUIET_TIME: Duration = Duration::from_secs(31);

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

    cloud.cloudroom.forget_requests();
    std::thread::sleep(QUIET_TIME);
    let requests = cloud.cloudroom.requests();

    table(&["Measure", "Figure", "Target"]);
    let routes =
        std::collections::BTreeSet::from_iter(requests.iter().map(|it| format!("{:?}", it.route)));
    for route in routes {
        row(&route, requests.iter().filter(|it| format!("{:?}", it.route) == route).count(), "");
    }
    row("Requests to Cloudroom in 31 s, with 200 agents in long waits", requests.len(), "");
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
