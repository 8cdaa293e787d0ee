//! The `cloudron` toolset beside `@serenichron/mcp-cloudron`, on one simulated server.

use std::path::Path;

use roomd_tests::agent::Launch;
use roomd_tests::cloudron::{Cloudron, TOKEN};
use roomd_tests::{Agent, World, tools};
use serde_json::json;

use crate::measure::{Timing, memory, sample, table, time, timed};

const PEER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/node_modules/.bin/mcp-cloudron");
const AGENTS: usize = 8;
const CALLS: usize = 1000;

pub fn run() {
    if !Path::new(PEER).exists() {
        return println!("Skipped: `bash .ci/tools` installs the Node server to compare with.");
    }
    let (cloudron, world) = (Cloudron::start(), World::new());
    for (name, value) in cloudron.env() {
        world.set(name, value);
    }
    // Calls follow each other faster than the default rate limit lets them.
    world.set("ROOMD_CLOUDRON_RATE_LIMIT", "100000");
    let ours = world.launch();
    let theirs = world.launch().program(tools::program("node")).arg(PEER);
    let mut agents = [ours.clone().start(), theirs.clone().start()];

    table(&["Measure", "roomd", "mcp-cloudron", "Ratio", "Target"]);
    compare("Launch to `tools/list`, daemon running", [&ours, &theirs].map(launch), "30×");
    let daemon = [world.daemon_pid().unwrap()];
    let (light, heavy) = (agent_memory(&ours, &daemon), agent_memory(&theirs, &[]));
    println!("| One more agent, MiB RSS | {light:.1} | {heavy:.1} | {:.1}× | 20× |", heavy / light);
    println!("| The daemon, MiB RSS | {:.1} | | | |", memory("Rss", &daemon));

    for count in [10, 1000] {
        cloudron.with(|server| {
            for number in server.apps.len()..count {
                server.add_app(&format!("app{number}"), "example.com", "io.example.app");
            }
        });
        let times = agents.each_mut().map(|agent| list(agent, count));
        compare(&format!("List {count} apps"), times, "2×");
        let overhead = times[0].median - bare_list(&cloudron).median;
        let target = if count == 10 { "1" } else { "" };
        println!("| Of that, over a bare HTTP request | {overhead:.2} | | | {target} |");
    }
    let [ours, theirs] =
        agents.map(|mut agent| agent.request("tools/list", json!({})).message.to_string().len());
    println!("| `tools/list`, bytes | {ours} | {theirs} | | 14000 |");
}

fn compare(measure: &str, [ours, theirs]: [Timing; 2], target: &str) {
    println!("| {measure} | {ours} | {theirs} | {:.1}× | {target} |", theirs.median / ours.median);
}

fn launch(launch: &Launch) -> Timing {
    sample(200, || {
        let (took, _agent) = timed(|| {
            let mut agent = launch.clone().start();
            assert!(!agent.tools().is_empty());
            agent
        });
        took
    })
}

/// What an agent that has made a call adds: its own process, and the growth of `shared`.
fn agent_memory(launch: &Launch, shared: &[u32]) -> f64 {
    let before = memory("Rss", shared);
    let mut agents: Vec<Agent> = (0..AGENTS).map(|_| launch.clone().start()).collect();
    for agent in &mut agents {
        assert!(!agent.call("cloudron_list_apps", json!({})).is_error());
    }
    let pids: Vec<u32> = agents.iter().map(Agent::pid).chain(shared.iter().copied()).collect();
    (memory("Rss", &pids) - before) / AGENTS as f64
}

/// Both read the whole list. roomd answers with its first page, and the other with all of it.
fn list(agent: &mut Agent, count: usize) -> Timing {
    let mut call = || {
        let (took, reply) = timed(|| agent.call("cloudron_list_apps", json!({})));
        assert!(reply.text().contains(&format!("{count} apps")), "{}", reply.text());
        took
    };
    // Node gets faster as it runs.
    sample(CALLS, &mut call);
    sample(CALLS, call)
}

fn bare_list(cloudron: &Cloudron) -> Timing {
    // It may be installed already.
    #[expect(deprecated, reason = "ring builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = format!("{}/api/v1/apps", cloudron.url());
    let fetch = || async {
        client.get(&url).bearer_auth(TOKEN).send().await?.error_for_status()?.bytes().await
    };
    sample(CALLS, || time(|| runtime.block_on(fetch()).unwrap()))
}
