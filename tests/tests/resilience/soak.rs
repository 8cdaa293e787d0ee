//! A million calls from agents that come and go, with the daemon's size measured along the way.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use roomd_tests::Era;
use roomd_tests::cloudroom::PERSONAL;
use sysinfo::{Pid, ProcessesToUpdate, System};

use crate::*;

const CALLS: usize = 1_000_000;
const SAMPLES: usize = 10;
const AGENTS_AT_ONCE: usize = 8;
const CALLS_PER_AGENT: usize = 200;

/// Each agent starts a thread and sends it this many follow-ups, less one.
const WRITES_PER_AGENT: usize = 4;
const SHARED_THREADS: usize = 50;

const MIB: f64 = (1 << 20) as f64;

struct Sample {
    memory: f64,
    descriptors: usize,
    journal: f64,
    cache: f64,
    write_ahead: f64,
    logs: f64,
}

#[test]
#[ignore = "takes minutes"]
fn manual_million_calls_leave_the_daemon_its_size() {
    let cloud = &Cloud::new();
    cloud.cloudroom.stop_logging_requests();
    let shared = &cloud.cloudroom.seed_threads(PERSONAL, SHARED_THREADS, 5);
    drop(cloud.agent());
    let (pid, began) = (cloud.world.daemon_pid().unwrap(), Instant::now());

    println!("   calls  seconds  RSS MiB  descriptors  journal MiB  cache MiB  -wal MiB  log MiB");
    let mut samples = Vec::new();
    for round in 1..=SAMPLES {
        let (launched, agents) = (&AtomicUsize::new(0), CALLS / SAMPLES / CALLS_PER_AGENT);
        thread::scope(|scope| {
            for _ in 0..AGENTS_AT_ONCE {
                scope.spawn(move || {
                    let numbers = std::iter::repeat_with(|| launched.fetch_add(1, Relaxed));
                    for number in numbers.take_while(|number| *number < agents) {
                        live(cloud, shared, round * agents + number);
                    }
                });
            }
        });
        eventually("all agents have left", || cloud.world.get("/v1/status").json()["clients"] == 0);
        samples.push(Sample::take(&cloud.world, pid));
        samples[round - 1].print(round * CALLS / SAMPLES, began.elapsed());
    }

    assert_eq!(cloud.world.daemon_pid(), Some(pid));
    await_free_locks(&cloud.world);
    // By then the daemon follows as many threads as it ever will.
    let (warm, last) = (&samples[3], &samples[SAMPLES - 1]);
    assert!(last.memory < warm.memory * 1.2, "memory grows");
    assert!(samples.iter().all(|sample| sample.descriptors < 64), "descriptors leak");
    assert!(last.cache < 512.0 && last.write_ahead <= 16.0 && last.logs <= 4.5);
    let writes = CALLS / CALLS_PER_AGENT * WRITES_PER_AGENT;
    assert!(last.journal * MIB < 4096.0 * writes as f64, "a write takes over 4 KiB of journal");
}

/// One agent, from its launch to its exit or death.
fn live(cloud: &Cloud, shared: &[String], number: usize) {
    let mut rng = fastrand::Rng::with_seed(number as u64);
    let mut agent = cloud.world.launch().era(Era::BOTH[number % 2]).start();
    let mut latest = agent.call(SPAWN, spawn(&format!("Job {number}"))).ok();
    let own = cloud.cloudroom.thread(latest["thread_id"].as_str().unwrap());
    for call in 1..CALLS_PER_AGENT {
        if call % (CALLS_PER_AGENT / WRITES_PER_AGENT) == 0 {
            latest = agent.call(TELL, tell_without_id(&own, &format!("Step {call}"))).ok();
            continue;
        }
        match rng.u8(..100) {
            0..1 => agent.call("thread_list", json!({})).ok(),
            1..4 => agent.call(GET, json!({ "thread_id": "not a thread" })).error(),
            4..24 => agent.call(WAIT, json!({ "ids": [latest["request_id"]] })).ok(),
            24..60 => agent.call(GET, json!({ "thread_id": own.id })).ok(),
            _ => agent.call(GET, json!({ "thread_id": rng.choice(shared) })).ok(),
        };
    }
    if rng.bool() {
        agent.close_input();
        assert!(agent.exit_status().success());
    }
}

impl Sample {
    fn take(world: &World, pid: u32) -> Self {
        let (mut system, pid) = (System::new(), Pid::from_u32(pid));
        system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
        let daemon = system.process(pid).expect("the daemon lives");
        let size_of = |is_it: fn(&str) -> bool| {
            let files = fs::read_dir(world.state()).unwrap().flatten();
            let wanted = files.filter(|file| is_it(&file.file_name().to_string_lossy()));
            wanted.flat_map(|file| file.metadata()).map(|file| file.len() as f64 / MIB).sum()
        };
        Self {
            memory: daemon.memory() as f64 / MIB,
            descriptors: daemon.open_files().expect("a count of descriptors"),
            journal: size_of(|name| name == "journal.db"),
            cache: size_of(|name| name == "cache.db"),
            write_ahead: size_of(|name| name.ends_with("-wal")),
            logs: size_of(|name| name.starts_with("roomd.log")),
        }
    }

    fn print(&self, calls: usize, elapsed: Duration) {
        let Self { memory, descriptors, journal, cache, write_ahead, logs } = self;
        println!(
            "{calls:>8} {:>8} {memory:>8.1} {descriptors:>12} {journal:>12.1} {cache:>10.1} \
             {write_ahead:>9.1} {logs:>8.1}",
            elapsed.as_secs()
        );
    }
}
