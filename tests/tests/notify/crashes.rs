//! The hook hears of each ending at least once, whatever happens to the daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use roomd_tests::eventually;

use crate::*;

#[test]
fn an_ending_during_a_weekend_without_a_daemon_is_delivered_when_one_starts() {
    let cloud = Cloud::new();
    set_hook(&cloud.world, RECORD);
    let job = start_job(&cloud, "Friday's job");
    cloud.world.kill_daemon();
    job.thread.complete("Done");
    let three_days_pass = "UPDATE requests SET updated_at = updated_at - 3 * 86400000";
    journal(&cloud.world).execute_batch(three_days_pass).unwrap();

    start_daemon(&cloud.world);
    let event = await_heard(&cloud.world, 1).remove(0);
    assert_eq!(json!([event["title"], event["state"]]), json!(["Friday's job", "completed"]));
}

#[test]
fn an_event_whose_hook_a_crash_interrupted_is_delivered_again_under_its_id() {
    let cloud = Cloud::new();
    set_hook(&cloud.world, "cat >>heard; test -e restarted || exec sleep 600");
    let job = start_job(&cloud, "Go");
    job.thread.complete("Done");
    await_heard(&cloud.world, 1);
    cloud.world.kill_daemon();

    cloud.world.write("restarted", "");
    start_daemon(&cloud.world);
    await_dealt_with(&cloud.world, &job);
    let events = heard(&cloud.world);
    assert_eq!(events, [events[0].clone(), events[0].clone()]);
}

#[test]
#[ignore = "takes half a minute"]
fn with_the_daemon_killed_at_random_the_hook_hears_of_each_of_200_endings() {
    const WAVES: usize = 10;
    const JOBS_PER_WAVE: usize = 20;
    let (cloud, mut random) = (Cloud::new(), fastrand::Rng::with_seed(1));
    cloud.world.set("ROOMD_MAX_RUNNING", "100");
    // The pause leaves time for a kill between a delivery and the record of it.
    set_hook(&cloud.world, "cat >>heard; sleep 0.2");

    let (mut expected, mut kills) = (BTreeMap::new(), 0);
    for _ in 0..WAVES {
        let jobs = Vec::from_iter((0..JOBS_PER_WAVE).map(|_| start_job(&cloud, "Go")));
        let mut is_up = true;
        for job in jobs {
            if random.bool() {
                job.thread.complete("Done");
                expected.insert(job.request_id, "completed");
            } else {
                job.thread.fail("Out of memory");
                expected.insert(job.request_id, "failed");
            }
            thread::sleep(Duration::from_micros(random.u64(..30_000)));
            if is_up && random.u8(..4) == 0 {
                cloud.world.kill_daemon();
                (is_up, kills) = (false, kills + 1);
            } else if !is_up && random.bool() {
                start_daemon(&cloud.world);
                is_up = true;
            }
        }
    }
    start_daemon(&cloud.world);

    let endings = || {
        let mut events = heard(&cloud.world);
        events.retain(|event| event["state"] == "completed" || event["state"] == "failed");
        events
    };
    let distinct = |events: &[Value], field: &str| {
        BTreeSet::from_iter(events.iter().map(|event| event[field].to_string())).len()
    };
    eventually("the hook has heard of all", || {
        distinct(&endings(), "request_id") == expected.len()
    });
    let events = endings();
    println!("{} endings, {kills} kills, {} deliveries", expected.len(), events.len());
    for event in &events {
        assert_eq!(event["state"], expected[event["request_id"].as_str().unwrap()]);
    }
    assert_eq!(distinct(&events, "event_id"), WAVES * JOBS_PER_WAVE);
    assert!(events.len() > expected.len(), "no kill came during a delivery");
}
