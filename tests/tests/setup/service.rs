//! `roomd service`, against a stand-in for `launchctl` that really starts and stops the daemon.

use std::fs;
use std::process::Stdio;

use roomd_proto::environment::Environment;
use roomd_proto::handshake::{Hello, Role};
use roomd_tests::cloudroom::Route;
use roomd_tests::{Cloud, Run, World, eventually, new_request_id, programs};
use serde_json::json;

use crate::machine::{assert_says, bare, calls, isolate_cloud, read, stand_in};

const PLIST: &str = "Library/LaunchAgents/dev.roomd.daemon.plist";
const INSTALL: [&str; 3] = ["service", "install", "--manager=launchd"];
const UNINSTALL: [&str; 3] = ["service", "uninstall", "--manager=launchd"];
const STATUS: [&str; 3] = ["service", "status", "--manager=launchd"];

/// It gives the daemon only the environment that launchd would. It does not keep it alive.
fn launchd(world: &World) {
    let (program, state) = (programs::roomd().display(), world.state().display().to_string());
    let start = format!(
        "cd /; env -i HOME=\"$HOME\" PATH=/usr/bin:/bin:/usr/sbin:/sbin ROOMD_STATE_DIR='{state}' \
         '{program}' serve --managed </dev/null >/dev/null 2>&1 & echo $! >\"$0.pid\""
    );
    let script = format!(
        r#"case "$1 $2" in
            print*/dev.roomd.daemon) test -e "$0.pid" ;;
            bootstrap*) {start} ;;
            kickstart*) test -e "$0.pid" || {{ echo Could not find service >&2; exit 113; }}; {start} ;;
            bootout*) rm "$0.pid" ;;
        esac"#
    );
    stand_in(world, "launchctl", &script);
}

fn managed_pid(world: &World) -> Option<u32> {
    read(world, "bin/launchctl.pid").trim().parse().ok()
}

fn cloud_with_launchd() -> Cloud {
    let cloud = isolate_cloud(Cloud::new());
    launchd(&cloud.world);
    cloud
}

#[test]
fn installing_takes_over_from_a_running_daemon_without_losing_a_call() {
    let Cloud { world, cloudroom, .. } = &cloud_with_launchd();
    let thread = cloudroom.add_thread("proj_personal");
    let tell = |prompt| json!({"thread_id": thread.id, "prompt": prompt});
    let mut agent = world.agent();
    let old = world.daemon().unwrap();
    let gate = cloudroom.hold_reply(Route::Send);
    let in_flight = agent.start("thread_tell", tell("before"));
    gate.wait_for_request();

    let mut command = world.command(programs::roomd());
    let install = world.spawn(command.args(INSTALL).stdout(Stdio::null()).stderr(Stdio::null()));
    eventually("the daemon is closing", || {
        read(world, ".local/state/roomd/roomd.log").contains("closing")
    });
    let during = agent.start("thread_tell", tell("during"));
    gate.release();

    assert!(install.exit_status().success());
    agent.finish(in_flight).ok();
    agent.finish(during).ok();
    assert_eq!([cloudroom.times_ran("before"), cloudroom.times_ran("during")], [1, 1]);
    old.await_exit();
    assert_eq!(world.daemon_pid(), managed_pid(world));
}

#[test]
fn shims_have_the_manager_start_the_daemon_and_never_start_a_rival() {
    let Cloud { world, .. } = &cloud_with_launchd();
    world.roomd(&INSTALL).ok();
    world.kill_daemon();

    let arguments = json!({"request_id": new_request_id(), "prompt": "hello"});
    world.agent().call("thread_spawn", arguments).ok();
    assert_eq!(world.daemon_pid(), managed_pid(world));
    assert_says(calls(world, "launchctl").last().unwrap(), &["kickstart"]);
}

#[test]
fn a_service_that_was_unloaded_is_reported_and_not_replaced() {
    let world = bare();
    launchd(&world);
    world.roomd(&INSTALL).ok();
    world.terminate_daemon();
    fs::remove_file(world.home().join("bin/launchctl.pid")).unwrap();

    let said = world.roomd(&["doctor"]).stdout;
    assert_says(&said, &["Could not find service", "roomd service uninstall"]);
    assert_says(&world.roomd(&["serve"]).failed(), &["roomd service uninstall"]);
    let status = world.roomd(&STATUS);
    assert!(!status.status.success());
    assert_says(&status.stdout, &["not loaded", "roomd service install"]);
    assert_eq!(world.daemon_pid(), None);

    world.roomd(&INSTALL).ok();
    world.roomd(&STATUS).ok();
}

#[test]
fn a_managed_daemon_hands_over_by_exiting_for_its_manager() {
    let world = bare();
    launchd(&world);
    world.roomd(&INSTALL).ok();
    let old = world.daemon().unwrap();
    stand_in(&world, "newer-roomd", "");

    let hello = Hello {
        version: "99.0.0".parse().unwrap(),
        role: Role::Terminal,
        session: uuid::Uuid::new_v4(),
        directory: world.home().to_owned(),
        environment: Environment::default(),
        host_pid: None,
        makes_follow_ups: false,
        umask: None,
        successor: Some(world.home().join("bin/newer-roomd")),
    };
    let mut newer =
        roomd_shim::Client { paths: world.paths().clone(), hello, daemon: "/none".into() };
    newer.connect_running().unwrap();
    old.await_exit();

    assert!(calls(&world, "newer-roomd").is_empty());
    world.agent().tools();
    assert_eq!(world.daemon_pid(), managed_pid(&world));
}

#[test]
fn installing_again_leaves_a_working_service_alone() {
    let world = bare();
    launchd(&world);
    assert_eq!(world.roomd(&STATUS).status.code(), Some(1));
    world.roomd(&INSTALL).ok();
    let pid = world.daemon_pid();

    assert_says(&world.roomd(&INSTALL).ok(), &["already installed"]);
    assert_eq!(world.daemon_pid(), pid);
    assert_says(&world.roomd(&STATUS).ok(), &["launchd runs the daemon"]);
}

#[test]
fn after_uninstalling_a_connected_agent_carries_on_with_a_daemon_of_its_own() {
    let Cloud { world, .. } = &cloud_with_launchd();
    world.roomd(&INSTALL).ok();
    let managed = world.daemon().unwrap();
    let mut agent = world.agent();

    world.roomd(&UNINSTALL).ok();

    managed.await_exit();
    agent.call("thread_spawn", json!({"request_id": new_request_id(), "prompt": "hello"})).ok();
    assert!(!world.home().join(PLIST).exists());
    assert_says(
        calls(world, "launchctl").iter().rfind(|call| !call.starts_with("print")).unwrap(),
        &["bootout"],
    );
    assert_says(&world.roomd(&UNINSTALL).ok(), &["was not installed"]);
}

#[test]
fn with_no_manager_to_reach_nothing_is_changed() {
    let world = bare();
    stand_in(&world, "systemctl", "echo Failed to connect to bus >&2; exit 1");
    let _agent = world.agent();
    let pid = world.daemon_pid();

    let said = world.roomd(&["service", "install", "--manager=systemd"]).failed();

    assert_says(&said, &["nothing was changed", "Failed to connect to bus"]);
    assert!(!world.home().join(".config/systemd").exists());
    assert_eq!(world.daemon_pid(), pid);
}

#[test]
fn a_service_that_does_not_load_is_taken_out_again() {
    let world = bare();
    stand_in(&world, "launchctl", "case $* in bootstrap* | print*.daemon) exit 5 ;; esac");

    assert_says(&world.roomd(&INSTALL).failed(), &["was removed", "bootstrap"]);
    assert!(!world.home().join(PLIST).exists());
    assert!(!world.agent().tools().is_empty());
}

#[test]
fn a_unit_deleted_by_hand_frees_the_shims() {
    let world = bare();
    launchd(&world);
    world.roomd(&INSTALL).ok();
    world.terminate_daemon();
    fs::remove_file(world.home().join(PLIST)).unwrap();

    world.agent().tools();
    assert_ne!(world.daemon_pid(), managed_pid(&world));
}

#[test]
fn the_service_of_another_state_folder_is_left_alone() {
    let world = bare();
    launchd(&world);
    world.roomd(&INSTALL).ok();
    let before = read(&world, PLIST);

    for action in [INSTALL, UNINSTALL] {
        let mut command = world.command(programs::roomd());
        command.args(action).env("ROOMD_STATE_DIR", world.home().join(".local/state/room"));
        assert_says(&Run::of(&mut command).failed(), &["another state folder"]);
    }
    assert_eq!(read(&world, PLIST), before);
}

#[test]
fn a_service_that_cannot_be_unloaded_is_removed_unless_it_still_runs() {
    let world = bare();
    let unit = world.write(
        ".config/systemd/user/roomd.service",
        world.roomd(&["service", "install", "--print", "--manager=systemd"]).ok(),
    );
    for (failing, is_removed) in [("stop", false), ("stop | is-active", true)] {
        stand_in(&world, "systemctl", &format!("case $2 in {failing}) exit 5 ;; esac"));
        let run = world.roomd(&["service", "uninstall", "--manager=systemd"]);
        assert_eq!((run.status.success(), unit.exists()), (is_removed, !is_removed), "{run:#?}");
    }
}
