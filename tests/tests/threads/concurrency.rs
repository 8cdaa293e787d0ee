//! Competing writes run one at a time.

use std::collections::HashSet;

use crate::support::*;

const AGENTS: usize = 8;

/// Has each of eight agents make a call before any is answered, and returns their results.
fn all_at_once(cloud: &Cloud, tool: &str, arguments: impl Fn(usize) -> Value) -> Vec<Value> {
    let mut agents: Vec<_> = (0..AGENTS).map(|_| cloud.agent_allowing(REPO)).collect();
    let start = |(number, agent): (_, &mut Agent)| agent.start(tool, arguments(number));
    let calls: Vec<_> = agents.iter_mut().enumerate().map(start).collect();
    agents.iter_mut().zip(calls).map(|(agent, call)| agent.finish(call).ok()).collect()
}

/// Starts a tell that keeps the thread's lock until the gate is released.
fn occupy(cloud: &Cloud, thread: &CloudThread) -> (Agent, roomd_tests::Call, Gate) {
    let (mut agent, gate) = (cloud.agent(), cloud.cloudroom.hold_reply(Route::Send));
    let call = agent.start("thread_tell", tell_arguments(thread, json!({"prompt": "First"})));
    gate.wait_for_request();
    (agent, call, gate)
}

/// Starts a tell of `Go on` and waits until it queues for the lock.
fn queue_up(cloud: &Cloud, thread: &CloudThread) -> (Agent, roomd_tests::Call) {
    let mut agent = cloud.agent();
    let call = agent.start("thread_tell", tell_arguments(thread, json!({})));
    eventually("the tell waits its turn", || {
        cloud.world.get("/v1/locks").body.contains(r#""waiting":1"#)
    });
    (agent, call)
}

#[test]
fn eight_agents_telling_one_thread_all_succeed_once() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        let job = |number| format!("Job {number}");
        all_at_once(cloud, "thread_tell", |n| tell_arguments(&thread, json!({"prompt": job(n)})));
        assert!((0..AGENTS).all(|number| cloud.cloudroom.times_ran(&job(number)) == 1));
    });
}

#[test]
fn eight_identical_tells_that_are_all_awaited_all_run() {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    all_at_once(&cloud, "thread_tell", |_| tell_arguments(&thread, json!({})));
    assert_eq!(cloud.cloudroom.times_ran("Go on"), AGENTS);
}

#[test]
fn eight_spawns_on_an_unregistered_repository_register_it_once() {
    Cloud::each(|cloud| {
        let arguments = |_| spawn_arguments(json!({"github_repo": REPO}));
        let results = all_at_once(cloud, "thread_spawn", arguments);
        let threads: HashSet<_> = results.iter().map(|result| &result["thread_id"]).collect();
        let registrars = results.iter().filter(|one| one["repository_registration_used"] == true);
        assert_eq!((threads.len(), registrars.count()), (AGENTS, 1));
        assert_eq!(cloud.cloudroom.registrations(), [REPO]);
        assert_eq!(
            (cloud.cloudroom.projects().len(), cloud.cloudroom.times_ran("Begin")),
            (1, AGENTS)
        );
    });
}

#[test]
fn eight_calls_under_one_id_are_one_request() {
    Cloud::each(|cloud| {
        let tell = tell_arguments(&idle_thread(cloud), json!({"request_id": new_request_id()}));
        for (tool, arguments) in
            [("thread_tell", tell), ("thread_spawn", spawn_arguments(json!({})))]
        {
            let results = all_at_once(cloud, tool, |_| arguments.clone());
            assert_eq!(results.iter().filter(|result| result["replayed"] == false).count(), 1);
        }
        assert_eq!(
            (cloud.cloudroom.count(Route::Send), cloud.cloudroom.count(Route::Spawn)),
            (1, 1)
        );
    });
}

#[test]
fn no_message_slips_between_anothers_model_change_and_its_send() {
    Cloud::each(|cloud| {
        let thread = codex_thread(cloud);
        let own_model = |n| json!({"prompt": format!("model-{n}"), "model": format!("model-{n}")});
        all_at_once(cloud, "thread_tell", |number| tell_arguments(&thread, own_model(number)));
        let told = thread.instructions().split_off(1);
        assert_eq!(told.len(), AGENTS);
        assert!(told.iter().all(|one| one.text == one.execution.model), "{told:#?}");
    });
}

#[test]
fn a_slow_write_holds_up_neither_reads_nor_other_threads() {
    Cloud::each(|cloud| {
        let (slow, other) = (idle_thread(cloud), idle_thread(cloud));
        let (mut agent, call, gate) = occupy(cloud, &slow);
        agent.get(&slow, json!({})).ok();
        agent.tell(&other, json!({})).ok();
        gate.release();
        agent.finish(call).ok();
    });
}

#[test]
fn a_write_whose_deadline_passes_in_the_queue_is_never_sent() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        let (mut first, call, gate) = occupy(cloud, &thread);
        let mut hasty = cloud.world.launch().env("CLOUDROOM_TIMEOUT_MS", "500").start();
        refused(hasty.tell(&thread, json!({})), "operation_locked");
        gate.release();
        first.finish(call).ok();

        first.tell(&thread, json!({"prompt": "Last"})).ok();
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 0);
    });
}

#[test]
fn a_write_that_is_cancelled_in_the_queue_is_never_sent() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        let (mut first, call, gate) = occupy(cloud, &thread);
        let (mut second, queued) = queue_up(cloud, &thread);
        second.cancel(queued);
        eventually("the tell leaves the queue", || {
            !cloud.world.get("/v1/locks").body.contains(r#""waiting":1"#)
        });
        gate.release();
        first.finish(call).ok();

        first.tell(&thread, json!({"prompt": "Last"})).ok();
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 0);
    });
}

#[test]
fn a_stop_goes_at_once_and_withdraws_unsent_tells() {
    Cloud::each(|cloud| {
        let thread = busy(idle_thread(cloud));
        let (mut first, call, gate) = occupy(cloud, &thread);
        let (mut second, queued) = queue_up(cloud, &thread);
        cloud.agent().stop(&thread, json!({})).ok();
        assert_eq!(thread.running_turn(), None);
        refused(second.finish(queued), "cancelled");

        gate.release();
        first.finish(call).ok();
        assert_eq!(cloud.cloudroom.count(Route::Send), 1);
    });
}

#[test]
fn a_stop_that_fails_still_reports_the_tells_that_it_withdrew() {
    for fault in [Fault::FailBefore(400, "invalid_request"), Fault::DropReply] {
        let cloud = Cloud::new();
        let thread = busy(idle_thread(&cloud));
        let (mut first, call, gate) = occupy(&cloud, &thread);
        let (mut second, queued) = queue_up(&cloud, &thread);
        let (mut stopper, id) = (cloud.agent(), json!({"request_id": new_request_id()}));
        cloud.cloudroom.inject(Route::Stop, fault);
        let error = stopper.stop(&thread, id.clone()).error();

        let withdrawn = refused(second.finish(queued), "cancelled")["request_id"].take();
        gate.release();
        let in_flight = first.finish(call).ok()["request_id"].take();
        let tells = json!({"tells_withdrawn": [withdrawn], "tells_in_flight": [in_flight]});
        assert_has(&error, tells.clone());
        if error["outcome_unknown"] == true {
            assert_has(&stopper.stop(&thread, id).ok(), tells);
        }
    }
}
