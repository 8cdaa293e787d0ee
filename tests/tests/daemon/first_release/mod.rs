//! This build meeting the real programs of release 0.1.0. `.ci/upgrade` builds those, and names
//! their folder in `OLD_PROGRAMS`.

mod outputs;
mod stored_work;

use std::env;
use std::path::{Path, PathBuf};

use roomd_tests::cloud::{Cloud, new_request_id};
use roomd_tests::cloudroom::{PERSONAL, Turns};
use roomd_tests::{Agent, Era, Run, World, eventually, programs};
use serde_json::json;

use crate::upgrades::Install;
use crate::{Visitor, assert_serves, start_daemon, tell};

fn old_folder() -> PathBuf {
    env::var_os("OLD_PROGRAMS").expect("OLD_PROGRAMS is set, as .ci/upgrade does").into()
}

fn old_command(world: &World, arguments: &[&str]) -> Run {
    Run::of(world.command(old_folder().join("roomd")).args(arguments))
}

fn daemon_is_old(world: &World) -> bool {
    Visitor::greeted_by(world).greeting.control_version == 1
}

#[track_caller]
fn start_old_daemon(world: &World, folder: &Path) -> u32 {
    drop(world.launch().program(folder.join("room-mcp")).start());
    assert!(daemon_is_old(world));
    world.daemon_pid().unwrap()
}

/// A copy of this build's program with no `roomd` beside it, so that it has no daemon to offer and
/// the old one stays, whatever the release numbers are.
fn alone(world: &World, program: &Path) -> PathBuf {
    let install = Install::built(world, "alone");
    let kept = world.home().join("alone/program");
    std::fs::rename(install.daemon().with_file_name(program.file_name().unwrap()), &kept).unwrap();
    if install.daemon().exists() {
        std::fs::remove_file(install.daemon()).unwrap();
    }
    kept
}

#[track_caller]
fn assert_runs_a_job(cloud: &Cloud, agent: &mut Agent, prompt: &str) {
    assert_serves(agent);
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let told = agent.call("thread_tell", tell(&thread, prompt)).ok();
    let waited = agent.call("thread_wait", json!({"ids": [told["request_id"]]})).ok();
    assert_eq!(waited["results"][0]["state"], "completed", "{waited:#}");
    assert_eq!(cloud.cloudroom.times_ran(prompt), 1);
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_an_old_shim_works_with_the_new_daemon() {
    let cloud = Cloud::new();
    let pid = start_daemon(&cloud.world);
    for (era, prompt) in [(Era::Legacy, "First"), (Era::Modern, "Second")] {
        let shim = old_folder().join("room-mcp");
        assert_runs_a_job(&cloud, &mut cloud.world.launch().program(shim).era(era).start(), prompt);
    }
    assert_eq!(cloud.world.daemon_pid(), Some(pid));
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_a_new_shim_works_with_the_old_daemon() {
    let cloud = Cloud::new();
    let pid = start_old_daemon(&cloud.world, &old_folder());
    let shim = alone(&cloud.world, programs::room_mcp());
    for (era, prompt) in [(Era::Legacy, "First"), (Era::Modern, "Second")] {
        let mut agent = cloud.world.launch().program(&shim).era(era).start();
        assert_runs_a_job(&cloud, &mut agent, prompt);
    }
    assert_eq!(cloud.world.daemon_pid(), Some(pid));
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_an_old_command_works_with_the_new_daemon() {
    let cloud = Cloud::new();
    let (world, thread) = (&cloud.world, cloud.cloudroom.add_thread(PERSONAL));
    let pid = start_daemon(world);
    let (id, request) = (thread.id.as_str(), new_request_id());

    old_command(world, &["tell", id, "Hello there", "--request-id", &request]).ok();
    let waited = old_command(world, &["wait", &request, "--json"]).json();
    assert_eq!(waited["results"][0]["state"], "completed");
    assert_eq!(cloud.cloudroom.times_ran("Hello there"), 1);
    let commands: [(&[&str], &str); 7] = [
        (&["ls"], id),
        (&["show", id], "completed"),
        (&["logs", id], "Hello there"),
        (&["requests"], "thread_tell"),
        (&["call"], "thread_spawn"),
        (&["statusline", "--json"], "work"),
        (&["status"], &pid.to_string()),
    ];
    for (arguments, expected) in commands {
        let printed = old_command(world, arguments).ok();
        assert!(printed.contains(expected), "{arguments:?}: {printed}");
    }
    assert_eq!(world.daemon_pid(), Some(pid));

    old_command(world, &["shutdown"]).ok();
    assert_eq!(world.daemon_pid(), None);
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_a_new_command_that_meets_the_old_daemon_says_what_to_do() {
    let cloud = Cloud::new();
    let (world, thread) = (&cloud.world, cloud.cloudroom.add_thread(PERSONAL));
    let pid = start_old_daemon(world, &old_folder());
    let command = alone(world, programs::roomd());
    let run = |arguments: &[&str]| Run::of(world.command(&command).args(arguments));
    let arguments = tell(&thread, "Go").to_string();

    for refused in [&["ls"][..], &["wait", &thread.id], &["call", "thread_tell", &arguments]] {
        let said = run(refused).failed();
        assert!(said.contains(&format!("(pid {pid}) is from an older build")), "{said}");
        assert!(said.contains("Run `roomd shutdown`") && !said.contains("Outcome"), "{said}");
    }
    assert_eq!(cloud.cloudroom.times_ran("Go"), 0);
    assert_eq!(run(&["status", "--json"]).json()["pid"], pid);
    assert!(run(&["call"]).ok().contains("thread_tell"));

    run(&["shutdown"]).ok();
    world.roomd(&["tell", &thread.id, "Go", "--wait"]).ok();
    assert_eq!(cloud.cloudroom.times_ran("Go"), 1);
    assert!(!daemon_is_old(world));
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_installing_over_the_old_release_replaces_its_daemon_and_keeps_its_agents() {
    let cloud = Cloud::new();
    let (world, thread) = (&cloud.world, cloud.cloudroom.add_thread(PERSONAL));
    let old = Install::copied_from(world, "bin", &old_folder());
    let mut agent = world.launch().program(old.shim()).start();
    assert!(daemon_is_old(world));
    let request =
        json!({"thread_id": thread.id, "prompt": "Before", "request_id": new_request_id()});
    agent.call("thread_tell", request.clone()).ok();

    let new = Install::built(world, "bin");
    let listed = Run::of(world.command(new.daemon()).arg("requests")).ok();
    assert!(listed.contains("thread_tell"), "{listed}");
    assert!(!daemon_is_old(world));
    assert_eq!(agent.call("thread_tell", request).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.times_ran("Before"), 1);
    assert_runs_a_job(&cloud, &mut agent, "After");
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_the_old_daemon_refuses_the_new_journal_and_leaves_its_batch_intact() {
    let cloud = Cloud::new();
    let (world, thread) = (&cloud.world, cloud.cloudroom.add_thread(PERSONAL));
    cloud.cloudroom.set_turns(Turns::Hold);
    let jobs =
        json!([{"name": "a", "prompt": "First"}, {"name": "b", "prompt": "Second", "fork": "a"}]);
    world.roomd(&["call", "thread_batch", &json!({"jobs": jobs}).to_string()]).ok();
    eventually("the first job runs", || cloud.cloudroom.times_ran("First") == 1);
    world.roomd(&["shutdown"]).ok();
    let journal = || std::fs::read(world.paths().journal()).unwrap();
    let before = journal();

    let said = old_command(world, &["tell", &thread.id, "Go"]).failed();
    assert!(daemon_is_old(world));
    assert!(said.contains("newer release") && said.contains("Upgrade roomd"), "{said}");
    old_command(world, &["shutdown"]).ok();
    assert!(journal() == before && cloud.cloudroom.times_ran("Go") == 0);

    cloud.cloudroom.threads()[1].finish();
    start_daemon(world);
    eventually("the batch goes on", || cloud.cloudroom.times_ran("Second") == 1);
}
