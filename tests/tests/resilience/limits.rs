//! Overload: a full queue for a lock, and answers from Cloudroom that are too long.

use roomd_tests::cloudroom::{Fault, Route};

use crate::*;

const LOCK_QUEUE_DEPTH: usize = 256;
const BODY_BYTES: usize = 16 << 20;

#[test]
fn write_past_a_full_lock_queue_is_refused_and_the_rest_run_in_order() {
    let cloud = Cloud::new();
    cloud.world.set("CLOUDROOM_TIMEOUT_MS", "120000");
    let (thread, other) = (idle_thread(&cloud), idle_thread(&cloud));
    let mut agents: Vec<Agent> = (0..4).map(|_| cloud.agent()).collect();
    let gate = cloud.cloudroom.hold_reply(Route::Send);
    let prompts: Vec<String> =
        (0..LOCK_QUEUE_DEPTH).map(|index| format!("Number {index}")).collect();
    let mut calls = Vec::new();
    for (index, prompt) in prompts.iter().enumerate() {
        calls.push(agents[index % 4].start(TELL, tell(&thread, prompt)));
        await_waiting(&cloud.world, index);
    }
    gate.wait_for_request();

    let extra = tell(&thread, "One too many");
    assert_eq!(failure(&mut agents[0], TELL, &extra), ("overloaded".into(), false));
    agents[0].call(TELL, tell(&other, "Another thread is not held up")).ok();
    gate.release();
    for (index, call) in calls.into_iter().enumerate() {
        agents[index % 4].finish(call).ok();
    }
    let ran: Vec<String> = thread.instructions().into_iter().map(|sent| sent.text).collect();
    assert_eq!(ran[1..], prompts);
    agents[0].call(TELL, extra).ok();
    await_free_locks(&cloud.world);
}

#[test]
fn write_whose_caller_gave_up_waiting_for_the_lock_is_never_sent() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    let gate = cloud.cloudroom.hold_reply(Route::Send);
    let first = agent.start(TELL, tell(&thread, "First"));
    gate.wait_for_request();

    let mut hasty = cloud.world.launch().env("CLOUDROOM_TIMEOUT_MS", "2000").start();
    let timed_out = tell(&thread, "Timed out");
    assert_eq!(failure(&mut hasty, TELL, &timed_out), ("operation_locked".into(), false));
    let cancelled = agent.start(TELL, tell(&thread, "Cancelled"));
    let mut doomed = cloud.agent();
    doomed.start(TELL, tell(&thread, "Disconnected"));
    await_waiting(&cloud.world, 2);
    agent.cancel(cancelled);
    doomed.kill();
    await_waiting(&cloud.world, 0);

    gate.release();
    agent.finish(first).ok();
    await_free_locks(&cloud.world);
    assert_eq!(cloud.cloudroom.count(Route::Send), 1);
}

#[test]
fn answer_that_is_too_long_spoils_one_call_and_repeats_nothing() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        let read = json!({ "thread_id": thread.id });
        cloud.cloudroom.inject(Route::Output, Fault::Oversized(BODY_BYTES + 1));
        let partial = agent.call(GET, read.clone()).ok();
        let reason = partial["stale_reason"].as_str().unwrap_or_default();
        assert!(reason.contains(&BODY_BYTES.to_string()), "{partial}");
        assert_eq!(agent.call(GET, read).ok()["stale_reason"], Value::Null);

        let call = spawn("Add a test");
        cloud.cloudroom.inject(Route::Spawn, Fault::Oversized(BODY_BYTES + 1));
        assert_eq!(failure(&mut agent, SPAWN, &call), ("output_limit".into(), true));
        agent.call(SPAWN, call).ok();
        assert_eq!(cloud.cloudroom.times_ran("Add a test"), 1);
    });
}
