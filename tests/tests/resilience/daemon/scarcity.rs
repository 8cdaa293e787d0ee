//! A daemon that is short of file descriptors or of disk space.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use roomd_proto::handshake::UPGRADE_REQUEST;
use roomd_tests::cloud::Cloud;
use roomd_tests::cloudroom::PERSONAL;
use roomd_tests::process::Spawned;
use roomd_tests::{DEADLINE, World, eventually};
use serde_json::json;

use crate::tell_without_id;

fn serve_with_descriptors(world: &World, limit: u32) -> Spawned {
    let script = format!("ulimit -n {limit}; exec roomd serve 2>/dev/null");
    let daemon = world.spawn(world.command("sh").args(["-c", &script]));
    eventually("the daemon serves", || world.daemon_pid().is_some());
    daemon
}

fn connect_and_send(world: &World, text: &str) -> UnixStream {
    let mut socket = UnixStream::connect(world.paths().socket()).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(text.as_bytes()).unwrap();
    socket
}

#[test]
fn silent_connections_are_dropped_and_keep_no_agent_out() {
    let cloud = Cloud::new();
    let _daemon = serve_with_descriptors(&cloud.world, 256);
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    // They fall silent at once, in the middle of a request, and in the middle of the handshake.
    let openings = ["", "GET /v1/sta", UPGRADE_REQUEST].iter().cycle().take(260);
    let silent: Vec<_> = openings.map(|text| connect_and_send(&cloud.world, text)).collect();

    cloud.agent().call("thread_tell", tell_without_id(&thread, "Go")).ok();
    for mut socket in silent {
        socket.read_to_end(&mut Vec::new()).expect("the daemon hangs up");
    }
}

#[test]
fn a_daemon_without_descriptors_says_so_and_recovers() {
    let cloud = Cloud::new();
    let _daemon = serve_with_descriptors(&cloud.world, 64);
    let get = json!({"thread_id": cloud.cloudroom.add_thread(PERSONAL).id});
    // Opens the stores, and leaves no connection to Cloudroom.
    cloud.cloudroom.down();
    let mut agent = cloud.agent();
    agent.call("thread_get", get.clone()).error();

    let mut streams = Vec::new();
    let mut is_refused = || {
        let mut stream = connect_and_send(&cloud.world, "GET /v1/stream HTTP/1.1\r\n\r\n");
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        streams.push(stream);
        status.ends_with(b"503")
    };
    eventually("the descriptors run out", &mut is_refused);
    cloud.cloudroom.up();

    let said = cloud.world.roomd(&["status"]).failed();
    assert!(said.contains("file descriptors"), "{said}");
    let error = agent.call("thread_get", get.clone()).error();
    assert!(error["message"].as_str().unwrap().contains("file descriptors"), "{error}");

    drop(streams);
    eventually("it serves again", || !agent.call("thread_get", get.clone()).is_error());
    cloud.world.roomd(&["status"]).ok();
}

/// The state folder is a small file system of its own, with no room for one more byte or file.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs unshare, and the right to make a mount namespace"]
fn commands_and_the_shim_connect_while_the_disk_is_full() {
    const SCRIPT: &str = r#"
        set -e
        mount -t tmpfs -o size=4m,nr_inodes=64,mode=700 tmpfs "$ROOMD_STATE_DIR"
        trap 'rm -f filler*; roomd shutdown' EXIT
        roomd spawn -q Before
        roomd statusline
        cd "$ROOMD_STATE_DIR"
        cat /dev/zero >filler || true
        n=0; while touch "filler$n"; do n=$((n + 1)); done
        for n in 1 2 3 4; do roomd status & done; wait
        roomd statusline
        roomd requests
        echo '{"jsonrpc":"2.0","id":"shim","method":"ping"}' | room-mcp
        rm proofs/*; touch filler-last
        roomd status 2>&1 || true
    "#;
    let cloud = Cloud::new();
    let state = cloud.world.home().join("small");
    std::fs::create_dir(&state).unwrap();
    let mut command = cloud.world.command("unshare");
    command.env("ROOMD_STATE_DIR", state).args(["--map-root-user", "--mount", "sh", "-c", SCRIPT]);

    let printed = roomd_tests::Run::of(&mut command).ok();
    assert_eq!(printed.matches("is running").count(), 4, "{printed}");
    assert!(printed.contains(r#""id":"shim","result""#), "{printed}");
    assert!(printed.contains("the disk is full") && !printed.contains("sandbox"), "{printed}");
}
