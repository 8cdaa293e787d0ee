//! Writes that queue behind a Cloudron app's task, and never get their turn.

use roomd_tests::cloudron::Cloudron;

use crate::*;

const WIKI: &str = "wiki.example.com";
const GIT: &str = "git.example.com";
const RESTART: &str = "cloudron_restart_app";

/// No Cloudron call times out in under 20 seconds. This suite has other work to do meanwhile.
#[test]
fn write_that_runs_out_of_time_or_is_cancelled_in_the_queue_is_never_sent() {
    let (cloudron, world) = (Cloudron::start(), World::new());
    for (name, value) in cloudron.env() {
        world.set(name, value);
    }
    let mut agent = world.launch().env("CLOUDRON_TIMEOUT", "3000").start();
    let (wiki, git) = (cloudron.app_id(WIKI), cloudron.app_id(GIT));
    let task = cloudron.with(|server| {
        server.hold_tasks = true;
        server.occupy(&git);
        server.occupy(&wiki)
    });
    let cancelled = agent.start(RESTART, json!({ "app": GIT, "wait_ms": 80_000 }));
    eventually("it waits", || !cloudron.received(&format!("GET /apps/{git}")).is_empty());
    agent.cancel(cancelled);

    let error = agent.call(RESTART, json!({ "app": WIKI })).error();
    assert_eq!(error["code"], "operation_locked", "{error:#}");
    assert_eq!(error["outcome_unknown"], false, "{error:#}");
    assert_eq!(error["task_id"], task);

    cloudron.with(|server| server.hold_tasks = false);
    for app in [WIKI, GIT] {
        agent.call("cloudron_configure_app", json!({ "app": app, "label": "Later" })).ok();
    }
    assert!(cloudron.received("POST /apps/*/restart").is_empty());
}
