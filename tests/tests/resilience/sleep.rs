//! A machine that sleeps, simulated with SIGSTOP, and a Cloudroom that restarts.

use std::thread;
use std::time::Duration;

use roomd_tests::cloudroom::Route;
use rustix::process::Signal;

use crate::*;

/// Longer than the daemon trusts its cache, and than it waits for a pong.
const NAP: Duration = Duration::from_secs(6);

const THREADS: usize = 40;

/// The most readings that the daemon makes at once for nobody.
const BACKGROUND_READS: usize = 8;

#[test]
fn first_read_after_a_sleep_is_not_stale() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (busy_thread(&cloud), cloud.agent());
    let read = json!({ "thread_id": thread.id });
    eventually("reads come from the cache", || {
        cloud.cloudroom.forget_requests();
        agent.call(GET, read.clone()).ok();
        cloud.cloudroom.count_all() == 0
    });

    let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();
    // The socket looks open on waking, but has missed the news.
    cloud.cloudroom.freeze_sockets();
    thread.complete("Done in the night.");
    thread::sleep(NAP);
    let call = agent.start(GET, read);
    daemon.signal(Signal::CONT);

    let got = agent.finish(call).ok();
    assert_eq!((&got["state"], &got["stale"]), (&json!("completed"), &json!(false)));
    assert_eq!(got["latest_available_output"]["text"], "Done in the night.");
}

#[test]
fn wait_and_write_that_span_a_sleep_succeed() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (busy_thread(&cloud), cloud.agent());
    let told = agent.call(TELL, tell(&thread, "Awaited")).ok();
    let wait = agent.start(WAIT, json!({ "ids": [told["request_id"]] }));
    let gate = cloud.cloudroom.hold_reply(Route::Send);
    let write = agent.start(TELL, tell(&thread, "In flight"));
    gate.wait_for_request();

    let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();
    gate.release();
    thread.finish();
    thread.complete("Done in the night.");
    thread::sleep(NAP);
    daemon.signal(Signal::CONT);

    agent.finish(write).ok();
    assert!(agent.finish(wait).text().contains("Done in the night."));
    assert_eq!(cloud.world.daemon_pid(), Some(daemon.pid));
    assert_eq!(cloud.cloudroom.count(Route::Send), 2);
}

#[test]
fn wait_outlasts_a_restart_of_cloudroom() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (busy_thread(cloud), cloud.agent());
        let told = agent.call(TELL, tell(&thread, "Awaited")).ok();
        let wait = agent.start(WAIT, json!({ "ids": [told["request_id"]] }));
        agent.progress(wait);

        cloud.cloudroom.down();
        let got = agent.call(GET, json!({ "thread_id": thread.id })).ok();
        assert_eq!(got["stale"], true);
        thread.finish();
        thread.complete("Done meanwhile.");
        cloud.cloudroom.up();
        assert!(agent.finish(wait).text().contains("Done meanwhile."));
    });
}

#[test]
fn following_resumes_from_its_cursors_without_a_burst() {
    let cloud = Cloud::new();
    let (cloudroom, mut agent) = (&cloud.cloudroom, cloud.agent());
    cloudroom.set_turns(Turns::Hold);
    let spawned: Vec<Value> =
        (0..THREADS).map(|n| agent.call(SPAWN, spawn(&format!("Job {n}"))).ok()).collect();
    for job in &spawned {
        agent.call(GET, json!({ "thread_id": job["thread_id"] })).ok();
    }

    let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();
    cloudroom.restart();
    cloudroom.threads().iter().for_each(CloudThread::finish);
    cloudroom.forget_requests();
    let gates: Vec<Gate> = (0..THREADS).map(|_| cloudroom.hold_reply(Route::GetThread)).collect();
    thread::sleep(NAP);
    daemon.signal(Signal::CONT);

    gates[..BACKGROUND_READS].iter().for_each(Gate::wait_for_request);
    // A burst would have been sent before the daemon answers this.
    agent.tools();
    assert_eq!(cloudroom.count(Route::GetThread), BACKGROUND_READS);
    drop(gates);
    for job in &spawned {
        assert_eq!(await_ending(&cloud.world, job), "completed");
    }
    assert_eq!(cloudroom.count(Route::Prove), 1);
    for read in cloudroom.requests_to(Route::Events) {
        assert!(read.uri.contains("afterSeq="), "it began again: {}", read.uri);
    }
    assert!(cloudroom.count_all() < 16 * THREADS, "{} requests", cloudroom.count_all());
}
