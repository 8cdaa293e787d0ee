//! Calls from agents that come and go, with the daemon's size measured along the way. Each agent
//! also attaches files and runs a batch, and a hook hears of every ending.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::Mutex;
use roomd_tests::Era;
use roomd_tests::cloudroom::PERSONAL;
use roomd_tests::hook::{RECORD, set_hook};
use sysinfo::{Pid, ProcessesToUpdate, System};

use crate::announcements::{Ending, check_hook};
use crate::*;

const AGENTS_AT_ONCE: usize = 8;
const CALLS_PER_AGENT: usize = 200;
const SHARED_THREADS: usize = 50;

/// A spawn, two tells, and a batch with its two jobs.
const WRITES_PER_AGENT: usize = 6;
const JOBS_PER_AGENT: usize = 5;

/// The full run makes a million calls, or as many as its rounds have time for.
const ROUNDS: usize = 10;
const AGENTS_PER_ROUND: usize = 500;
const LONGEST_ROUND: Duration = Duration::from_secs(24);

/// The share by which memory may differ from round to round.
const MEMORY_NOISE: f64 = 0.05;

const MIB: f64 = (1 << 20) as f64;

struct Sample {
    /// How many have come and gone so far.
    agents: usize,
    memory: f64,
    descriptors: usize,
    journal: f64,
    cache: f64,
    write_ahead: f64,
    logs: f64,
}

#[test]
fn short_soak_loses_nothing_and_leaves_nothing_behind() {
    run(2, AGENTS_AT_ONCE / 2);
}

#[test]
#[ignore = "takes four minutes"]
fn manual_full_soak_leaves_the_daemon_its_size() {
    let samples = run(ROUNDS, AGENTS_PER_ROUND);
    // Each agent leaves two threads, and the daemon follows about 1,024 at most.
    assert!(samples[3].agents > 512, "too slow to warm up: use optimised programs");
    let memory = std::array::from_fn(|round| samples[round].memory);
    assert!(growth(memory) < MEMORY_NOISE, "memory grows");
    let last = &samples[ROUNDS - 1];
    let writes = (last.agents * WRITES_PER_AGENT) as f64;
    assert!(last.journal * MIB < 4096.0 * writes, "a write takes over 4 KiB of journal");
}

/// The share by which the last three rounds exceed the fourth to sixth, by their medians.
fn growth(values: [f64; ROUNDS]) -> f64 {
    let median_from = |first: usize| {
        let mut three = values[first..first + 3].to_vec();
        three.sort_by(f64::total_cmp);
        three[1]
    };
    median_from(ROUNDS - 3) / median_from(3) - 1.0
}

#[test]
fn a_slow_leak_is_growth_and_warming_up_or_a_spike_is_not() {
    assert!(growth(std::array::from_fn(|round| 40.0 + 0.6 * round as f64)) > MEMORY_NOISE);
    assert!(growth([20.0, 30.0, 38.0, 40.0, 40.0, 41.0, 40.0, 41.0, 40.0, 55.0]) < MEMORY_NOISE);
}

fn run(rounds: usize, agents_per_round: usize) -> Vec<Sample> {
    let cloud = &Cloud::new();
    cloud.cloudroom.stop_logging_requests();
    notes::allow(&cloud.world);
    set_hook(&cloud.world, RECORD);
    let shared = cloud.cloudroom.seed_threads(PERSONAL, SHARED_THREADS, 5);
    let soak = Soak { cloud, shared, launched: AtomicUsize::new(0), endings: Mutex::default() };
    drop(cloud.agent());
    let (pid, began) = (cloud.world.daemon_pid().unwrap(), Instant::now());

    println!("   calls  seconds  RSS MiB  descriptors  journal MiB  cache MiB  -wal MiB  log MiB");
    let mut samples = Vec::new();
    for _ in 0..rounds {
        soak.round(agents_per_round);
        let sample = Sample::take(&cloud.world, pid, soak.launched.load(Relaxed));
        sample.print(began.elapsed());
        samples.push(sample);
    }

    assert_eq!(cloud.world.daemon_pid(), Some(pid));
    soak.check_the_work();
    await_free_locks(&cloud.world);
    eventually("no call has left its folder in the outbox", || {
        let outbox = fs::read_dir(cloud.world.state().join("outbox")).unwrap();
        outbox.flatten().all(|entry| entry.path().is_file())
    });
    assert!(samples.iter().all(|sample| sample.descriptors < 64), "descriptors leak");
    // Idle connections to Cloudroom take a few seconds to close.
    eventually("the daemon has no more descriptors than after the first round", || {
        Sample::take(&cloud.world, pid, 0).descriptors <= samples[0].descriptors
    });
    let last = &samples[rounds - 1];
    assert!(last.cache < 512.0 && last.write_ahead <= 16.0 && last.logs <= 4.5);
    samples
}

struct Soak<'a> {
    cloud: &'a Cloud,
    shared: Vec<String>,
    launched: AtomicUsize,
    endings: Mutex<Vec<Ending>>,
}

impl Soak<'_> {
    /// Ends once the daemon is at rest, so that every sample finds it in the same condition.
    fn round(&self, agents: usize) {
        let (world, most, began) =
            (&self.cloud.world, self.launched.load(Relaxed) + agents, Instant::now());
        let next =
            |number| (number < most && began.elapsed() < LONGEST_ROUND).then_some(number + 1);
        thread::scope(|scope| {
            for _ in 0..AGENTS_AT_ONCE {
                scope.spawn(|| {
                    while let Ok(number) = self.launched.fetch_update(Relaxed, Relaxed, next) {
                        self.live(number);
                    }
                });
            }
        });
        eventually("all agents have left", || world.get("/v1/status").json()["clients"] == 0);
        let is_idle = "SELECT NOT EXISTS (SELECT 1 FROM events WHERE is_due)";
        eventually("the hook is idle", || {
            journal(world).query_row(is_idle, [], |row| row.get(0)).unwrap()
        });
    }

    /// One agent, from its launch to its exit or death. A prompt with notes begins with "Read".
    fn live(&self, number: usize) {
        let Cloud { world, cloudroom, .. } = self.cloud;
        let mut rng = fastrand::Rng::with_seed(number as u64);
        let mut agent = notes::launch(world).era(Era::BOTH[number % 2]).start();
        let first = notes::attach(world, spawn(&format!("Read {number}")));
        let mut latest = self.write(&mut agent, SPAWN, first);
        let own = cloudroom.thread(latest["thread_id"].as_str().unwrap());
        for call in 2..CALLS_PER_AGENT {
            if call == CALLS_PER_AGENT / 2 {
                self.run_batch(&mut agent, number);
            } else if call % (CALLS_PER_AGENT / 4) == 0 {
                let step = tell_without_id(&own, &format!("Step {call} of {number}"));
                latest = self.write(&mut agent, TELL, step);
            } else {
                match rng.u8(..100) {
                    0..1 => agent.call("thread_list", json!({})).ok(),
                    1..4 => agent.call(GET, json!({ "thread_id": "not a thread" })).error(),
                    4..24 => agent.call(WAIT, json!({ "ids": [latest["request_id"]] })).ok(),
                    24..60 => agent.call(GET, json!({ "thread_id": own.id })).ok(),
                    _ => agent.call(GET, json!({ "thread_id": rng.choice(&self.shared) })).ok(),
                };
            }
        }
        if rng.bool() {
            agent.close_input();
            assert!(agent.exit_status().success());
        }
    }

    fn write(&self, agent: &mut Agent, tool: &str, arguments: Value) -> Value {
        let result = agent.call(tool, arguments).ok();
        self.expect_completion(&result["request_id"]);
        result
    }

    fn run_batch(&self, agent: &mut Agent, number: usize) {
        let write = json!({"name": "write", "prompt": format!("Read and write {number}")});
        let fix = json!({"name": "fix", "prompt": format!("Fix {number}"), "tell": "write"});
        let jobs = [notes::attach(&self.cloud.world, write), fix];
        let accepted = agent.call(BATCH, json!({ "jobs": jobs })).ok();
        let waited = agent.call(WAIT, json!({ "ids": [accepted["group"]] })).ok();
        assert_eq!(waited["counts"], json!({"completed": 2}), "{waited:#}");
        self.expect_completion(&accepted["group"]);
        for job in accepted["jobs"].as_array().unwrap() {
            self.expect_completion(&job["request_id"]);
        }
    }

    fn expect_completion(&self, subject: &Value) {
        self.endings.lock().push(Ending::new(subject, &json!("completed")));
    }

    /// Each job ran once and with its own notes, and the hook heard of it.
    fn check_the_work(&self) {
        let record = self.cloud.cloudroom.instructions();
        let prompts: HashSet<&str> = record.iter().map(notes::own_prompt).collect();
        let jobs = self.launched.load(Relaxed) * JOBS_PER_AGENT;
        assert_eq!((record.len(), prompts.len()), (jobs, jobs));
        for run in &record {
            assert!(notes::has_right_files(run, run.text.starts_with("Read")), "{run:?}");
        }
        assert_eq!(check_hook(&self.cloud.world, &self.endings.lock()), []);
    }
}

impl Sample {
    fn take(world: &World, pid: u32, agents: usize) -> Self {
        let (mut system, pid) = (System::new(), Pid::from_u32(pid));
        system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
        let daemon = system.process(pid).expect("the daemon lives");
        let size_of = |is_it: fn(&str) -> bool| {
            let files = fs::read_dir(world.state()).unwrap().flatten();
            let wanted = files.filter(|file| is_it(&file.file_name().to_string_lossy()));
            wanted.flat_map(|file| file.metadata()).map(|file| file.len() as f64 / MIB).sum()
        };
        Self {
            agents,
            memory: daemon.memory() as f64 / MIB,
            descriptors: daemon.open_files().expect("a count of descriptors"),
            journal: size_of(|name| name == "journal.db"),
            cache: size_of(|name| name == "cache.db"),
            write_ahead: size_of(|name| name.ends_with("-wal")),
            logs: size_of(|name| name.starts_with("roomd.log")),
        }
    }

    fn print(&self, elapsed: Duration) {
        let Self { agents, memory, descriptors, journal, cache, write_ahead, logs } = self;
        let calls = agents * CALLS_PER_AGENT;
        println!(
            "{calls:>8} {:>8} {memory:>8.1} {descriptors:>12} {journal:>12.1} {cache:>10.1} \
             {write_ahead:>9.1} {logs:>8.1}",
            elapsed.as_secs()
        );
    }
}
