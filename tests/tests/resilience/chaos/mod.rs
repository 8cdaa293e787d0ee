//! Sixteen agents write and four wait, while the daemon and the writers' shims are killed, and
//! Cloudroom drops, delays, hangs, fails, restarts, loses change notices and serves bad rows. Some
//! writes are batches or have attachments, and a hook listens. The seed fixes every choice, but not
//! how the processes interleave.

mod batch;
mod judge;
mod remote;
mod watcher;
mod writer;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use parking_lot::Mutex;
use roomd_tests::Transport;
use roomd_tests::cloudroom::{Fault, Route, Steers, Variant};
use roomd_tests::hook::{RECORD, set_hook};
use rustix::process::Signal;

use self::batch::Batch;
use self::judge::{Breach, Report, judge};
use self::remote::RemoteAgents;
use self::watcher::{Findings, REPORT_WITHIN, Watchlist};
use self::writer::{Habit, Writer};
use crate::announcements::check_hook;
use crate::*;

const AGENTS: usize = 16;
const WATCHERS: usize = 4;
const SHARED_THREADS: usize = 6;

/// The share of requests that meets each fault.
const WRITE_FAULTS: f64 = 0.04;
const READ_FAULTS: f64 = 0.004;
const WRITE_HANGS: f64 = 0.01;

const LOST_NOTICES: f64 = 0.1;

/// When no write gets done for this long, all that are left hang, and only a strike frees them.
const STALL: Duration = Duration::from_secs(1);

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

#[derive(Clone, Copy)]
struct Plan {
    writes: usize,
    /// Whether the last turns end without change notices, so that only the slowest poll can find them.
    ends_without_notices: bool,
}

const SHORT: Plan = Plan { writes: 160, ends_without_notices: false };
const FULL: Plan = Plan { writes: 2000, ends_without_notices: true };

#[test]
fn short_run_on_an_older_cloudroom_breaks_no_promise() {
    assert_eq!(run(Variant::Older, SHORT, Habit::Sound), []);
}

#[test]
fn short_run_on_a_newer_cloudroom_breaks_no_promise() {
    assert_eq!(run(Variant::Newer, SHORT, Habit::Sound), []);
}

#[test]
#[ignore = "takes minutes"]
fn manual_full_run_on_an_older_cloudroom_breaks_no_promise() {
    assert_eq!(run(Variant::Older, FULL, Habit::Sound), []);
}

#[test]
#[ignore = "takes minutes"]
fn manual_full_run_on_a_newer_cloudroom_breaks_no_promise() {
    assert_eq!(run(Variant::Newer, FULL, Habit::Sound), []);
}

#[test]
fn run_catches_agents_that_retry_tells_under_fresh_ids() {
    let breaches = run(Variant::Newer, SHORT, Habit::FreshIds);
    assert!(breaches.iter().any(|breach| matches!(breach, Breach::RanTwice(_))), "{breaches:?}");
}

/// What all agents of a run share.
struct Arena {
    cloud: Cloud,
    shared: Vec<CloudThread>,
    remote_agents: RemoteAgents,
    watchlists: [Watchlist; WATCHERS],
    batches: Mutex<Vec<Batch>>,
    habit: Habit,
    writes_done: AtomicUsize,
    shims_killed: AtomicUsize,
}

fn run(variant: Variant, plan: Plan, habit: Habit) -> Vec<Breach> {
    // Side by side, the runs starve their simulators, and too few writes get through.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _lock = ONE_AT_A_TIME.lock();
    let seed = env::var("CHAOS_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("--- {variant:?} Cloudroom, seed {seed}");
    let (mut rng, began) = (fastrand::Rng::with_seed(seed), Instant::now());
    let cloud = Cloud::with(Transport::Cli, variant);
    cloud.world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", writer::REPOS.join(","));
    cloud.world.set("ROOMD_MAX_RUNNING", "10000");
    notes::allow(&cloud.world);
    set_hook(&cloud.world, RECORD);
    cloud.cloudroom.stop_logging_requests();
    cloud.cloudroom.set_turns(Turns::After(Duration::from_millis(100)));
    inject_faults(&cloud, &mut rng);
    let shared = (0..SHARED_THREADS).map(|_| idle_thread(&cloud)).collect();
    let remote_agents = RemoteAgents::new(&cloud.cloudroom);
    let (watchlists, batches, writes_done, shims_killed) = Default::default();
    let arena = &Arena {
        cloud,
        shared,
        remote_agents,
        watchlists,
        batches,
        habit,
        writes_done,
        shims_killed,
    };

    let (mut reports, mut findings) = thread::scope(|scope| {
        let start = |number| scope.spawn(move || watch(arena, number));
        let watchers: Vec<_> = (0..WATCHERS).map(start).collect();
        let start = |number| {
            let rng = rng.fork();
            scope.spawn(move || Writer::new(arena, number, rng).write(plan.writes / AGENTS))
        };
        let writers: Vec<_> = (0..AGENTS).map(start).collect();
        wreak_havoc(arena, &mut rng, || writers.iter().all(|writer| writer.is_finished()));
        recover(arena, plan, &mut rng);
        let reports: Vec<Report> =
            writers.into_iter().flat_map(|one| one.join().unwrap()).collect();
        let findings = watchers.into_iter().map(|one| one.join().unwrap());
        (reports, findings.fold(Findings::default(), Findings::merge))
    });

    let cloud = &arena.cloud;
    let _agent = cloud.agent();
    calm_down(cloud);
    findings.summarise();
    let mut agent = cloud.world.launch().env("ROOMD_TRANSPORT", "http").start();
    for batch in arena.batches.lock().iter() {
        reports.extend(batch.settle(&mut agent, &mut findings));
    }
    let hook_faults = check_hook(&cloud.world, &findings.endings);
    await_free_locks(&cloud.world);
    judge::summarise(&reports);
    assert!(findings.judged > plan.writes / 3, "too few jobs for the run to show anything");
    summarise_faults(cloud);
    println!("{} shims killed, {:.0?} in all", arena.shims_killed.load(Relaxed), began.elapsed());
    let mut breaches = judge(&reports, &cloud.cloudroom.instructions(), &cloud.cloudroom.stops());
    breaches.extend(findings.breaches);
    breaches.extend(hook_faults.into_iter().map(Breach::Hook));
    breaches
}

/// The first watcher uses `room-cli`, and the others HTTP.
fn watch(arena: &Arena, number: usize) -> Findings {
    let transport = if number == 0 { "cli" } else { "http" };
    let launch = arena.cloud.world.launch().name(&format!("watcher-{number}"));
    arena.watchlists[number].watch(launch.env("ROOMD_TRANSPORT", transport).start(), REPORT_WITHIN)
}

fn summarise_faults(Cloud { cloudroom, .. }: &Cloud) {
    let (hung, dropped) = (cloudroom.requests_hung(), cloudroom.notices_dropped());
    let bad_rows = cloudroom.bad_rows_served();
    println!("{hung} requests hung, {dropped} notices dropped, {bad_rows} bad rows served");
    assert!(hung > 0 && dropped > 0 && bad_rows > 0, "a kind of fault never struck");
}

pub fn inject_faults(cloud: &Cloud, rng: &mut fastrand::Rng) {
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
    for fault in [Fault::Hang, Fault::Html(404), Fault::Html(502)] {
        cloud.cloudroom.inject_randomly(&READS, fault, READ_FAULTS, rng.u64(..));
    }
    cloud.cloudroom.inject_randomly(&Route::WRITES, Fault::Hang, WRITE_HANGS, rng.u64(..));
    cloud.cloudroom.drop_notices_randomly(LOST_NOTICES, rng.u64(..));
}

/// Strikes by the count of finished writes, so that a slow machine meets as much as a fast one.
fn wreak_havoc(arena: &Arena, rng: &mut fastrand::Rng, is_over: impl Fn() -> bool) {
    let Cloud { world, cloudroom, .. } = &arena.cloud;
    let (mut kills, mut restarts) = (0, 0);
    while !is_over() {
        await_writes(arena, rng.usize(4..20), &is_over);
        arena.remote_agents.step(rng);
        match rng.u8(..11) {
            0..6 => kills += world.signal_daemon(Signal::KILL).iter().count(),
            6 => drop(world.signal_daemon(Signal::TERM)),
            7 => cloudroom.drop_sockets(),
            8 => cloudroom.freeze_sockets(),
            _ => {
                cloudroom.restart();
                restarts += 1;
            }
        }
        cloudroom.set_steers(if rng.u8(..4) == 0 { Steers::Refuse } else { Steers::Apply });
    }
    println!("{kills} daemons killed, {restarts} restarts of Cloudroom");
}

/// Waits until `count` more writes are done, or the writers stall or finish.
fn await_writes(arena: &Arena, count: usize, is_over: impl Fn() -> bool) {
    let mut done = arena.writes_done.load(Relaxed);
    let (due, mut last_progress) = (done + count, Instant::now());
    eventually("writes get done", || {
        let done_now = arena.writes_done.load(Relaxed);
        if done_now > done {
            (done, last_progress) = (done_now, Instant::now());
        }
        done >= due || is_over() || last_progress.elapsed() > STALL
    });
}

/// Makes Cloudroom healthy and ends the slow turns. Requests that hang go on hanging.
fn recover(arena: &Arena, plan: Plan, rng: &mut fastrand::Rng) {
    let cloudroom = &arena.cloud.cloudroom;
    cloudroom.clear_faults();
    if plan.ends_without_notices {
        cloudroom.drop_notices();
    } else {
        // A reconnect makes up for the change notices that were lost.
        cloudroom.drop_sockets();
    }
    arena.remote_agents.end_all(rng);
    arena.watchlists.iter().for_each(Watchlist::note_health);
}

/// Lets everything run that still can, so that the record is final.
fn calm_down(cloud: &Cloud) {
    cloud.cloudroom.clear_faults();
    cloud.cloudroom.set_turns(Turns::Instant);
    // Frees each `room-cli` whose request hangs.
    cloud.cloudroom.restart();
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
