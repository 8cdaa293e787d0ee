//! `thread_stop` on a group, and on one of its jobs.

use crate::support::*;

#[test]
fn stopping_a_group_cancels_what_waits_before_it_stops_what_runs() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = agent.call(BATCH, json!({"jobs": jobs(4), "max_parallel": 2})).ok();
    await_state(&mut agent, &batch, "job0", "running", "");
    await_state(&mut agent, &batch, "job1", "running", "");

    let arguments = json!({"group": batch["group"], "request_id": new_request_id()});
    let stopped = agent.call(STOP, arguments.clone()).ok();
    assert_eq!(stopped["stopped"], json!(["job0", "job1"]));
    assert_eq!(stopped["cancelled"], json!(["job2", "job3"]));
    assert_eq!(counts(&mut agent, &batch), json!({"interrupted": 2, "cancelled": 2}));
    await_group_events(&cloud, &["interrupted"]);
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 2);

    // A repeat of that stop leaves a later job alone.
    let retry =
        agent.call(BATCH, json!({"group": batch["group"], "jobs": [{"name": "job3"}]})).ok();
    await_state(&mut agent, &retry, "job3", "running", "");
    assert_eq!(agent.call(STOP, arguments).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.stops().len(), 2);
}

#[test]
fn a_job_that_is_being_sent_is_stopped_once_it_has_arrived() {
    let cloud = holding();
    let (mut agent, gate) = (cloud.agent(), cloud.cloudroom.hold_reply(Route::Spawn));
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    gate.wait_for_request();
    let stop = agent.start(STOP, json!({"group": batch["group"]}));
    await_state(&mut agent, &batch, "b", "cancelled", "stopped before it was sent");
    gate.release();
    assert_eq!(agent.finish(stop).ok()["stopped"], json!(["a"]));
    assert_eq!(sent(&cloud, "a")[0].fate, Fate::Interrupted);
}

#[test]
fn a_tell_that_is_queued_behind_other_work_is_withdrawn_and_that_work_goes_on() {
    let cloud = holding();
    let (mut agent, thread) = (cloud.agent(), cloud.cloudroom.add_thread(PERSONAL));
    let batch = start(
        &mut agent,
        json!([job("a", &[]), {"name": "b", "prompt": "b", "tell": thread.id, "after": ["a"]}]),
    );
    thread.send("From the app");
    running(&cloud, "a").finish();
    eventually("b is in the queue", || !thread.waiting().is_empty());

    assert_eq!(agent.call(STOP, json!({"group": batch["group"]})).ok()["cancelled"], json!(["b"]));
    assert!(thread.waiting().is_empty() && thread.running_turn().is_some());
}

#[test]
fn one_unsent_job_is_cancelled_with_those_after_it() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let jobs = json!([job("a", &[]), job("b", &["a"]), job("c", &["b"]), job("d", &["a"])]);
    let batch = start(&mut agent, jobs);
    await_state(&mut agent, &batch, "a", "running", "");
    refused(agent.call(STOP, json!({"cancel_request": request_of(&batch, "a")})), "not_queued");
    let error =
        refused(agent.call("thread_log", json!({"id": request_of(&batch, "b")})), "unknown_id");
    assert!(error["guidance"].as_str().unwrap().contains("cancel_request"), "{error:#}");
    let stopped = agent.call(STOP, json!({"cancel_request": request_of(&batch, "b")})).ok();
    assert_eq!(stopped["cancelled"], json!(["b"]));

    running(&cloud, "a").finish();
    running(&cloud, "d").finish();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 2, "cancelled": 2}));
}

#[test]
fn with_cloudroom_closed_a_stop_still_cancels_and_names_what_may_run() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    await_state(&mut agent, &batch, "a", "running", "");
    cloud.cloudroom.down();
    let error = agent.call(STOP, json!({"group": batch["group"]})).error();
    assert_eq!(
        (&error["code"], &error["not_stopped"]),
        (&json!("cloudroom_unreachable"), &json!(["a"]))
    );

    cloud.cloudroom.up();
    running(&cloud, "a").finish();
    assert_eq!(counts(&mut agent, &batch), json!({"completed": 1, "cancelled": 1}));
}

#[test]
fn an_agent_cannot_stop_or_add_to_a_group_off_its_allowlist() {
    let cloud = holding();
    let arguments = json!({"github_repo": "acme/shop", "jobs": jobs(1)});
    let batch = cloud.agent_allowing("acme/shop").call(BATCH, arguments).ok();
    let mut outsider = cloud.agent();
    for (tool, arguments) in [
        (STOP, json!({"group": batch["group"]})),
        (STOP, json!({"cancel_request": request_of(&batch, "job0")})),
        (BATCH, json!({"group": batch["group"], "jobs": [job("mine", &[])]})),
    ] {
        refused(outsider.call(tool, arguments), "repository_not_allowed");
    }
    running(&cloud, "job0");
}

#[test]
fn the_terminal_finds_an_unsent_job_by_the_start_of_its_id() {
    let cloud = holding();
    let mut agent = cloud.agent();
    let batch = start(&mut agent, json!([job("a", &[]), job("b", &["a"])]));
    let id = request_of(&batch, "b");
    agent.call(STOP, json!({"cancel_request": id})).ok();
    let waited = cloud.world.roomd(&["wait", &id.as_str().unwrap()[..8]]);
    assert!(waited.failed().contains("stopped before it was sent"));
}
