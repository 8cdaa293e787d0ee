//! The units under the real `systemd-analyze`, and the daemon under `systemd-socket-activate`.

use std::os::unix::net::UnixDatagram;

use roomd_tests::cloudroom::Variant;
use roomd_tests::{Cloud, DEADLINE, Run, Transport, World, new_request_id};
use serde_json::json;

use crate::machine::{assert_says, calls, read, stand_in};
use crate::units::{awkward_roomd, printed};

#[test]
#[ignore = "needs systemd"]
fn systemd_verifies_the_units_and_reads_their_paths_intact() {
    let world = World::new();
    let files = printed(&world, &awkward_roomd(&world), "systemd");
    let verify = |level| {
        let mut command = world.command("systemd-analyze");
        command.env("XDG_RUNTIME_DIR", world.home()).env("SYSTEMD_LOG_LEVEL", level);
        Run::of(command.args(["--user", "verify"]).args(&files))
    };

    // It also checks that the program exists.
    let quiet = verify("info");
    assert_eq!(quiet.stderr, "");
    quiet.ok();
    let state = format!("Environment: ROOMD_STATE_DIR={}\n", world.state().display());
    let socket = format!("ListenStream: {}\n", world.paths().socket().display());
    assert_says(&verify("debug").ok(), &[&state, &socket, "Type: notify", "Restart: on-failure"]);
}

#[test]
#[ignore = "needs systemd"]
fn an_activated_daemon_says_it_is_ready_and_does_the_main_job_in_systemds_environment() {
    let Cloud { world, cloudroom, .. } = &Cloud::with(Transport::Cli, Variant::Newer);
    let roomd = awkward_roomd(world);
    let manager = UnixDatagram::bind(world.home().join("notify")).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    let activate = format!(
        "cd \"$HOME\"; env -i HOME=\"$HOME\" PATH=/usr/bin:/bin systemd-socket-activate \
         --listen '{}' -E NOTIFY_SOCKET=\"$HOME/notify\" -E 'ROOMD_STATE_DIR={}' '{}' serve --managed \
         </dev/null >\"$0.journal\" 2>&1 & echo $! >\"$0.pid\"",
        world.paths().socket().display(),
        world.state().display(),
        roomd.display(),
    );
    stand_in(
        world,
        "systemctl",
        &format!("case $2$3 in enable--now | restart*) {activate} ;; esac"),
    );
    world.set("PATH", world.home().join("bin"));
    let mut agent = world.agent();

    Run::of(world.command(&roomd).args(["service", "install", "--manager=systemd"])).ok();

    let mut notice = [0; 64];
    let length = manager.recv(&mut notice).unwrap();
    assert_eq!(String::from_utf8_lossy(&notice[..length]).trim(), "READY=1");
    agent.call("thread_spawn", json!({"request_id": new_request_id(), "prompt": "hello"})).ok();
    assert_eq!(cloudroom.times_ran("hello"), 1);
    assert_eq!(world.daemon_pid().unwrap().to_string(), read(world, "bin/systemctl.pid").trim());
    assert_says(&read(world, "bin/systemctl.journal"), &["serving"]);
    assert_eq!(
        calls(world, "systemctl")[1..],
        ["--user daemon-reload", "--user enable roomd.service", "--user enable --now roomd.socket"]
    );

    // The socket is the manager's to keep, and a shim that finds it dead asks the manager.
    drop(agent);
    world.terminate_daemon();
    assert!(world.paths().socket().exists());
    world.agent().tools();
    assert_eq!(calls(world, "systemctl").last().unwrap(), "--user restart roomd.socket");
    assert_eq!(world.daemon_pid().unwrap().to_string(), read(world, "bin/systemctl.pid").trim());
}
