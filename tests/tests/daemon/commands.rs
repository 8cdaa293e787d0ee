//! `roomd serve`, `status`, `socket` and `shutdown`, other ways to stop the daemon, and its log.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use roomd_tests::cloud::Cloud;
use roomd_tests::cloudroom::PERSONAL;
use roomd_tests::{World, eventually, programs};
use rustix::process::Signal;

use crate::{assert_serves, clients, start_daemon, tell, tell_in_flight};

#[test]
fn status_socket_and_shutdown_start_no_daemon() {
    let world = World::new();
    let status = world.roomd(&["status"]);
    assert!(!status.status.success() && status.stdout.contains("not running"), "{status:?}");
    let socket = world.roomd(&["socket"]).ok();
    assert_eq!(Path::new(socket.trim_end()), world.home().join(".local/state/roomd/roomd.sock"));
    assert_eq!(world.roomd(&["shutdown", "--json"]).json()["stopped"], false);
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn status_counts_the_agents_that_are_connected() {
    let world = World::new();
    let (_stays, goes) = (world.agent(), world.agent());
    let status = world.roomd(&["status", "--json"]).json();
    assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(status["pid"], world.daemon_pid().unwrap());
    assert_eq!(status["clients"], 2);
    drop(goes);
    eventually("one agent is left", || clients(&world) == Some(1));
}

#[test]
fn after_a_shutdown_the_next_request_starts_a_daemon() {
    let world = World::new();
    let mut agent = world.agent();
    let daemon = world.daemon().unwrap();
    assert_eq!(world.roomd(&["shutdown", "--json"]).json()["stopped"], true);
    daemon.await_exit();
    world.roomd(&["status"]).failed();

    assert_serves(&mut agent);
    assert_ne!(world.daemon_pid().unwrap(), daemon.pid);
}

#[test]
fn the_daemon_exits_when_its_state_folder_is_deleted() {
    let world = World::new();
    let mut agent = world.agent();
    let daemon = world.daemon().unwrap();
    // A young daemon may still be creating files.
    eventually("the folder is deleted", || fs::remove_dir_all(world.state()).is_ok());
    daemon.await_exit();
    assert!(!world.state().exists());
    assert_serves(&mut agent);
}

#[test]
fn a_daemon_run_by_hand_logs_to_stderr_and_exits_cleanly_on_a_signal() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let world = World::new();
        let log = world.home().join("stderr");
        let stderr = Stdio::from(fs::File::create(&log).unwrap());
        let daemon = world.spawn(world.command(programs::roomd()).arg("serve").stderr(stderr));
        eventually("it serves", || world.daemon_pid() == Some(daemon.pid()));
        assert!(world.roomd(&["serve"]).failed().contains("already serves"));

        daemon.signal(signal);
        assert!(daemon.exit_status().success());
        assert!(fs::read_to_string(log).unwrap().contains("serving"));
        assert!(!world.paths().socket().exists() && !world.paths().log().exists());
    }
}

#[test]
fn sigterm_waits_for_a_write_that_has_left() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let (call, gate) = tell_in_flight(&cloud, &mut agent, "Drain me");
    let daemon = cloud.world.signal_daemon(Signal::TERM).unwrap();
    let log = || fs::read_to_string(cloud.world.paths().log()).unwrap();
    eventually("the daemon is closing", || log().contains("closing"));
    assert_eq!(cloud.world.daemon_pid(), Some(daemon.pid));

    gate.release();
    daemon.await_exit();
    agent.finish(call).ok();
    assert_eq!(cloud.cloudroom.count_writes(), 1);
    assert_eq!(cloud.cloudroom.times_ran("Drain me"), 1);
}

#[test]
fn the_log_holds_no_prompt_token_or_environment() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().env("SOME_API_KEY", "private-key").start();
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let told = agent.call("thread_tell", tell(&thread, "private-prompt")).ok();
    agent.call("thread_tell", tell(&thread, "private-prompt\0")).error();
    cloud.world.terminate_daemon();

    let log = fs::read_to_string(cloud.world.paths().log()).unwrap();
    assert!(log.contains(told["request_id"].as_str().unwrap()), "{log}");
    assert!(!log.contains("private-"), "{log}");
    assert!(!log.contains(&cloud.cloudroom.tokens()[0]), "{log}");
}

#[test]
fn a_full_log_replaces_the_one_before_it() {
    let world = World::new();
    let (log, older) = (world.paths().log(), world.state().join("roomd.log.1"));
    fs::write(&older, "oldest\n").unwrap();
    fs::write(&log, "filler\n".repeat(300_000)).unwrap();
    start_daemon(&world);
    world.terminate_daemon();

    assert!(fs::metadata(&log).unwrap().len() < 10_000);
    assert!(fs::read_to_string(older).unwrap().starts_with("filler"));
    assert!(!world.state().join("roomd.log.2").exists());
}
