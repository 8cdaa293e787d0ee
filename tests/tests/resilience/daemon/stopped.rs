//! A daemon that is stopped with SIGSTOP: its socket stays open, and nothing answers.

use std::fs::{self, File};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use roomd_tests::cloud::Cloud;
use roomd_tests::cloudroom::{PERSONAL, Route, Turns};
use roomd_tests::{Era, World, programs};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::tell_without_id;

/// With calls of one second, a client bears four seconds of silence.
fn cloud_with_short_timeout() -> Cloud {
    let cloud = Cloud::new();
    cloud.world.set("CLOUDROOM_TIMEOUT_MS", "1000");
    cloud
}

/// Longer than a client of [`cloud_with_short_timeout`] waits for an answer.
const LONG_PAUSE: Duration = Duration::from_secs(6);

#[track_caller]
fn assert_unavailable(error: &Value, pid: u32, outcome_unknown: bool) {
    assert_eq!(error["code"], "daemon_unavailable", "{error}");
    assert_eq!(error["outcome_unknown"], outcome_unknown, "{error}");
    assert!(error["message"].as_str().unwrap().contains(&format!("pid {pid}")), "{error}");
}

#[test]
fn calls_fail_with_the_pid_and_are_not_sent_when_the_daemon_wakes() {
    let cloud = cloud_with_short_timeout();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();

    // The first call reaches the daemon's socket. The second finds no daemon to give it to.
    for (prompt, outcome_unknown) in [("First", true), ("Second", false)] {
        let error = agent.call("thread_tell", tell_without_id(&thread, prompt)).error();
        assert_unavailable(&error, daemon.pid, outcome_unknown);
    }
    daemon.signal(Signal::CONT);
    assert!(agent.tool_names().contains(&"thread_tell".to_owned()));
    cloud.world.terminate_daemon();
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn a_write_whose_deadline_passed_in_the_socket_is_not_sent() {
    let cloud = cloud_with_short_timeout();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();
    let call = agent.start("thread_tell", tell_without_id(&thread, "Late"));
    thread::sleep(Duration::from_secs(2));
    daemon.signal(Signal::CONT);

    let error = agent.finish(call).error();
    assert_eq!((&error["code"], &error["outcome_unknown"]), (&json!("timeout"), &json!(false)));
    assert_eq!(cloud.cloudroom.count(Route::Send), 0);
}

#[test]
fn long_waits_outlast_both_quiet_and_a_sleep_of_the_whole_machine() {
    let cloud = cloud_with_short_timeout();
    cloud.cloudroom.set_turns(Turns::Hold);
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let request =
        cloud.agent().call("thread_tell", tell_without_id(&thread, "Go")).ok()["request_id"].take();
    let mut agents = Era::BOTH.map(|era| {
        let mut agent = cloud.world.launch().era(era).start();
        let wait = agent.start("thread_wait", json!({"ids": [request]}));
        agent.progress(wait);
        (agent, wait)
    });
    let command = cloud.world.spawn(
        cloud
            .world
            .command(programs::roomd())
            .args(["wait", request.as_str().unwrap()])
            .stdout(Stdio::null()),
    );
    thread::sleep(LONG_PAUSE);

    let signal_clients = |signal| {
        command.signal(signal);
        agents.iter().for_each(|(agent, _)| agent.signal(signal));
    };
    signal_clients(Signal::STOP);
    let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();
    thread::sleep(LONG_PAUSE);
    signal_clients(Signal::CONT);
    daemon.signal(Signal::CONT);

    thread.complete("Done in the night.");
    for (agent, wait) in &mut agents {
        assert_eq!(agent.finish(*wait).ok()["results"][0]["state"], "completed");
        assert!(agent.unclaimed().is_empty());
    }
    assert!(command.exit_status().success());
}

#[test]
fn a_command_under_way_fails_with_the_pid() {
    let cloud = Cloud::new();
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let gate = cloud.cloudroom.hold_reply(Route::Send);
    let output = cloud.world.write("output", "");
    let mut command = cloud.world.command(programs::roomd());
    command.args(["tell", &thread.id, "Go", "--json"]).stdout(File::create(&output).unwrap());
    let command = cloud.world.spawn(&mut command);
    gate.wait_for_request();
    let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();

    assert_eq!(command.exit_status().code(), Some(1));
    daemon.signal(Signal::CONT);
    let printed: Value = serde_json::from_slice(&fs::read(output).unwrap()).unwrap();
    assert_unavailable(&printed["error"], daemon.pid, true);
}

#[test]
fn commands_that_cannot_connect_name_the_pid() {
    let world = World::new();
    drop(world.agent());
    let daemon = world.signal_daemon(Signal::STOP).unwrap();
    let world = &world;
    thread::scope(|scope| {
        let commands =
            ["shutdown", "status", "ls"].map(|name| scope.spawn(move || world.roomd(&[name])));
        assert_eq!(world.roomd(&["statusline"]).ok(), "");
        for command in commands {
            let said = command.join().unwrap().failed();
            assert!(said.contains(&format!("pid {}", daemon.pid)), "{said}");
        }
    });
    daemon.signal(Signal::CONT);
    assert_eq!(world.daemon_pid(), Some(daemon.pid), "the shutdown that failed is not carried out");
}
