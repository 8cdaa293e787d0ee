//! `ROOMD_MAX_WAIT_MS`: each connection's own limit on a wait that holds its call open.

use std::time::Duration;

use roomd_tests::{Agent, Cloud, World};
use serde_json::{Value, json};

use crate::Job;

const HOUR: &str = "3600000";

fn with_limit(world: &World, limit: &str) -> Agent {
    world.launch().env("ROOMD_MAX_WAIT_MS", limit).start()
}

fn described(agent: &mut Agent, name: &str) -> Value {
    agent.tools().into_iter().find(|tool| tool["name"] == name).unwrap()
}

#[test]
fn each_agent_is_shown_its_own_limit_and_held_to_it() {
    let world = World::new();
    world.set("ROOMD_TOOLSETS", "follow,tasks");
    let agents = [(with_limit(&world, HOUR), 3_600_000), (world.agent(), 50_000)];

    for (mut agent, limit) in agents {
        for (name, mut arguments) in
            [("thread_wait", json!({"ids": ["thr_a"]})), ("get_status", json!({"taskId": "a"}))]
        {
            let tool = described(&mut agent, name);
            assert_eq!(tool["inputSchema"]["properties"]["wait_ms"]["maximum"], limit);
            let seconds = format!("up to {} s.", limit / 1000);
            assert!(tool["description"].as_str().unwrap().ends_with(&seconds), "{tool}");

            arguments["wait_ms"] = json!(limit + 1);
            let error = agent.call(name, arguments).error().to_string();
            assert!(error.contains("wait_ms") && error.contains(&limit.to_string()), "{error}");
        }
        let schema = described(&mut agent, "thread_wait")["inputSchema"].to_string();
        assert!(schema.contains(&format!("Default {}.", limit - 5000)), "{schema}");
    }
}

#[test]
fn a_wait_without_wait_ms_ends_before_the_limit() {
    let cloud = Cloud::new();
    let mut agent = with_limit(&cloud.world, "1000");
    let job = Job::start(&cloud, &mut agent);

    // Less than the usual default of 45 s.
    let timeout = Duration::from_secs(30);
    let waiting = agent.start("thread_wait", json!({"ids": [job.id]}));
    assert_eq!(agent.try_finish(waiting, timeout).unwrap().ok()["timed_out"], true);
}

#[test]
fn progress_goes_on_rising_after_a_restart_and_the_wait_ends_with_its_job() {
    let cloud = Cloud::new();
    let mut agent = with_limit(&cloud.world, HOUR);
    let job = Job::start(&cloud, &mut agent);
    let waiting = agent.start("thread_wait", json!({"ids": [job.id], "wait_ms": 3_600_000}));
    let before = agent.progress(waiting)["progress"].as_f64().unwrap();

    cloud.world.kill_daemon();

    assert!(agent.progress(waiting)["progress"].as_f64().unwrap() > before);
    job.thread.complete("Done.");
    assert_eq!(agent.finish(waiting).ok()["results"][0]["answer"]["text"], "Done.");
}

#[test]
fn a_limit_out_of_range_is_refused_by_name() {
    let world = World::new();
    for limit in ["999", "86400001", "an hour"] {
        let refused =
            world.roomd(&["setup", "cursor", "--env", &format!("ROOMD_MAX_WAIT_MS={limit}")]);
        assert!(refused.failed().contains("ROOMD_MAX_WAIT_MS"));
    }
}
