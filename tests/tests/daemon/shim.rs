//! `room-mcp` as a program: its arguments, how it exits, and what it keeps from the daemon.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use roomd_tests::cloud::Cloud;
use roomd_tests::process::Process;
use roomd_tests::{DEADLINE, Run, World, programs};
use rustix::process::Signal;
use serde_json::{Value, json};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{assert_serves, modern_request, refusal, tell_in_flight};

#[test]
fn help_and_version_touch_nothing() {
    let world = World::new();
    let run = |flag| Run::of(world.command(programs::room_mcp()).arg(flag)).ok();
    assert!(run("--help").contains("--env-file"));
    assert_eq!(run("--version"), concat!("room-mcp ", env!("CARGO_PKG_VERSION"), "\n"));
    assert!(!world.state().exists());
}

#[test]
fn a_wrong_argument_is_named() {
    let world = World::new();
    for argument in ["--env-fil", "--env-file", "stray"] {
        assert!(refusal(&world.launch().arg(argument).spawn()).contains(argument));
    }
}

#[test]
fn the_end_of_input_or_a_signal_ends_it_quietly_even_with_a_call_open() {
    let cloud = Cloud::new();
    for signal in [None, Some(Signal::TERM), Some(Signal::INT), Some(Signal::HUP)] {
        let mut agent = cloud.agent();
        let _held = tell_in_flight(&cloud, &mut agent, "Go on");
        match signal {
            Some(signal) => agent.signal(signal),
            None => agent.close_input(),
        }
        assert_eq!(agent.exit_status().code(), Some(0), "{signal:?}");
        assert_eq!(agent.stderr(), "");
    }
}

#[test]
fn piped_requests_are_answered_even_without_a_last_newline() {
    let world = World::new();
    let [first, second] = [1, 2].map(|id| modern_request(id, "tools/list", json!({})));
    let mut pipeline = world.command("sh");
    pipeline.args(["-c", r#"printf %s "$0" | room-mcp"#, &format!("{first}\n{second}")]);
    let output = Run::of(&mut pipeline).ok();
    let replies = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(replies.filter(|reply| reply["result"]["tools"].is_array()).count(), 2);
}

#[test]
fn it_exits_when_nobody_is_left_to_read_its_output() {
    let world = World::new();
    let (input, _still_open) = std::io::pipe().unwrap();
    let (reader, output) = std::io::pipe().unwrap();
    let shim = world.spawn(world.command(programs::room_mcp()).stdin(input).stdout(output));
    drop(reader);
    assert_eq!(shim.exit_status().code(), Some(0));
}

#[test]
fn the_daemon_holds_none_of_the_starters_descriptors() {
    let world = World::new();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(DEADLINE)).unwrap();
    let script = ["-c", "exec room-mcp 2>&1 3>&1 9>&1"];
    let shim = world.spawn(world.command("sh").args(script).stdout(OwnedFd::from(theirs)));
    assert!(shim.exit_status().success());

    assert_eq!(ours.read(&mut [0]).unwrap(), 0, "the last copy is closed");
    assert!(world.daemon().is_some());
}

#[test]
fn the_daemon_has_nothing_of_the_starters_environment_or_directory() {
    let world = World::new();
    let _agent = world.launch().env("SOME_API_KEY", "secret").start();
    let pid = sysinfo::Pid::from_u32(world.daemon_pid().unwrap());
    let mut system = System::new();
    let everything = ProcessRefreshKind::everything().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, everything);
    let daemon = system.process(pid).unwrap();

    let mut environment: Vec<_> =
        daemon.environ().iter().map(|pair| pair.to_str().unwrap()).collect();
    environment.sort();
    let expected = [
        format!("HOME={}", world.home().display()),
        "MALLOC_MMAP_THRESHOLD_=1048576".to_owned(),
        "MIMALLOC_PURGE_DELAY=10".to_owned(),
        "PATH=/usr/local/bin:/usr/bin:/bin".to_owned(),
        format!("ROOMD_STATE_DIR={}", world.state().display()),
    ];
    assert_eq!(environment, expected);
    assert_eq!(daemon.cwd().unwrap(), "/");
}

#[test]
fn the_daemon_is_outside_the_starters_session_and_descendants() {
    let world = World::new();
    let (input, _still_open) = std::io::pipe().unwrap();
    let shim = world.spawn(world.command(programs::room_mcp()).stdin(input).process_group(0));
    roomd_tests::eventually("the shim is connected", || crate::clients(&world) == Some(1));
    let daemon = world.daemon().unwrap();

    let starter = Process::find(shim.pid()).unwrap();
    assert_ne!(daemon.session(), starter.session());
    assert_eq!(starter.descendants(), []);
    shim.kill();
    assert_serves(&mut world.agent());
    assert_eq!(world.daemon(), Some(daemon));
}
