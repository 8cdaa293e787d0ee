//! Each way of failing has its code and its advice. Only reads are tried again.

use std::time::Duration;

use roomd_tests::cloudron::{Cloudron, Fault, READ_ONLY_TOKEN};
use serde_json::json;

use crate::{WIKI, blog, refused, says, setting, start};

#[test]
fn every_refusal_has_its_own_code_and_advice() {
    let (cloudron, _world, mut agent) = start();
    for (status, message, code) in [
        (400, "domain is required", "cloudron_rejected"),
        (401, "No such token", "cloudron_auth_failed"),
        (402, "Too many apps", "cloudron_subscription_limit"),
        (403, "Role too low", "cloudron_permission_denied"),
        (404, "App not found", "cloudron_not_found"),
        (404, "No such route", "cloudron_unsupported_version"),
        (409, "Port in use", "cloudron_conflict"),
        (412, "Not activated", "cloudron_dependency_failed"),
        (424, "App Store is down", "cloudron_dependency_failed"),
        (429, "Slow down", "cloudron_rate_limited"),
    ] {
        cloudron.fail("POST /apps", 1, Fault::Refuse(status, message.into()));
        let reply = agent.call("cloudron_install_app", blog());
        assert!(reply.text().contains(code));
        let error = refused(reply, code);
        says(&error["message"], message);
        assert_eq!(error["http_status"], status);
        assert!(error["guidance"].is_string() && error["request_id"].is_string(), "{error}");
    }
    assert_eq!(cloudron.writes().len(), 10);
}

#[test]
fn a_wrong_token_reads_nothing_and_a_read_only_one_writes_nothing() {
    let (_cloudron, world) = setting(Cloudron::start());
    let mut stranger = world.launch().env("CLOUDRON_API_TOKEN", "wrong").start();
    let mut reader = world.launch().env("CLOUDRON_API_TOKEN", READ_ONLY_TOKEN).start();
    let error = refused(stranger.call("cloudron_status", json!({})), "cloudron_auth_failed");
    says(&error["guidance"], "CLOUDRON_API_TOKEN");
    reader.call("cloudron_list_apps", json!({})).ok();
    refused(
        reader.call("cloudron_restart_app", json!({"app": WIKI})),
        "cloudron_permission_denied",
    );
}

#[test]
fn a_read_outlasts_an_html_502_and_a_broken_connection() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("GET /apps", 2, Fault::BadGateway);
    cloudron.fail("GET /apps", 1, Fault::LoseReply);
    assert_eq!(agent.call("cloudron_list_apps", json!({})).ok()["total"], 2);
    let tries = cloudron.received("GET /apps");
    assert_eq!(tries.len(), 4);
    assert!(tries[3].at - tries[2].at >= Duration::from_millis(800), "the pauses grow");
}

#[test]
fn a_read_is_tried_as_often_as_the_settings_say_and_a_refusal_once() {
    let (cloudron, world) = setting(Cloudron::start());
    let mut agent = world.launch().env("CLOUDRON_RETRY_ATTEMPTS", "1").start();
    cloudron.fail("GET /groups", 9, Fault::BadGateway);
    let error = refused(agent.call("cloudron_list_groups", json!({})), "cloudron_server_error");
    assert!(!error.to_string().contains("<html>"));
    assert_eq!(cloudron.received("GET /groups").len(), 2);

    refused(agent.call("cloudron_backup_status", json!({"task_id": "9"})), "cloudron_not_found");
    assert_eq!(cloudron.received("GET /tasks/9").len(), 1);
}

#[test]
fn retry_after_is_waited_out_if_short_and_passed_on_if_long() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("GET /apps", 1, Fault::RateLimit { retry_after: "1".into() });
    agent.call("cloudron_list_apps", json!({})).ok();
    let tries = cloudron.received("GET /apps");
    assert!(tries[1].at - tries[0].at >= Duration::from_secs(1));

    for retry_after in ["120", "Fri, 01 Jan 2100 00:00:00 GMT"] {
        cloudron.fail("GET /groups", 1, Fault::RateLimit { retry_after: retry_after.into() });
        let error = refused(agent.call("cloudron_list_groups", json!({})), "cloudron_rate_limited");
        assert!(error["retry_after_ms"].as_u64() >= Some(120_000), "{error}");
    }
}

#[test]
fn agents_share_one_rate_limit() {
    let (cloudron, world) = setting(Cloudron::start());
    world.set("ROOMD_CLOUDRON_RATE_LIMIT", "10");
    let began = std::time::Instant::now();
    let mut agents = [world.agent(), world.agent()];
    let calls: Vec<_> =
        (0..30).map(|n| agents[n % 2].start("cloudron_list_groups", json!({}))).collect();
    for (n, call) in calls.into_iter().enumerate() {
        agents[n % 2].finish(call).ok();
    }
    // Ten may go at once, and the other twenty take two seconds.
    assert!(cloudron.received("GET /groups")[29].at - began >= Duration::from_secs(2));
}

#[test]
fn a_server_that_is_silent_or_gone_says_so() {
    let (cloudron, world) = setting(Cloudron::start());
    world.set("CLOUDRON_RETRY_ATTEMPTS", "0");
    cloudron.fail("GET /apps", 1, Fault::Stall);
    let mut with_short_timeout = world.launch().env("CLOUDRON_TIMEOUT", "1000").start();
    refused(with_short_timeout.call("cloudron_list_apps", json!({})), "cloudron_timeout");

    // Bound, so that nobody else gets the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let mut agent = world.launch().env("CLOUDRON_BASE_URL", url).start();
    refused(agent.call("cloudron_install_app", blog()), "cloudron_unreachable");
}

#[test]
fn a_redirect_is_not_followed() {
    let (cloudron, _world, mut agent) = start();
    let elsewhere = Cloudron::start();
    cloudron.fail("GET /apps", 1, Fault::Redirect(format!("{}/api/v1/apps", elsewhere.url())));
    refused(agent.call("cloudron_list_apps", json!({})), "cloudron_redirected");
    assert!(elsewhere.received("GET /apps").is_empty());
}

#[test]
fn an_answer_of_another_shape_is_an_error_and_never_an_empty_list() {
    let (cloudron, _world, mut agent) = start();
    for body in ["", "{}", "<html>Sign in</html>", r#"{"apps": "odd"}"#] {
        cloudron.fail("GET /apps", 1, Fault::Answer(body.into()));
        refused(agent.call("cloudron_list_apps", json!({})), "cloudron_bad_response");
    }
}

#[test]
fn an_empty_answer_to_a_write_is_a_success() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("POST /apps/*/restart", 1, Fault::Answer(String::new()));
    let result = agent.call("cloudron_restart_app", json!({"app": WIKI})).ok();
    assert_eq!((&result["state"], &result["task_id"]), (&json!("accepted"), &json!(null)));
}

#[test]
fn cloudron_8_is_unsupported_until_it_is_updated() {
    let (cloudron, world) = setting(Cloudron::start());
    cloudron.with(|server| server.version = "8.3.2".into());
    let mut agent = world.agent();
    for tool in ["cloudron_list_apps", "cloudron_create_backup"] {
        let error = refused(agent.call(tool, json!({})), "cloudron_unsupported_version");
        says(&error["message"], "Cloudron 8 is an unsupported version");
    }
    cloudron.with(|server| server.version = "10.1.6".into());
    agent.call("cloudron_list_apps", json!({})).ok();
}
