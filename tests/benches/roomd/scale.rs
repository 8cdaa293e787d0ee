//! 200 agents, 10,000 threads and 1,000,000 cached events.

use std::time::{Duration, Instant};

use roomd_tests::cloudroom::{PERSONAL, SEEDED_EVENTS_PER_TURN};
use roomd_tests::{Agent, Cloud};
use serde_json::{Value, json};

use crate::inputs::Inputs;
use crate::measure::{memory, millis, row, sample, table, time, timed};

const AGENTS: usize = 200;
const THREADS: usize = 10_000;
const EVENTS_EACH: u64 = 100;

/// The threads that the agents are working on.
const IN_USE: usize = 5 * AGENTS;

pub fn run() {
    let cloud = Cloud::new();
    cloud.cloudroom.stop_logging_requests();
    let mut threads =
        cloud.cloudroom.seed_threads(PERSONAL, THREADS, EVENTS_EACH / SEEDED_EVENTS_PER_TURN);
    let mut random = Inputs::new().0;
    random.shuffle(&mut threads);
    let mut agents: Vec<Agent> = (0..AGENTS).map(|_| cloud.agent()).collect();
    let nothing_new = |thread: &String| json!({ "thread_id": thread, "after_seq": EVENTS_EACH });
    let read_all = |agents: &mut [Agent], threads: &[String]| {
        for batch in threads.chunks(agents.len()) {
            let calls: Vec<_> = agents
                .iter_mut()
                .zip(batch)
                .map(|(agent, id)| agent.start("thread_get", nothing_new(id)))
                .collect();
            agents
                .iter_mut()
                .zip(calls)
                .for_each(|(agent, call)| assert!(!agent.finish(call).is_error()));
        }
    };

    table(&["Measure", "Figure", "Target"]);
    row(
        "The first `thread_list`",
        millis(time(|| agents[0].call("thread_list", json!({})).ok())).round(),
        "",
    );
    row(
        "Reading every thread into the cache, s",
        format!("{:.1}", time(|| read_all(&mut agents[..16], &threads)).as_secs_f64()),
        "",
    );
    let cache = rusqlite::Connection::open(cloud.world.paths().cache()).unwrap();
    let count = |query| cache.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap();
    row("Events cached", count("SELECT count(*) FROM events"), "1000000");
    row(
        "`cache.db`, MiB",
        count("SELECT page_count * page_size >> 20 FROM pragma_page_count, pragma_page_size"),
        "512",
    );

    let in_use = &threads[..IN_USE];
    (0..2).for_each(|_| read_all(&mut agents, in_use));
    let (asked, began, mut reads) = (cloud.cloudroom.count_all(), Instant::now(), 0);
    while began.elapsed() < Duration::from_secs(3) {
        read_all(&mut agents, in_use);
        reads += IN_USE;
    }
    row(
        "Cached reads a second, by 200 agents of 1,000 threads",
        (reads as f64 / began.elapsed().as_secs_f64()).round(),
        "10000",
    );
    row("Requests to Cloudroom meanwhile", cloud.cloudroom.count_all() - asked, "0");

    let mut list = |label: &str, arguments: &mut dyn FnMut() -> Value| {
        let timing = sample(200, || {
            let arguments = arguments();
            let (took, reply) = timed(|| agents[0].call("thread_list", arguments));
            assert!(!reply.is_error());
            took
        });
        row(label, timing, "10");
    };
    list("`thread_list`", &mut || json!({}));
    list("… for a state that no thread has", &mut || json!({ "state": "paused" }));
    list(
        "… for a word of one thread",
        &mut || json!({ "query": random.choice(&threads).unwrap().trim_start_matches("thr_") }),
    );
    list("… for two common words", &mut || json!({ "query": "profile uploader" }));
    list("… for two words that are in every answer", &mut || json!({ "query": "tests pass" }));
    row(
        "The daemon, MiB RSS",
        format!("{:.0}", memory("Rss", &[cloud.world.daemon_pid().unwrap()])),
        "80",
    );

    drop(agents);
    for (label, tool) in [
        ("`tools/list`", None),
        ("a first `thread_get`", Some("thread_get")),
        ("a first `thread_list`", Some("thread_list")),
    ] {
        let cold = sample(20, || {
            cloud.world.terminate_daemon();
            let arguments = if tool == Some("thread_get") {
                nothing_new(random.choice(&threads).unwrap())
            } else {
                json!({})
            };
            let (took, _agent) = timed(|| {
                let mut agent = cloud.agent();
                agent.tools();
                tool.map(|tool| agent.call(tool, arguments).ok());
                agent
            });
            took
        });
        row(
            &format!("From no daemon to {label}, on this store"),
            cold,
            if tool.is_none() { "30" } else { "" },
        );
    }
}
