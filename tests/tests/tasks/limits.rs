//! The settings that bound running tasks of the real Pi.

use std::fs;

use roomd_tests::eventually;
use roomd_tests::json::merged;
use roomd_tests::model::Reply;
use roomd_tests::pi::{Lab, await_end, dispatch};
use serde_json::{Value, json};

use crate::{assert_error, await_text, stalled};

#[test]
#[ignore = "needs Pi"]
fn the_ceiling_counts_the_tasks_of_all_agents() {
    let lab = Lab::new();
    let mut agents = [(); 5].map(|()| lab.world.agent());
    let calls =
        agents.each_mut().map(|agent| agent.start("dispatch_task", lab.task([stalled("…")])));
    let replies = agents.iter_mut().zip(calls).map(|(agent, call)| agent.finish(call));
    let (refused, started): (Vec<_>, Vec<_>) = replies.partition(|reply| reply.is_error());
    assert_eq!(started.len(), 2);
    assert_error(&refused[0].error(), "too_many_tasks", "PI_EXEC_MAX_CONCURRENCY is 2");

    agents[0].call("cancel_task", json!({"taskId": started[0].ok()["taskId"]})).ok();
    assert_eq!(lab.run(&mut agents[1], [Reply::say("Hi.")])["state"], "done");
}

#[test]
#[ignore = "needs Pi"]
fn a_task_has_its_own_agents_environment_but_not_roomds_secrets() {
    let lab = Lab::new();
    let _first = lab.world.launch().env("FIRST", "leaked").start();
    let launch = lab.world.launch().env("PI_EXEC_ALLOW_WRITE", "1");
    let mut agent = launch.env("SECOND", "own").env("CLOUDRON_API_TOKEN", "leaked").start();
    let echo = Reply::call("bash", json!({"command": "echo $FIRST,$SECOND,$CLOUDRON_API_TOKEN"}));

    let not_asked_for = lab.run(&mut agent, [echo.clone(), Reply::say("Done.")]);
    assert_eq!(not_asked_for["trace"][0]["state"], "error");

    let task = merged(lab.task([echo, Reply::say("Done.")]), json!({"tools": ["bash"]}));
    let id = dispatch(&mut agent, task);
    assert_eq!(await_end(&mut agent, &id)["trace"][0]["result"], ",own,\n");

    let id = dispatch(&mut agent, merged(lab.task([Reply::say("Hi.")]), json!({"tools": []})));
    assert_eq!(await_end(&mut agent, &id)["state"], "done");
    assert!(lab.model.requests().last().unwrap().conversation.tools.is_empty());
}

#[test]
#[ignore = "needs Pi"]
fn the_trace_is_clipped_as_the_agent_asks() {
    let lab = Lab::new();
    let launch = lab.world.launch().env("PI_EXEC_TRACE_ARGS", "7").env("PI_EXEC_TRACE_RESULT", "3");
    let replies = [Reply::call("read", json!({"path": "notes.txt"})), Reply::say("Done.")];
    let step = &lab.run(&mut launch.start(), replies)["trace"][0];
    assert_eq!((&step["args"], &step["result"]), (&json!("{\"path\"…"), &json!("the…")));
}

#[test]
#[ignore = "needs Pi"]
fn a_running_task_is_listed_for_status_lines_and_on_the_socket_without_its_text() {
    let lab = Lab::new();
    let folder = lab.world.home().join("live");
    let mut agent = lab.world.launch().env("PI_EXEC_STATE_DIR", &folder).start();
    let id =
        dispatch(&mut agent, merged(lab.task([stalled("Private")]), json!({"label": "audit"})));
    await_text(&mut agent, &id, "Private");

    let files = || -> Vec<Value> {
        let paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.extension().is_some_and(|it| it == "json"));
        paths.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect()
    };
    eventually("the file shows the turn", || files()[0]["sessions"][0]["turns"] == 1);
    let file = &files()[0];
    assert_eq!(file["hostPid"], std::process::id());
    assert_eq!(
        (&file["sessions"][0]["id"], &file["sessions"][0]["label"]),
        (&json!(id), &json!("audit"))
    );

    let listed = lab.world.get("/v1/tasks");
    let task = &listed.json()["tasks"][0];
    assert_eq!((&task["taskId"], &task["state"]), (&json!(id), &json!("running")));
    assert!(!listed.body.contains("Private") && !listed.body.contains("Do job"));

    agent.call("cancel_task", json!({"taskId": id})).ok();
    eventually("the file is removed", || files().is_empty());
}
