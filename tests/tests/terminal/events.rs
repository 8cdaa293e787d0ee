//! `roomd events`, and the same events on `GET /v1/stream`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use roomd_tests::cloudroom::Turns;
use roomd_tests::{Cloud, DEADLINE, eventually, new_request_id};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{HOSTILE, assert_in_order, roomd, running};

#[test]
fn a_terminal_gets_one_inert_line_for_each_change() {
    let cloud = Cloud::new();
    let mut terminal = cloud.world.roomd_on_terminal(&["events"]);
    terminal.expect("Waiting for events");
    let (thread, request) = running(&cloud, "Go");
    terminal.expect(&request);
    thread.set_title(HOSTILE);
    cloud.world.roomd(&["show", &thread.id]).ok();
    thread.fail("Out of memory");
    let shown = terminal.expect("completed");
    assert_in_order(&shown, &["job", "failed", &request, "evil"]);
    assert!(!shown.contains("\u{1b}[2J") && !shown.contains("\nthr_forged"), "{shown:?}");
}

#[test]
fn no_event_is_lost_or_repeated_when_the_daemon_is_killed() {
    let cloud = Cloud::new();
    let [output, notes] = ["output", "notes"].map(|name| cloud.world.home().join(name));
    let mut command = roomd(&cloud.world, &["events", "--json"]);
    command.stdout(File::create(&output).unwrap()).stderr(File::create(&notes).unwrap());
    let events = cloud.world.spawn(&mut command);
    eventually("it listens", || fs::read_to_string(&notes).unwrap().contains("Waiting"));
    let endings = || -> Vec<Value> {
        let text = fs::read_to_string(&output).unwrap();
        let all = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        all.filter(|it| it["state"] == "completed").map(|it| it["request_id"].clone()).collect()
    };
    let jobs = ["A", "B", "C"].map(|prompt| running(&cloud, prompt));
    jobs[0].0.complete("Done");
    eventually("the first is printed", || endings().len() == 1);

    // Another daemon sees the second ending before the command has connected to it.
    events.signal(Signal::STOP);
    cloud.world.kill_daemon();
    jobs[1].0.complete("Done");
    cloud.world.roomd(&["wait", &jobs[1].1]).ok();
    events.signal(Signal::CONT);
    eventually("the second is printed", || endings().len() >= 2);

    cloud.world.kill_daemon();
    jobs[2].0.complete("Done");
    eventually("the third is printed", || endings().len() >= 3);
    assert_eq!(endings(), jobs.map(|(_, request)| json!(request)));
}

#[test]
fn the_stream_carries_job_and_consent_events_without_their_titles() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Instant);
    let mut asking = cloud.world.launch().env("ROOMD_CONFIRM_SPAWN", "*").start();
    let mut socket = UnixStream::connect(cloud.world.paths().socket()).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    socket.write_all(b"GET /v1/stream HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    lines.find(|line| line == ": listening").unwrap();
    let mut next = |name: &str| -> Value {
        lines.find(|line| *line == format!("event: {name}")).unwrap();
        serde_json::from_str(lines.next().unwrap().strip_prefix("data: ").unwrap()).unwrap()
    };

    let id = new_request_id();
    asking.call("thread_spawn", json!({"prompt": "Go", "request_id": id})).error();
    assert_eq!(next("consent")["request_id"], id);
    let spawned = crate::json(&cloud.world, &["spawn", "--title", "private-title", "Go"]);
    let job = next("job");
    assert_eq!(job["thread_id"], spawned["thread_id"]);
    assert!(job["event_id"].is_string() && !job.to_string().contains("private-"), "{job}");
}
