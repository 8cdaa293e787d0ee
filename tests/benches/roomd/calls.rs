//! Each thread tool through each interface and transport, on a repository's thread, at the usual size
//! and at ten times it.

use roomd_tests::cloudroom::{Turns, Variant};
use roomd_tests::{Cloud, Era, Transport, new_request_id};
use serde_json::json;

use crate::floors;
use crate::inputs::Inputs;
use crate::interface::{Caller, Interface};
use crate::measure::{Timing, sample, table, time};

const REPO: &str = "acme/widgets";
const RUNS: usize = 200;

/// At the usual size: a 1 kB prompt, a 4 kB answer, 10 events a page, 5 ids a wait, 10 rows a list.
const CASES: [(&str, &str); 9] = [
    ("thread_spawn", "`thread_spawn`"),
    ("thread_tell", "`thread_tell`"),
    ("replay", "`thread_tell`, replayed"),
    ("thread_stop", "`thread_stop`"),
    ("nothing new", "`thread_get`, nothing new"),
    ("thread_get", "`thread_get`, a page"),
    ("thread_wait", "`thread_wait`, ended"),
    ("thread_list", "`thread_list`"),
    ("search", "`thread_list`, a search"),
];

struct Bench {
    cloud: Cloud,
    caller: Caller,
    inputs: Inputs,
    size: usize,
    /// Threads with a finished turn.
    threads: Vec<String>,
}

pub fn run() {
    let columns = [
        (Transport::Http, Interface::Mcp(Era::Legacy)),
        (Transport::Http, Interface::Mcp(Era::Modern)),
        (Transport::Http, Interface::Command),
        (Transport::Cli, Interface::Mcp(Era::Legacy)),
        (Transport::Cli, Interface::Command),
    ];
    let cloud = Cloud::new();
    let (trips, commit) = (floors::bare_tell(&cloud), floors::commit(&cloud.world));
    println!("Beside {trips} for a tell's round trips, and {commit} for a synced commit.\n");

    table(&[
        "Call",
        "Size",
        "MCP legacy",
        "MCP modern",
        "`roomd call`",
        "MCP, `room-cli`",
        "`roomd call`, `room-cli`",
    ]);
    for size in [1, 10] {
        let timings = columns.map(|(transport, interface)| {
            let mut bench = Bench::new(transport, interface, size);
            // Reads go first, while the store is of a known size.
            let mut timings: Vec<Timing> =
                CASES.iter().rev().map(|(case, _)| bench.case(case)).collect();
            timings.reverse();
            timings
        });
        for (index, (_, label)) in CASES.iter().enumerate() {
            let cells = timings.each_ref().map(|column| column[index].to_string());
            println!("| {label} | {size}× | {} |", cells.join(" | "));
        }
    }
    println!();
    routes();
}

fn routes() {
    table(&["Route", "Size", "A request on the socket", "`curl`"]);
    for size in [1, 10] {
        let bench = Bench::new(Transport::Http, Interface::Mcp(Era::Legacy), size);
        let (world, limit) = (&bench.cloud.world, 10 * size);
        for route in [
            "/v1/status",
            "/v1/requests?limit=N",
            "/v1/threads?limit=N",
            "/v1/threads/ID",
            "/v1/threads/ID/events?limit=N",
        ] {
            let path = route.replace('N', &limit.to_string()).replace("ID", &bench.threads[0]);
            let direct =
                sample(RUNS, || time(|| assert_eq!(world.get(&path).status, 200, "{path}")));
            let mut curl = std::process::Command::new("curl");
            curl.args(["-sf", "--unix-socket"])
                .arg(world.paths().socket())
                .arg(format!("http://localhost{path}"));
            let by_curl =
                sample(RUNS / 4, || time(|| assert!(curl.output().unwrap().status.success())));
            println!("| `{route}` | {size}× | {direct} | {by_curl} |");
        }
    }
}

impl Bench {
    fn new(transport: Transport, interface: Interface, size: usize) -> Self {
        let (cloud, mut inputs) = (Cloud::with(transport, Variant::Newer), Inputs::new());
        cloud.cloudroom.stop_logging_requests();
        cloud.cloudroom.set_turns(Turns::Hold);
        cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO).set("ROOMD_MAX_RUNNING", "10000");
        let threads = cloud.cloudroom.seed_threads(
            &cloud.cloudroom.add_project(REPO),
            10 * size,
            size as u64,
        );
        let mut caller = Caller::new(&cloud.world, interface, cloud.world.home());
        let agent = &mut caller.agent;
        for thread in &threads {
            let told = agent
                .call(
                    "thread_tell",
                    json!({ "thread_id": thread, "prompt": inputs.text(1000 * size) }),
                )
                .ok();
            cloud.cloudroom.thread(thread).complete(&inputs.text(4000 * size));
            agent.call("thread_wait", json!({ "ids": [told["request_id"]] })).ok();
        }
        Self { cloud, caller, inputs, size, threads }
    }

    fn case(&mut self, case: &str) -> Timing {
        let replayed = json!({ "thread_id": self.threads[0], "request_id": new_request_id(), "prompt": self.inputs.text(1000 * self.size) });
        sample(RUNS, || {
            let (size, id) = (self.size, self.inputs.0.choice(&self.threads).unwrap().clone());
            let (thread, prompt) =
                (self.cloud.cloudroom.thread(&id), self.inputs.text(1000 * size));
            let (tool, arguments) = match case {
                "thread_spawn" => {
                    (case, json!({ "request_id": new_request_id(), "prompt": prompt }))
                }
                "thread_tell" => (case, json!({ "thread_id": id, "prompt": prompt })),
                "replay" => ("thread_tell", replayed.clone()),
                "thread_stop" => (case, json!({ "thread_id": id })),
                "nothing new" => {
                    ("thread_get", json!({ "thread_id": id, "after_seq": thread.last_seq() }))
                }
                "thread_get" => (case, json!({ "thread_id": id, "event_limit": 10 * size })),
                "thread_wait" => (case, json!({ "ids": self.threads[..5 * size] })),
                "thread_list" => (case, json!({ "limit": 10 * size })),
                _ => ("thread_list", json!({ "limit": 10 * size, "query": "tests pass" })),
            };
            if matches!(case, "thread_tell" | "thread_stop") {
                thread.finish();
                if case == "thread_stop" {
                    thread.send("something to stop");
                }
            }
            if matches!(case, "thread_spawn" | "thread_tell" | "thread_stop") {
                std::thread::sleep(floors::SETTLE);
            }
            self.caller.call(&self.cloud.world, tool, arguments)
        })
    }
}
