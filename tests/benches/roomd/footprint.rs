//! What an agent costs before it has done anything.

use roomd_tests::{Agent, Cloud, Era};
use serde_json::json;

use crate::measure::{memory, row, sample, table, timed};

pub fn run() {
    let cloud = Cloud::new();
    let launch = |era| {
        let (took, _agent) = timed(|| {
            let mut agent = cloud.world.launch().era(era).start();
            assert!(!agent.tools().is_empty());
            agent
        });
        took
    };
    table(&["Measure", "Figure", "Target"]);
    row("Launch to `tools/list`, legacy era", sample(200, || launch(Era::Legacy)), "5");
    row("Launch to `tools/list`, modern era", sample(200, || launch(Era::Modern)), "5");
    let cold = sample(50, || {
        cloud.world.terminate_daemon();
        launch(Era::Legacy)
    });
    row("The same when it must start the daemon", cold, "30");

    cloud.world.terminate_daemon();
    let mut agents: Vec<Agent> = (0..8).map(|_| cloud.agent()).collect();
    let listed: Vec<_> = agents.iter_mut().map(|agent| json!({ "tools": agent.tools() })).collect();
    let pids: Vec<u32> = agents.iter().map(Agent::pid).chain(cloud.world.daemon_pid()).collect();
    row("Eight idle agents and the daemon, MiB PSS", format!("{:.1}", memory("Pss", &pids)), "20");
    row("One shim, MiB RSS", format!("{:.1}", memory("Rss", &pids[..1])), "3");
    row("`tools/list`, bytes", listed[0].to_string().len(), "10000");
    let welcome = cloud.world.launch().spawn().handshake();
    row("Instructions, bytes", welcome.result()["instructions"].as_str().unwrap().len(), "800");
}
