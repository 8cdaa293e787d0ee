//! `thread_wait` as an MCP task.

use roomd_tests::{Agent, Cloud, Era, Reply, eventually, eventually_some};
use serde_json::{Value, json};

use crate::Job;

fn agent(cloud: &Cloud) -> Agent {
    cloud.world.launch().era(Era::Modern).tasks().start()
}

/// Gives the task's id.
fn start_task(agent: &mut Agent, job: &Job) -> Value {
    let task = agent.call("thread_wait", json!({"ids": [job.id]})).result().clone();
    assert_eq!((&task["resultType"], &task["status"]), (&json!("task"), &json!("working")));
    task["taskId"].clone()
}

fn get(agent: &mut Agent, task: &Value) -> Reply {
    agent.request("tasks/get", json!({"taskId": task}))
}

fn await_result(agent: &mut Agent, task: &Value) -> Value {
    let mut ended = eventually_some("the task ends", || {
        Some(get(agent, task).result().clone()).filter(|task| task["status"] != "working")
    });
    assert_eq!(ended["status"], "completed", "{ended}");
    ended["result"]["structuredContent"].take()
}

#[test]
fn a_task_ends_with_the_waits_whole_result() {
    let cloud = Cloud::new();
    let mut agent = agent(&cloud);
    let job = Job::start(&cloud, &mut agent);
    let task = start_task(&mut agent, &job);
    assert_eq!(get(&mut agent, &task).result()["status"], "working");

    job.thread.complete("Done.");

    let result = await_result(&mut agent, &task);
    assert_eq!(result["results"][0]["answer"]["text"], "Done.");
    assert_eq!(await_result(&mut agent, &task), result);
    assert_eq!(agent.unclaimed(), Vec::<Value>::new());
}

#[test]
fn there_is_no_task_unless_the_request_allows_one_and_the_wait_must_go_on() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_MAX_WAIT_MS", "1000");
    let (mut agent, mut headless) = (agent(&cloud), cloud.world.launch().era(Era::Modern).start());
    let job = Job::start(&cloud, &mut agent);

    let timed = agent.call("thread_wait", json!({"ids": [job.id], "wait_ms": 20}));
    assert_eq!(timed.ok()["timed_out"], true);
    let waited = headless.call("thread_wait", job.in_background()).ok();
    assert_eq!((&waited["timed_out"], &waited["will_wake"]), (&json!(true), &json!(false)));
    assert_eq!(agent.call("thread_wait", json!({"ids": []})).error()["code"], "invalid_input");

    job.thread.complete("Done.");
    eventually("the job ends", || job.look(&mut agent)["state"] == "completed");
    let ended = agent.call("thread_wait", json!({"ids": [job.id]})).ok();
    assert_eq!(ended["results"][0]["completion_verified"], true);
}

#[test]
fn cancelling_a_task_ends_the_wait_and_not_the_job() {
    let cloud = Cloud::new();
    let mut agent = agent(&cloud);
    let job = Job::start(&cloud, &mut agent);
    let task = start_task(&mut agent, &job);

    agent.request("tasks/cancel", json!({"taskId": task})).result();

    assert_eq!(job.look(&mut agent)["state"], "running");
    assert!(cloud.cloudroom.stops().is_empty());
    job.thread.complete("Done.");
    eventually("the job ends", || job.look(&mut agent)["state"] == "completed");
    assert_eq!(get(&mut agent, &task).result()["status"], "cancelled");
}

#[test]
fn a_task_outlives_the_daemon_before_and_after_its_job_ends() {
    let cloud = Cloud::new();
    let mut agent = agent(&cloud);
    let job = Job::start(&cloud, &mut agent);
    let task = start_task(&mut agent, &job);
    let before = get(&mut agent, &task).result().clone();

    cloud.world.kill_daemon();
    assert_eq!(*get(&mut agent, &task).result(), before);
    cloud.world.terminate_daemon();
    assert_eq!(*get(&mut agent, &task).result(), before);

    job.thread.complete("Done.");
    eventually("the job ends", || job.look(&mut agent)["state"] == "completed");
    cloud.world.kill_daemon();
    assert_eq!(await_result(&mut agent, &task)["results"][0]["answer"]["text"], "Done.");
}

#[test]
fn a_task_times_out_and_then_expires() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_MAX_BACKGROUND_MS", "2000");
    let mut agent = agent(&cloud);
    let job = Job::start(&cloud, &mut agent);
    let task = start_task(&mut agent, &job);
    assert_eq!(get(&mut agent, &task).result()["ttlMs"], 4000);

    assert_eq!(await_result(&mut agent, &task)["timed_out"], true);

    eventually("the task expires", || get(&mut agent, &task).is_error());
    assert_eq!(get(&mut agent, &task).rpc_error()["code"], -32602);
    assert_eq!(job.look(&mut agent)["state"], "running");
}

#[test]
fn a_task_is_unknown_to_every_other_agent() {
    let cloud = Cloud::new();
    let (mut owner, mut other) = (agent(&cloud), agent(&cloud));
    let job = Job::start(&cloud, &mut owner);
    let task = start_task(&mut owner, &job);

    for method in ["tasks/get", "tasks/cancel"] {
        assert_eq!(other.request(method, json!({"taskId": task})).rpc_error()["code"], -32602);
    }
    assert_eq!(get(&mut owner, &task).result()["status"], "working");
}
