//! A connection has to create the challenge's file before it can call a tool.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::{fs, iter};

use roomd_proto::environment::Environment;
use roomd_proto::handshake::{Greeting, UPGRADE_REQUEST};
use roomd_tests::DEADLINE;

use crate::support::*;

/// Opens a connection by hand, calls `thread_spawn`, and returns the daemon's lines up to its
/// answer or the end. `prepare` stands where the shim creates the file.
fn spawn_by_hand(cloud: &Cloud, prepare: impl FnOnce(&Greeting)) -> Vec<Value> {
    let mut socket = UnixStream::connect(cloud.world.paths().socket()).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(UPGRADE_REQUEST.as_bytes()).unwrap();
    let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map_while(Result::ok);
    let greeting: Greeting =
        serde_json::from_str(&lines.find(|line| line.starts_with('{')).unwrap()).unwrap();
    prepare(&greeting);

    let mut environment = Environment::default();
    environment.set("CLOUDROOM_SERVER_URL", &cloud.cloudroom.url());
    let hello = json!({
        "version": greeting.version,
        "role": "agent",
        "session": new_request_id(),
        "directory": cloud.world.home(),
        "environment": environment,
    });
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {
        "name": "thread_spawn",
        "arguments": spawn_arguments(json!({})),
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": {"name": "by-hand", "version": "1"},
            "io.modelcontextprotocol/clientCapabilities": {},
        },
    }});
    socket.write_all(format!("{hello}\n{call}\n").as_bytes()).unwrap();
    iter::from_fn(|| serde_json::from_str(&lines.next()?).ok()).take(2).collect()
}

#[test]
fn only_a_client_that_answers_its_own_challenge_can_call_a_tool() {
    let cloud = Cloud::new();
    let _starts_the_daemon = cloud.agent();
    let prove = |challenge| fs::write(cloud.world.paths().challenge_file(challenge), "").unwrap();

    let mut earlier = None;
    let skipped = spawn_by_hand(&cloud, |greeting| earlier = Some(greeting.challenge));
    let borrowed = spawn_by_hand(&cloud, |_| prove(earlier.unwrap()));
    for lines in [skipped, borrowed] {
        assert!(lines.len() == 1 && lines[0]["welcome"] == "refused", "{lines:#?}");
        assert!(lines[0]["reason"].as_str().unwrap().contains("challenge"), "{lines:#?}");
    }
    assert_eq!(cloud.cloudroom.count_all(), 0);

    let honest = spawn_by_hand(&cloud, |greeting| prove(greeting.challenge));
    assert_eq!(honest[0]["welcome"], "ready");
    assert_eq!(cloud.cloudroom.times_ran("Begin"), 1);
}
