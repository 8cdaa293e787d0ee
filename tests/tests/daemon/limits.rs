//! Each stated limit admits what is within it and refuses what is past it, and the daemon goes on.

use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use roomd_proto::limits::{CALLS_IN_FLIGHT, CONNECTIONS, LINE_BYTES, NESTING};
use roomd_tests::cloud::Cloud;
use roomd_tests::cloudroom::{Fault, PERSONAL, Route};
use roomd_tests::{Agent, DEADLINE, World, eventually, programs};
use serde_json::{Value, json};

use crate::{Visitor, assert_serves, clients, modern_request, refusal, start_daemon};

/// A ping whose id comes last, with this JSON text among its parameters.
fn ping_with(value: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"ping","params":{{"_meta":{{"a":{value}}}}},"id":0}}"#)
}

fn reply_to(agent: &mut Agent, line: impl AsRef<[u8]>) -> Value {
    agent.send_raw([line.as_ref(), b"\n"].concat());
    agent.receive(|_| true)
}

#[test]
fn a_line_may_be_exactly_as_long_as_the_limit() {
    let world = World::new();
    let mut agent = world.agent();
    // The shim's own id is then longer than the client's.
    (0..10).for_each(|_| drop(agent.request("ping", json!({}))));
    let of_length =
        |bytes| ping_with(&json!("x".repeat(bytes - ping_with("\"\"").len())).to_string());
    assert_eq!(reply_to(&mut agent, of_length(LINE_BYTES))["result"], json!({}));

    let refused = reply_to(&mut agent, of_length(LINE_BYTES + 1));
    assert_eq!((&refused["id"], &refused["error"]["code"]), (&json!(0), &json!(-32600)));
    assert!(refused.to_string().contains(&LINE_BYTES.to_string()));
    assert_serves(&mut agent);
}

#[test]
fn json_may_nest_exactly_as_deep_as_the_limit() {
    let world = World::new();
    let mut agent = world.agent();
    let of_depth = |depth: usize| ping_with(&("[".repeat(depth - 3) + &"]".repeat(depth - 3)));
    assert_eq!(reply_to(&mut agent, of_depth(NESTING))["result"], json!({}));
    for depth in [NESTING + 1, 200_000] {
        let refused = reply_to(&mut agent, of_depth(depth));
        assert_eq!((&refused["id"], &refused["error"]["code"]), (&json!(0), &json!(-32600)));
    }
    assert_serves(&mut agent);
}

#[test]
fn a_line_that_the_daemon_could_not_read_is_still_answered_under_its_id() {
    let world = World::new();
    let mut agent = world.agent();
    for line in [
        ping_with(r#""\ud83""#).as_bytes(),
        ping_with("1e999").as_bytes(),
        ping_with(r#"{"$serde_json::private::RawValue":1}"#).as_bytes(),
        b"{\"jsonrpc\":\"2.0\",\"method\":\"\xff\",\"id\":0}",
        br#"{"jsonrpc":"2.0","method":"tools/call","params":[],"id":0}"#,
        br#"{"jsonrpc":"2.0","method":"ping","params":{"_meta":{},"_meta":{}},"id":0}"#,
    ] {
        let reply = reply_to(&mut agent, line);
        assert!(reply["id"] == 0 && reply["error"].is_object(), "{reply}");
    }
    assert_serves(&mut agent);
}

#[test]
fn a_call_past_the_limit_in_flight_is_refused_at_once() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let get = json!({"thread_id": cloud.cloudroom.add_thread(PERSONAL).id});
    cloud.cloudroom.inject_always(Route::GetThread, Fault::DelayRequest(DEADLINE));
    let calls: Vec<_> =
        (0..CALLS_IN_FLIGHT).map(|_| agent.start("thread_get", get.clone())).collect();

    let error = agent.call("thread_get", get.clone()).error();
    assert_eq!((&error["code"], &error["outcome_unknown"]), (&json!("overloaded"), &json!(false)));
    assert!(agent.unclaimed().is_empty(), "the others were admitted");
    assert_serves(&mut cloud.agent());
    agent.cancel(calls[0]);
    assert_serves(&mut agent);
}

#[test]
fn the_daemon_limits_calls_in_flight_by_itself_too() {
    let cloud = Cloud::new();
    start_daemon(&cloud.world);
    let get = json!({"thread_id": cloud.cloudroom.add_thread(PERSONAL).id});
    cloud.cloudroom.inject_always(Route::GetThread, Fault::DelayRequest(DEADLINE));
    let (mut visitor, _) = Visitor::proved_to(&cloud.world);
    for id in 0..=CALLS_IN_FLIGHT {
        visitor.send(modern_request(
            id,
            "tools/call",
            json!({"name": "thread_get", "arguments": get}),
        ));
    }
    let reply = visitor.receive().unwrap();
    assert_eq!(reply["result"]["structuredContent"]["error"]["code"], "overloaded");
}

#[test]
fn an_agent_past_the_limit_of_connections_is_refused_until_one_leaves() {
    let world = World::new();
    start_daemon(&world);
    eventually("the starter has left", || clients(&world) == Some(0));
    let mut visitors: Vec<_> = (0..CONNECTIONS).map(|_| Visitor::proved_to(&world)).collect();
    assert!(visitors.iter().all(|(_, welcome)| welcome["welcome"] == "ready"));

    assert!(refusal(&world.launch().spawn()).contains(&CONNECTIONS.to_string()));
    assert_eq!(world.roomd(&["status", "--json"]).json()["clients"], CONNECTIONS);
    visitors.pop();
    eventually("there is room", || Visitor::proved_to(&world).1["welcome"] == "ready");
}

/// Writes requests and reads nothing, until the other side stops taking them.
fn flood(socket: &mut UnixStream) {
    socket.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    let stalled = (0..50_000).find_map(|id| {
        let line = format!("{}\n", modern_request(id, "tools/list", json!({})));
        socket.write_all(line.as_bytes()).err()
    });
    assert_eq!(stalled.map(|cause| cause.kind()), Some(ErrorKind::WouldBlock));
}

#[test]
fn a_client_that_stops_reading_is_stalled_and_harms_no_other() {
    let world = World::new();
    let mut other = world.agent();
    let (mut input, stdin) = UnixStream::pair().unwrap();
    let (unread, stdout) = std::io::pipe().unwrap();
    let shim =
        world.spawn(world.command(programs::room_mcp()).stdin(OwnedFd::from(stdin)).stdout(stdout));
    eventually("it is connected", || clients(&world) == Some(2));
    flood(&mut input);
    assert_serves(&mut other);

    drop(unread);
    assert!(shim.exit_status().success());
    eventually("the daemon lets it go", || clients(&world) == Some(1));
}

#[test]
fn the_daemon_stalls_a_connection_that_stops_reading() {
    let world = World::new();
    let mut other = world.agent();
    let (mut visitor, _) = Visitor::proved_to(&world);
    flood(visitor.stream.get_mut());
    assert_serves(&mut other);

    drop(visitor);
    eventually("the daemon lets it go", || clients(&world) == Some(1));
}

#[test]
fn half_an_emoji_in_a_call_becomes_a_replacement_character() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let params = json!({"name": "thread_tell", "arguments": crate::tell(&thread, "Cut HALF")});
    let call = json!({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": params});
    let reply = reply_to(&mut agent, call.to_string().replace("HALF", r"\ud83d"));
    assert_eq!(reply["result"]["isError"], false, "{reply}");

    let arguments = crate::tell(&thread, "Typed HALF").to_string().replace("HALF", r"\ud83d");
    cloud.world.roomd(&["call", "thread_tell", &arguments]).ok();
    let prompts = ["Cut \u{fffd}", "Typed \u{fffd}"];
    assert_eq!(prompts.map(|prompt| cloud.cloudroom.times_ran(prompt)), [1, 1]);
}
