//! Sixteen agents write while the daemon and their shims are killed, and Cloudroom drops, delays,
//! fails and restarts. The seed fixes every choice, but not how the processes interleave.

mod judge;
mod writer;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use roomd_tests::Transport;
use roomd_tests::cloudroom::{Fault, Route, Steers, Variant};
use rustix::process::Signal;

use self::judge::{Breach, Report, judge};
use self::writer::{Habit, Writer};
use crate::*;

const AGENTS: usize = 16;
const SHARED_THREADS: usize = 6;

/// The share of requests that meets each fault.
const WRITE_FAULTS: f64 = 0.04;
const READ_FAULTS: f64 = 0.004;

const READS: [Route; 11] = [
    Route::Challenge,
    Route::Prove,
    Route::Socket,
    Route::ListProjects,
    Route::GetProject,
    Route::ListThreads,
    Route::GetThread,
    Route::CloudState,
    Route::Delivery,
    Route::ListQueue,
    Route::Events,
];

#[test]
fn short_run_breaks_no_promise() {
    for variant in Variant::ALL {
        assert_eq!(run(variant, 160, Habit::Sound), []);
    }
}

#[test]
#[ignore = "takes minutes"]
fn manual_full_run_breaks_no_promise() {
    for variant in Variant::ALL {
        assert_eq!(run(variant, 2000, Habit::Sound), []);
    }
}

#[test]
fn run_catches_agents_that_retry_tells_under_fresh_ids() {
    let breaches = run(Variant::Newer, 160, Habit::FreshIds);
    assert!(breaches.iter().any(|breach| matches!(breach, Breach::RanTwice(_))), "{breaches:?}");
}

/// What all agents of a run share.
struct Arena {
    cloud: Cloud,
    shared: Vec<CloudThread>,
    habit: Habit,
    writes_done: AtomicUsize,
    shims_killed: AtomicUsize,
}

fn run(variant: Variant, writes: usize, habit: Habit) -> Vec<Breach> {
    let seed = env::var("CHAOS_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("--- {variant:?} Cloudroom, seed {seed}");
    let (mut rng, began) = (fastrand::Rng::with_seed(seed), Instant::now());
    let cloud = Cloud::with(Transport::Cli, variant);
    cloud.world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", writer::REPOS.join(","));
    cloud.world.set("ROOMD_MAX_RUNNING", "10000");
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.set_turns(Turns::After(Duration::from_millis(100)));
    inject_faults(&cloud, &mut rng);
    let shared = (0..SHARED_THREADS).map(|_| idle_thread(&cloud)).collect();
    let (writes_done, shims_killed) = Default::default();
    let arena = &Arena { cloud, shared, habit, writes_done, shims_killed };

    let reports: Vec<Report> = thread::scope(|scope| {
        let start = |number| {
            let rng = rng.fork();
            scope.spawn(move || Writer::new(arena, number, rng).write(writes / AGENTS))
        };
        let writers: Vec<_> = (0..AGENTS).map(start).collect();
        wreak_havoc(arena, &mut rng, || writers.iter().all(|writer| writer.is_finished()));
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let cloud = &arena.cloud;
    let _agent = cloud.agent();
    calm_down(cloud);
    await_free_lanes(&cloud.world);
    judge::summarise(&reports);
    println!("{} shims killed, {:.0?} in all", arena.shims_killed.load(Relaxed), began.elapsed());
    judge(&reports, &cloud.cloudroom.instructions(), &cloud.cloudroom.stops())
}

fn inject_faults(cloud: &Cloud, rng: &mut fastrand::Rng) {
    let faults = [
        Fault::DropRequest,
        Fault::DropReply,
        Fault::FailBefore(503, "cloudroom_unavailable"),
        Fault::FailAfter(500, "internal_error"),
        Fault::DelayRequest(Duration::from_millis(400)),
        Fault::DelayReply(Duration::from_millis(400)),
        Fault::Garbage,
    ];
    for fault in faults {
        cloud.cloudroom.inject_randomly(&Route::WRITES, fault.clone(), WRITE_FAULTS, rng.u64(..));
        cloud.cloudroom.inject_randomly(&READS, fault, READ_FAULTS, rng.u64(..));
    }
}

/// Strikes by the count of finished writes, so that a slow machine meets as much as a fast one.
fn wreak_havoc(arena: &Arena, rng: &mut fastrand::Rng, is_over: impl Fn() -> bool) {
    let Cloud { world, cloudroom, .. } = &arena.cloud;
    let (mut kills, mut restarts) = (0, 0);
    while !is_over() {
        let due = arena.writes_done.load(Relaxed) + rng.usize(4..20);
        eventually("writes get done", || arena.writes_done.load(Relaxed) >= due || is_over());
        match rng.u8(..10) {
            0..6 => kills += world.signal_daemon(Signal::KILL).iter().count(),
            6 => drop(world.signal_daemon(Signal::TERM)),
            7 => cloudroom.drop_sockets(),
            _ => {
                cloudroom.restart();
                restarts += 1;
            }
        }
        cloudroom.set_steers(if rng.u8(..4) == 0 { Steers::Refuse } else { Steers::Apply });
    }
    println!("{kills} daemons killed, {restarts} restarts of Cloudroom");
}

/// Lets everything run that still can, so that the record is final.
fn calm_down(cloud: &Cloud) {
    cloud.cloudroom.clear_faults();
    cloud.cloudroom.set_turns(Turns::Instant);
    await_cli_runs(cloud);
    // Ends the requests that are still being delayed.
    cloud.cloudroom.restart();
    for thread in cloud.cloudroom.threads() {
        thread.send("Resume the queue");
        eventually("its queue is empty", || {
            thread.finish();
            thread.waiting().is_empty()
        });
    }
}
