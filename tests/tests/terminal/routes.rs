//! The `GET` routes on the socket.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use roomd_tests::cloudroom::{CloudThread, PERSONAL, Route};
use roomd_tests::{Agent, Cloud, DEADLINE, World, eventually, new_request_id};
use serde_json::{Value, json};

use crate::{running, text, titled};

/// Every item of a list, read `limit` at a time. No page may be empty.
#[track_caller]
fn paged(world: &World, path: &str, name: &str, limit: usize) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = world.get(&format!("{path}?limit={limit}{cursor}")).json();
        let found = page[name].as_array().unwrap_or_else(|| panic!("{page}"));
        assert!((1..=limit).contains(&found.len()), "{page}");
        items.extend(found.clone());
        match &page["next_cursor"] {
            Value::Null => return items,
            next => cursor = format!("&cursor={}", next.to_string().trim_matches('"')),
        }
    }
}

#[test]
fn every_list_is_paged() {
    let cloud = Cloud::new();
    let threads = ["A", "B", "C", "D"].map(|prompt| running(&cloud, prompt).0);
    let mut agents = [cloud.agent(), cloud.agent()];
    for thread in &threads {
        cloud.world.roomd(&["show", &thread.id]).ok();
    }
    let hold = |(agent, thread): (&mut Agent, &CloudThread)| {
        let gate = cloud.cloudroom.hold_request(Route::Send);
        agent.start("thread_tell", json!({"thread_id": thread.id, "prompt": "Held"}));
        gate.wait_for_request();
        gate
    };
    let _gates: Vec<_> = agents.iter_mut().zip(&threads).map(hold).collect();

    for (name, at_least) in [("threads", 4), ("requests", 6), ("clients", 2), ("locks", 2)] {
        let path = format!("/v1/{name}");
        let keys = |items: Vec<Value>| -> Vec<Value> {
            let key = |item: Value| {
                json!([item["thread_id"], item["request_id"], item["pid"], item["key"]])
            };
            items.into_iter().map(key).collect()
        };
        let whole = keys(paged(&cloud.world, &path, name, 100));
        assert!(whole.len() >= at_least, "{name}: {whole:?}");
        assert_eq!(keys(paged(&cloud.world, &path, name, 1)), whole, "{name}");
    }
}

#[test]
fn the_cached_events_are_cloudrooms() {
    let cloud = Cloud::new();
    let thread = cloud.cloudroom.thread(&cloud.cloudroom.seed_threads(PERSONAL, 1, 30)[0]);
    let path = format!("/v1/threads/{}", thread.id);
    eventually("all of it is cached", || {
        cloud.world.roomd(&["show", &thread.id]).ok();
        cloud.world.get(&path).json()["cached_events"]
            == json!({"after_seq": 0, "last_seq": thread.last_seq()})
    });
    let essence = |event: &Value| json!([event["id"], event["seq"], event["type"], event["data"]]);
    let served: Vec<Value> =
        paged(&cloud.world, &format!("{path}/events"), "events", 70).iter().map(essence).collect();
    assert_eq!(served, Vec::from_iter(thread.events().iter().map(essence)));
}

#[test]
fn the_thread_routes_never_call_cloudroom() {
    let cloud = Cloud::new();
    let seen = titled(&cloud, "Seen before");
    cloud.world.roomd(&["ls"]).ok();
    cloud.world.terminate_daemon();
    let unseen = titled(&cloud, "Unseen");
    seen.set_title("Renamed");
    cloud.world.roomd(&["requests"]).ok();
    cloud.cloudroom.forget_requests();

    let listed = cloud.world.get("/v1/threads?query=seen&state=completed").json();
    assert_eq!(listed["threads"][0]["title"], "Seen before");
    for path in [format!("/v1/threads/{}", seen.id), format!("/v1/threads/{}/events", seen.id)] {
        assert_eq!(cloud.world.get(&path).json()["as_of"], listed["as_of"]);
        assert_eq!(cloud.world.get(&path.replace(&seen.id, &unseen.id)).status, 404);
    }
    assert!(listed["as_of"].is_i64());
    assert_eq!(cloud.cloudroom.requests().len(), 0);
}

#[test]
fn no_route_shows_a_secret_an_environment_or_a_prompt_that_cloudroom_would_not() {
    let cloud = Cloud::new();
    cloud.world.set("DEPLOY_KEY", "private-variable");
    let (thread, _) = running(&cloud, "stored-prompt");
    let mut agent = cloud.agent();
    let told =
        agent.call("thread_tell", json!({"thread_id": thread.id, "prompt": "private-queued"})).ok();
    let interaction = thread.ask("approval");
    let mut asking = cloud.world.launch().env("ROOMD_CONFIRM_SPAWN", "*").start();
    asking
        .call("thread_spawn", json!({"request_id": new_request_id(), "prompt": "private-unsent"}))
        .error();
    assert_eq!(crate::json(&cloud.world, &["show", &thread.id])["state"], "needs_input");

    let mut private = cloud.cloudroom.tokens();
    assert!(!private.is_empty());
    private.extend([interaction, "private-".into(), "DEPLOY_KEY".into(), "pendingDelivery".into()]);
    for route in cloud.world.get("/").json()["routes"].as_array().unwrap() {
        let path = text(&route["path"]);
        let is_of_threads = path.starts_with("/v1/threads");
        if path == "/v1/stream" {
            continue;
        }
        let id = if is_of_threads { thread.id.clone() } else { text(&told["request_id"]) };
        let response = cloud.world.get(&path.replace("{id}", &id));
        assert_eq!(response.status, 200, "{path}");
        for secret in &private {
            assert!(!response.body.contains(secret), "{path} shows {secret}");
        }
        assert!(is_of_threads || !response.body.contains("stored-prompt"), "{path}");
    }
}

#[test]
fn a_bad_request_gets_the_error_envelope() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Notes");
    cloud.world.roomd(&["ls"]).ok();
    let assert_error = |method: &str, path: &str, status: u16, code: &str| {
        let response = cloud.world.http(method, path).unwrap();
        assert_eq!(
            (response.status, &response.json()["error"]["code"]),
            (status, &json!(code)),
            "{path}"
        );
    };
    let events = format!("threads/{}/events", thread.id);
    for list in ["clients", "locks", "requests", "tasks", "threads", &events] {
        for query in ["limit=0", "limit=1001", "limit=many", "cursor=here", "colour=red"] {
            assert_error("GET", &format!("/v1/{list}?{query}"), 400, "invalid_input");
        }
    }
    for path in
        ["threads?state=happy", "requests?stage=x", "threads/x", "threads/%FF", "requests/x"]
    {
        assert_error("GET", &format!("/v1/{path}"), 400, "invalid_input");
    }
    for path in ["/v2", "/v1/threads/thr_none", &format!("/v1/requests/{}", new_request_id())] {
        assert_error("GET", path, 404, "unknown_id");
    }
    assert_error("POST", "/v1/threads", 405, "invalid_input");
}

#[test]
fn the_stream_tells_of_a_request_and_its_thread_but_not_what_they_say() {
    let cloud = Cloud::new();
    cloud.world.roomd(&["requests"]).ok();
    let mut socket = UnixStream::connect(cloud.world.paths().socket()).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(b"GET /v1/stream HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    lines.find(|line| line == ": listening").unwrap();

    let (thread, request) = running(&cloud, "private-prompt");
    thread.complete("private-answer");
    let before: Vec<String> =
        lines.take_while(|line| !line.contains(r#""state":"completed""#)).collect();
    let before = before.join("\n");
    crate::assert_in_order(
        &before,
        &["event: request", &request, "sending", "done", "event: thread"],
    );
    assert!(!before.contains("private-"), "{before}");
}
