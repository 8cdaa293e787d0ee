//! The log says why a request failed, and holds nothing private at any level.

use std::fs;

use roomd_tests::cloudroom::{Fault, PERSONAL, Route, Variant};
use roomd_tests::{Cloud, Transport, World, eventually, new_request_id};
use serde_json::json;

const SETTINGS: &str = ".config/roomd/env";

fn read_log(world: &World) -> String {
    fs::read_to_string(world.paths().log()).unwrap()
}

fn has_line(log: &str, parts: &[&str]) -> bool {
    log.lines().any(|line| parts.iter().all(|part| line.contains(part)))
}

#[test]
fn a_failed_request_is_logged_with_its_request_id_route_status_and_time() {
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = Cloud::with(transport, Variant::Newer);
        let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
        let id = new_request_id();
        cloud.cloudroom.inject(Route::Send, Fault::FailBefore(400, "refused"));
        let tell = json!({ "thread_id": thread.id, "prompt": "Go", "request_id": id });
        agent.call("thread_tell", tell).error();
        agent.kill();
        cloud.world.terminate_daemon();

        let route = match transport {
            Transport::Http => format!("POST /threads/{}/send", thread.id),
            Transport::Cli => format!("room-cli thread tell {}", thread.id),
        };
        let log = read_log(&cloud.world);
        let request_id = format!("request_id={id}");
        let parts = ["WARN", "tool=thread_tell", &request_id, &route, "status=400", "ms="];
        assert!(has_line(&log, &parts), "{log}");
        assert_eq!(log.matches("route=").count(), 1, "only failures are logged: {log}");
    }
}

#[test]
fn a_refused_websocket_is_logged() {
    let cloud = Cloud::new();
    cloud.cloudroom.inject_always(Route::Socket, Fault::FailBefore(503, "busy"));
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    agent.call("thread_get", json!({ "thread_id": thread.id })).ok();
    eventually("it is logged", || has_line(&read_log(&cloud.world), &["GET /ws", "status=503"]));
}

#[test]
fn a_fault_that_repeats_is_counted_instead_of_logged() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    cloud.cloudroom.inject_always(Route::Send, Fault::FailBefore(400, "refused"));
    for _ in 0..35 {
        let tell =
            json!({ "thread_id": thread.id, "prompt": "Go", "request_id": new_request_id() });
        agent.call("thread_tell", tell).error();
    }
    agent.kill();
    cloud.world.terminate_daemon();

    let log = read_log(&cloud.world);
    assert_eq!(log.matches("request failed").count(), 30, "{log}");
    assert!(has_line(&log, &["lines were left out", "count=5 ", "core::log"]), "{log}");
}

#[test]
fn the_debug_log_has_every_request_and_nothing_private() {
    Cloud::each(|cloud| {
        cloud.world.write(SETTINGS, "ROOMD_LOG=debug\nFILE_KEY=sesame-file\n");
        let mut agent = cloud.world.launch().env("API_KEY", "sesame-variable").start();
        let spawn = json!({
            "request_id": new_request_id(), "prompt": "sesame-prompt", "title": "sesame-title",
        });
        let thread_id = agent.call("thread_spawn", spawn).ok()["thread_id"].take();
        let waited = agent.call("thread_wait", json!({ "ids": [thread_id] })).ok();
        assert!(waited["results"][0]["answer"].to_string().contains("sesame"), "{waited}");
        agent.call("thread_list", json!({ "query": "sesame-search" })).ok();

        // A parser's error quotes the value that it could not read.
        let unreadable = Fault::Rewrite(|answer| answer["createdAt"] = "sesame-value".into());
        let refused = Fault::FailBefore(400, "sesame-refusal");
        for (route, fault) in [(Route::GetThread, unreadable), (Route::Send, refused)] {
            cloud.cloudroom.inject_always(route, fault);
            let tell = json!({ "thread_id": thread_id, "prompt": "sesame-tell" });
            agent.call("thread_tell", tell).error();
            cloud.cloudroom.clear_faults();
        }
        agent.send_raw("{\"sesame-malformed\n");
        agent.tools();
        agent.kill();
        cloud.world.terminate_daemon();

        let log = read_log(&cloud.world);
        assert!(has_line(&log, &["DEBUG", "tool=thread_spawn", "route="]), "{log}");
        assert!(log.contains("could not be read") && log.contains("status=400"), "{log}");
        assert!(!log.contains("sesame"), "{log}");
        for token in cloud.cloudroom.tokens() {
            assert!(!log.contains(&token), "{log}");
        }
    });
}

#[test]
fn a_bad_level_is_refused() {
    let world = World::new();
    world.write(SETTINGS, "ROOMD_LOG=loud\n");
    let refusal = world.roomd(&["requests"]).failed();
    assert!(has_line(&refusal, &["ROOMD_LOG"]) && refusal.contains("info or debug"), "{refusal}");
    eventually("the daemon says so too", || read_log(&world).contains("must be info or debug"));
}
