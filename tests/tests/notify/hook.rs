//! What the hook hears, and how it is run.

use roomd_tests::Transport;
use roomd_tests::cloudroom::{Fault, Route, Variant};
use roomd_tests::model::{Ending, Reply};
use roomd_tests::pi::{Lab, dispatch};

use crate::*;

#[test]
fn the_hook_hears_of_an_ending_with_every_agent_closed() {
    let cloud = Cloud::new();
    set_hook(&cloud.world, RECORD);
    let title = "$(touch pwned) `touch pwned` \"; touch pwned";
    let job = start_job(&cloud, title);
    eventually_some("the agent has gone", || {
        (cloud.world.get("/v1/status").json()["clients"] == 0).then_some(())
    });
    job.thread.complete("private-answer");

    await_dealt_with(&cloud.world, &job);
    let events = heard(&cloud.world);
    let expected = json!({
        "event": "job", "event_id": events[0]["event_id"].as_str().unwrap(), "state": "completed",
        "request_id": job.request_id, "thread_id": job.thread.id, "task_id": null,
        "group": null, "name": null, "title": title,
    });
    assert_eq!(events, [expected]);
    assert!(!cloud.world.home().join("pwned").exists());
    assert_check(&cloud.world, "hook", "ok", "my hook");
}

#[test]
fn the_hook_hears_of_an_ending_that_room_cli_showed_in_a_read_that_then_failed() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    set_hook(&cloud.world, RECORD);
    let (job, mut agent) = (start_job(&cloud, "Go"), cloud.agent());
    let mut look = || {
        let wait = json!({"ids": [job.request_id], "until": "any", "wait_ms": 0});
        agent.call("thread_wait", wait).ok()["results"][0]["state"].take()
    };
    assert_eq!(look(), "running");
    job.thread.complete("Done");
    // New events make a read ask for more.
    cloud.cloudroom.inject(Route::Events, Fault::Pass);
    cloud.cloudroom.inject_always(Route::Events, Fault::FailBefore(503, "unavailable"));

    roomd_tests::eventually("the wait shows the ending", || look() == "completed");
    assert_eq!(await_heard(&cloud.world, 1)[0]["state"], "completed");
}

#[test]
fn the_hook_hears_of_a_job_that_is_held_up_and_of_a_consent() {
    let cloud = Cloud::new();
    set_hook(&cloud.world, RECORD);
    let job = start_job(&cloud, "Ask me");
    job.thread.ask("approval");
    await_heard(&cloud.world, 1);
    let request = ask_for_consent(&cloud);
    await_heard(&cloud.world, 2);
    job.thread.stop();

    let essence = |event: &Value| json!([event["event"], event["state"], event["request_id"]]);
    assert_eq!(
        Vec::from_iter(await_heard(&cloud.world, 3).iter().map(essence)),
        [
            json!(["job", "needs_input", job.request_id]),
            json!(["consent", "needs_input", request]),
            json!(["job", "interrupted", job.request_id]),
        ]
    );
}

#[test]
fn the_hook_hears_of_a_job_whose_thread_was_deleted() {
    let cloud = Cloud::new();
    set_hook(&cloud.world, RECORD);
    let job = start_job(&cloud, "Go");
    job.thread.delete();
    let event = await_heard(&cloud.world, 1).remove(0);
    assert_eq!(json!([event["state"], event["request_id"]]), json!(["unknown", job.request_id]));
}

#[test]
fn the_hook_hears_of_each_job_of_a_group_by_name_and_then_of_the_group() {
    let cloud = Cloud::new();
    set_hook(&cloud.world, RECORD);
    cloud.cloudroom.set_turns(Turns::Hold);
    let jobs = json!([
        {"name": "cart", "prompt": "Convert it"},
        {"name": "review", "prompt": "Review it", "after": ["cart"]},
    ]);
    let batch = cloud.agent().call("thread_batch", json!({"label": "esm", "jobs": jobs})).ok();
    let thread = eventually_some("the first job runs", || cloud.cloudroom.threads().pop());
    thread.fail("Out of memory");

    // The hook runs for different jobs at once, so their order is open.
    let mut events = await_heard(&cloud.world, 3);
    events.sort_by_key(|event| event["name"].to_string());
    let essence = |event: &Value| json!([event["event"], event["name"], event["state"]]);
    assert_eq!(
        Vec::from_iter(events.iter().map(essence)),
        [
            json!(["job", "cart", "failed"]),
            json!(["job", "review", "cancelled"]),
            json!(["group", null, "failed"]),
        ]
    );
    assert!(events.iter().all(|event| event["group"] == batch["group"]), "{events:#?}");
    assert_eq!(events[2]["title"], "esm");
}

#[test]
fn the_hook_gets_a_minimal_environment_in_which_roomd_works() {
    let cloud = Cloud::new();
    cloud.world.set("DEPLOY_KEY", "from-the-agent");
    let commands = r#"id=$(sed 's/.*"request_id":"\([^"]*\)".*/\1/'); env >variables; roomd wait "$id" >answer"#;
    set_hook(&cloud.world, commands);
    let url = cloud.cloudroom.url();
    let settings = format!("ROOMD_HOOK=~/my hook\nCLOUDROOM_SERVER_URL={url}\nTOKEN=from-the-file");
    set_settings(&cloud.world, &settings);
    let job = start_job(&cloud, "Go");
    job.thread.complete("All green");

    await_dealt_with(&cloud.world, &job);
    assert_eq!(read(&cloud.world, "answer"), "All green\n");
    let variables = read(&cloud.world, "variables");
    let mut names = Vec::from_iter(variables.lines().filter_map(|line| line.split('=').next()));
    names.retain(|name| !["PWD", "OLDPWD", "SHLVL", "_"].contains(name));
    names.sort();
    assert_eq!(names, ["HOME", "PATH", "ROOMD_STATE_DIR"]);
}

#[test]
fn an_agent_cannot_name_a_hook() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_HOOK", cloud.world.write_script("hook", "cat >>heard"));
    let job = start_job(&cloud, "Go");
    job.thread.complete("Done");
    await_dealt_with(&cloud.world, &job);
    assert_eq!(read(&cloud.world, "heard"), "");
    assert_check(&cloud.world, "notifications", "warning", "ROOMD_HOOK is set where it has no");
}

#[test]
fn a_hook_that_is_set_later_hears_only_new_endings() {
    let cloud = Cloud::new();
    let [old, new] = ["Old", "New"].map(|title| start_job(&cloud, title));
    old.thread.complete("Done");
    await_dealt_with(&cloud.world, &old);

    set_hook(&cloud.world, RECORD);
    cloud.world.lose_cache();
    cloud.world.roomd(&["show", &old.thread.id]).ok();
    new.thread.fail("Out of memory");
    await_dealt_with(&cloud.world, &new);
    assert_eq!(Vec::from_iter(heard(&cloud.world).iter().map(|event| &event["title"])), ["New"]);
}

#[test]
fn after_an_upgrade_the_hook_hears_only_of_jobs_that_were_still_running() {
    let cloud = Cloud::new();
    let [old, running] = ["Old", "Running"].map(|title| start_job(&cloud, title));
    cloud.world.terminate_daemon();
    old.thread.complete("Done");
    // As the migration leaves a journal from before there were events.
    let migrate = "DELETE FROM events;
        UPDATE events_began SET at = (SELECT max(updated_at) + 1 FROM requests)";
    journal(&cloud.world).execute_batch(migrate).unwrap();

    set_hook(&cloud.world, RECORD);
    start_daemon(&cloud.world);
    await_dealt_with(&cloud.world, &old);
    eventually_some("the other is seen running", || {
        let query = "SELECT 1 FROM events WHERE subject = 'job ' || ?";
        journal(&cloud.world).query_row(query, [&running.request_id], |_| Ok(())).ok()
    });
    running.thread.complete("Done");
    await_dealt_with(&cloud.world, &running);
    let events = heard(&cloud.world);
    assert_eq!(Vec::from_iter(events.iter().map(|event| &event["title"])), ["Running"]);
}

#[test]
#[ignore = "needs Pi"]
fn the_hook_hears_of_local_tasks_also_of_one_that_died_with_the_daemon() {
    let lab = Lab::new();
    set_hook(&lab.world, RECORD);
    let mut agent = lab.world.agent();
    let done = dispatch(&mut agent, lab.task([Reply::say("Fine.")]));
    let stalled = dispatch(&mut agent, lab.task([Reply::say("So far").ending(Ending::Stalled)]));
    drop(agent);
    let first = await_heard(&lab.world, 1).remove(0);
    assert_eq!(json!([first["task_id"], first["state"]]), json!([done, "completed"]));

    lab.world.kill_daemon();
    start_daemon(&lab.world);
    let of_stalled = || heard(&lab.world).into_iter().find(|event| event["task_id"] == stalled);
    assert_eq!(eventually_some("the hook hears of the other", of_stalled)["state"], "failed");
}
