//! A write happens once, even if its reply is lost.

use roomd_tests::cloudron::{Cloudron, Fault};
use roomd_tests::eventually;
use roomd_tests::json::merged;
use serde_json::json;

use crate::{GIT, WAIT_MS, WIKI, blog, new_id, refused, says, start};

const INSTALL: &str = "cloudron_install_app";

fn blogs(cloudron: &Cloudron) -> usize {
    cloudron.with(|server| server.apps.iter().filter(|app| app["subdomain"] == "blog").count())
}

#[test]
fn a_lost_reply_to_an_install_then_a_retry_gives_one_app() {
    for (fault, request_id) in [
        (Fault::LoseReply, Some(new_id())),
        (Fault::LoseReply, None),
        (Fault::BadGatewayAfterEffect, None),
    ] {
        let (cloudron, _world, mut agent) = start();
        cloudron.fail("POST /apps", 1, fault);
        let arguments = merged(blog(), json!({"request_id": request_id}));
        let error = agent.call(INSTALL, arguments.clone()).error();
        assert_eq!(error["outcome_unknown"], true, "{error}");

        let result = agent.call(INSTALL, merged(arguments, json!({"wait_ms": WAIT_MS}))).ok();
        assert_eq!((&result["replayed"], &result["state"]), (&json!(true), &json!("done")));
        assert_eq!(result["request_id"], error["request_id"]);
        assert_eq!(result["app_id"], cloudron.app_id("blog.example.com"));
        assert_eq!((blogs(&cloudron), cloudron.writes().len()), (1, 1));
    }
}

#[test]
fn an_install_that_never_arrived_is_sent_again_only_when_asked() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("POST /apps", 1, Fault::LoseRequest);
    assert_eq!(agent.call(INSTALL, blog()).error()["outcome_unknown"], true);
    assert_eq!((blogs(&cloudron), cloudron.writes().len()), (0, 1));
    assert_eq!(agent.call(INSTALL, blog()).ok()["replayed"], false);
    assert_eq!(blogs(&cloudron), 1);
}

#[test]
fn an_install_survives_the_death_of_the_daemon() {
    let (cloudron, world, mut agent) = start();
    cloudron.with(|server| server.hold_tasks = true);
    cloudron.fail("POST /apps", 1, Fault::StallAfterEffect);
    let call = agent.start(INSTALL, blog());
    eventually("the install has arrived", || blogs(&cloudron) == 1);
    world.kill_daemon();
    let result = agent.finish(call).ok();
    assert_eq!((&result["task_id"], &result["state"]), (&json!("801"), &json!("running")));
    assert_eq!(cloudron.writes().len(), 1);
}

#[test]
fn the_next_agent_to_connect_reconciles_an_unknown_install() {
    let (cloudron, world, mut agent) = start();
    cloudron.fail("POST /apps", 1, Fault::LoseReply);
    agent.call(INSTALL, blog()).error();
    let _next = world.agent();
    eventually("it is reconciled", || world.get("/v1/requests").body.contains(r#""stage":"done""#));
    assert_eq!(cloudron.writes().len(), 1);
}

#[test]
fn an_id_gives_the_recorded_result_and_fits_no_other_arguments() {
    let (cloudron, _world, mut agent) = start();
    let arguments = json!({"app": WIKI, "request_id": new_id()});
    let first = agent.call("cloudron_restart_app", arguments.clone()).ok();
    cloudron.fail("GET /apps", 99, Fault::BadGateway);
    let second = agent.call("cloudron_restart_app", arguments.clone()).ok();
    assert_eq!((&second["replayed"], &second["task_id"]), (&json!(true), &first["task_id"]));
    let other = merged(arguments, json!({"app": GIT}));
    refused(agent.call("cloudron_restart_app", other), "request_conflict");
    assert_eq!(cloudron.writes().len(), 1);
}

#[test]
fn another_env_value_is_another_request() {
    let (_cloudron, _world, mut agent) = start();
    let arguments = json!({"app": WIKI, "env": {"A": "1"}, "request_id": new_id()});
    agent.call("cloudron_configure_app", arguments.clone()).ok();
    let other = merged(arguments, json!({"env": {"A": "2"}}));
    refused(agent.call("cloudron_configure_app", other), "request_conflict");
}

#[test]
fn a_write_that_leaves_no_mark_is_never_repeated_blindly() {
    let (cloudron, _world, mut agent) = start();
    for (tool, route, arguments) in [
        ("cloudron_restart_app", "POST /apps/*/restart", json!({"app": WIKI})),
        ("cloudron_backup_app", "POST /apps/*/backup", json!({"app": GIT})),
        ("cloudron_create_backup", "POST /backup_sites/*/create_backup", json!({})),
        ("cloudron_sync_dns", "POST /domains/sync_dns", json!({"domain": "example.com"})),
    ] {
        cloudron.fail(route, 1, Fault::LoseRequest);
        assert_eq!(agent.call(tool, arguments.clone()).error()["outcome_unknown"], true);
        let error = agent.call(tool, arguments.clone()).error();
        assert_eq!(error["code"], "outcome_unknown");
        says(&error["guidance"], "new request_id");
        assert_eq!(cloudron.received(route).len(), 1);
        agent.call(tool, merged(arguments, json!({"request_id": new_id()}))).ok();
    }
}

#[test]
fn a_write_with_a_name_of_its_own_is_found_and_finished() {
    let (cloudron, _world, mut agent) = start();
    for (tool, route, arguments) in [
        (
            "cloudron_add_domain",
            "POST /domains",
            json!({"domain": "example.org", "provider": "noop"}),
        ),
        ("cloudron_create_user", "POST /users", json!({"email": "new@example.com"})),
        ("cloudron_create_group", "POST /groups", json!({"name": "new", "users": ["owner"]})),
        ("cloudron_set_user_role", "PUT /users/*/role", json!({"user": "owner", "role": "user"})),
    ] {
        cloudron.fail(route, 1, Fault::LoseReply);
        assert_eq!(agent.call(tool, arguments.clone()).error()["outcome_unknown"], true);
        agent.call(tool, arguments).ok();
        assert_eq!(cloudron.received(route).len(), 1, "{tool}");
    }
    assert_eq!(cloudron.with(|server| server.invitations.clone()), ["new@example.com"]);
    assert_eq!(cloudron.received("PUT /groups/*/members").len(), 1);
}
