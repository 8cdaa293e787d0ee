//! What holds for every command's output.

use std::io;

use roomd_tests::{Cloud, Run};
use serde_json::json;

use crate::{HOSTILE, roomd, running};

/// Every command that prints and ends, on a thread in which all foreign text is hostile.
fn commands(cloud: &Cloud) -> Vec<Vec<String>> {
    let (thread, request) = running(cloud, HOSTILE);
    thread.set_title(HOSTILE);
    thread.call_tool(HOSTILE, json!({"command": HOSTILE}), HOSTILE);
    thread.emit(HOSTILE, json!({}));
    thread.complete(HOSTILE);
    let id = &thread.id;
    let lines = format!(
        "ls, show {id}, logs {id}, logs -v {id}, wait {request}, wait {request} {id}, requests, \
         requests {request}, call, call thread_list, spawn Go, tell {id} Go, stop {id}, completions bash"
    );
    lines.split(", ").map(|line| line.split(' ').map(str::to_owned).collect()).collect()
}

#[test]
fn with_no_color_nothing_but_text_reaches_the_terminal() {
    let cloud = Cloud::new();
    cloud.world.set("TERM", "xterm").set("NO_COLOR", "1");
    for command in commands(&cloud) {
        let command: Vec<&str> = command.iter().map(String::as_str).collect();
        let shown = cloud.world.roomd_on_terminal(&command).ok();
        let is_hidden = |one: char| (one.is_control() && one != '\n') || one == '\u{202e}';
        assert!(!shown.contains(is_hidden), "{command:?}: {shown:?}");
        assert!(!shown.lines().any(|line| line.starts_with("thr_forged")), "{command:?}: {shown}");
    }
}

#[test]
fn only_a_terminal_gets_colour() {
    let cloud = Cloud::new();
    cloud.world.set("TERM", "xterm");
    crate::titled(&cloud, "Notes");
    assert!(cloud.world.roomd_on_terminal(&["ls"]).ok().contains("\u{1b}[32mcompleted"));
    assert!(!cloud.world.roomd(&["ls"]).ok().contains('\u{1b}'));
}

#[test]
fn every_command_prints_json_on_request() {
    let cloud = Cloud::new();
    for command in commands(&cloud) {
        let printed = Run::of(roomd(&cloud.world, &["--json"]).args(&command)).json();
        assert!(printed.is_object(), "{command:?}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let cloud = Cloud::new();
    let mut commands = commands(&cloud);
    let id = cloud.cloudroom.threads()[0].id.clone();
    commands.splice(0..0, [vec!["watch".into()], vec!["logs".into(), "-f".into(), id]]);
    for command in &commands {
        for format in [&[][..], &["--json"]] {
            let (reader, closed) = io::pipe().unwrap();
            drop(reader);
            let run = Run::of(roomd(&cloud.world, format).args(command).stdout(closed));
            assert!(run.status.success() && run.stderr.is_empty(), "{command:?}: {run:?}");
        }
    }
}

#[test]
fn completions_know_commands_options_and_states() {
    let world = roomd_tests::World::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = world.roomd(&["completions", shell]).ok();
        for word in ["requests", "clear-queue", "needs_input"] {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn a_closed_pipe_never_turns_a_failure_into_success() {
    let cloud = Cloud::new();
    let (thread, request) = running(&cloud, "Go");
    thread.fail("It broke.");
    let rows: [(&[&str], i32); 6] = [
        (&["wait", &request], 3),
        (&["spawn", "--wait", "--timeout", "0", "Held"], 124),
        (&["show", "thr_nosuchthread"], 1),
        (&["service", "status"], 1),
        (&["doctor", "--env-file", "absent.env"], 1),
        (&["status", "--env-file", "elsewhere.env"], 1),
    ];
    let elsewhere = cloud.world.home().join("elsewhere");
    cloud.world.write("elsewhere.env", format!("ROOMD_STATE_DIR={}\n", elsewhere.display()));
    for (command, expected) in rows {
        for format in [&[][..], &["--json"]] {
            let (reader, closed) = io::pipe().unwrap();
            drop(reader);
            let mut program = roomd(&cloud.world, format);
            program.args(command).stdout(closed.try_clone().unwrap()).stderr(closed);
            assert_eq!(program.status().unwrap().code(), Some(expected), "{command:?} {format:?}");
        }
    }
}
