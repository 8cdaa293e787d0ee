//! Who may act: only a connection that has created the file that its own challenge names.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use roomd_tests::cloud::Cloud;
use roomd_tests::cloudroom::PERSONAL;
use roomd_tests::{World, eventually};
use serde_json::json;

use crate::{Visitor, assert_serves, hello, modern_request, start_daemon, tell};

#[test]
fn only_a_client_that_passes_the_challenge_can_call_a_tool() {
    let cloud = Cloud::new();
    let world = &cloud.world;
    start_daemon(world);
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let params = json!({"name": "thread_tell", "arguments": tell(&thread, "Go")});
    let call = modern_request(1, "tools/call", params);
    let old = world.write("old", "");
    let another = world.paths().challenge_file(Visitor::greeted_by(world).greeting.challenge);

    let shortcuts: [&dyn Fn(&Path); 5] = [
        &|_| {},
        &|_| fs::write(&another, "").unwrap(),
        &|challenge_file| symlink(&old, challenge_file).unwrap(),
        &|challenge_file| fs::hard_link(&old, challenge_file).unwrap(),
        &|challenge_file| fs::create_dir(challenge_file).unwrap(),
    ];
    for shortcut in shortcuts {
        let mut visitor = Visitor::greeted_by(world);
        shortcut(&world.paths().challenge_file(visitor.greeting.challenge));
        visitor.send(format!("{}\n{call}", hello(world)));
        assert_eq!(visitor.receive().unwrap()["welcome"], "refused");
        assert_eq!(visitor.receive(), None);
    }
    assert_eq!(cloud.cloudroom.count_all(), 0);

    let (mut visitor, welcome) = Visitor::proved_to(world);
    assert_eq!(welcome["welcome"], "ready");
    visitor.send(call);
    visitor.receive().unwrap();
    assert_eq!(cloud.cloudroom.times_ran("Go"), 1);
}

#[test]
fn a_client_that_skips_the_challenge_cannot_name_a_successor_or_stop_the_daemon() {
    let world = World::new();
    let pid = start_daemon(&world);
    let mut hello = hello(&world);
    hello["version"] = json!("99.0.0");
    hello["role"] = json!("terminal");
    hello["successor"] = json!(world.home().join("successor"));

    let mut visitor = Visitor::greeted_by(&world);
    visitor.send(format!("{hello}\n\"shutdown\""));
    assert_eq!(visitor.receive().unwrap()["welcome"], "refused");
    assert_serves(&mut world.agent());
    assert_eq!(world.daemon_pid(), Some(pid));
}

#[test]
fn an_unreadable_hello_is_refused() {
    let world = World::new();
    let pid = start_daemon(&world);
    let with = |name: &str, value| {
        let mut hello = hello(&world);
        hello[name] = value;
        hello.to_string()
    };
    for line in [
        String::new(),
        modern_request(1, "tools/list", json!({})).to_string(),
        "[".repeat(100_000),
        with("version", json!("one")),
        with("role", json!("root")),
        with("padding", json!("x".repeat(roomd_proto::limits::LINE_BYTES))),
    ] {
        let mut visitor = Visitor::greeted_by(&world);
        visitor.prove(&world);
        visitor.send(line);
        assert_eq!(visitor.receive().unwrap()["welcome"], "refused");
    }
    assert_eq!(world.daemon_pid(), Some(pid));
}

#[test]
fn a_hello_from_a_later_release_may_say_more() {
    let world = World::new();
    start_daemon(&world);
    let mut hello = hello(&world);
    hello["not_invented_yet"] = json!([1]);
    let mut visitor = Visitor::greeted_by(&world);
    visitor.prove(&world);
    visitor.send(hello);
    assert_eq!(visitor.receive().unwrap()["welcome"], "ready");
}

#[test]
fn a_client_that_leaves_halfway_leaves_no_file() {
    let world = World::new();
    start_daemon(&world);
    let visitor = Visitor::greeted_by(&world);
    visitor.prove(&world);
    let challenge_file = world.paths().challenge_file(visitor.greeting.challenge);
    drop(visitor);
    eventually("the challenge file is removed", || !challenge_file.exists());
}

#[test]
fn no_route_takes_anything_but_get() {
    let world = World::new();
    start_daemon(&world);
    for route in world.get("/").json()["routes"].as_array().unwrap() {
        let path = route["path"].as_str().unwrap().replace(['{', '}'], "");
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            assert_eq!(world.http(method, &path).unwrap().status, 405, "{method} {path}");
        }
    }
}
