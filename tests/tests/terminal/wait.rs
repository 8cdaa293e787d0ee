use std::time::Duration;

use roomd_tests::cloudroom::Turns;
use roomd_tests::{Cloud, eventually, new_request_id};

use crate::{Background, assert_in_order, json, running, text};

#[test]
fn the_exit_status_tells_the_endings_apart() {
    let cloud = Cloud::new();
    let [completed, failed, stopped, asking, going] =
        ["A", "B", "C", "D", "E"].map(|prompt| running(&cloud, prompt));
    completed.0.complete("Fine");
    failed.0.fail("Out of memory");
    stopped.0.stop();
    asking.0.ask("approval");

    let status = |arguments: &[&str]| {
        cloud.world.roomd(&[&["wait"], arguments].concat()).status.code().unwrap()
    };
    assert_eq!(status(&[&completed.1]), 0);
    assert_eq!(status(&[&failed.1]), 3);
    assert_eq!(status(&[&stopped.1]), 3);
    assert_eq!(status(&[&asking.1]), 4);
    assert_eq!(status(&[&going.1, "--timeout", "200ms"]), 124);
    assert_eq!(status(&[&new_request_id()]), 1);
    assert_eq!(status(&[&completed.1, "--timeout", "soon"]), 2);

    assert_eq!(status(&[&completed.1, &failed.1]), 3);
    assert_eq!(status(&[&completed.1, &going.1, "--timeout", "0"]), 124);
    assert_eq!(status(&[&completed.1, &going.1, "--any"]), 0);
}

#[test]
fn a_pipe_gets_no_answer_from_a_turn_that_failed() {
    let cloud = Cloud::new();
    let (thread, request) = running(&cloud, "Go");
    thread.say("Half of it");
    thread.fail("Out of memory");
    let run = cloud.world.roomd(&["wait", &request]);
    assert_eq!(run.stdout, "");
    assert_in_order(&run.stderr, &["failed", "Out of memory", "Half of it"]);
}

#[test]
fn long_answers_are_printed_whole() {
    let cloud = Cloud::new();
    let answer: String = (0..5000).map(|line| format!("line {line}\t한국어 ```\n")).collect();
    let jobs = ["A", "B"].map(|prompt| running(&cloud, prompt));
    jobs.iter().for_each(|(thread, _)| thread.complete(&answer));

    assert_eq!(cloud.world.roomd(&["wait", &jobs[0].0.id]).ok(), answer);
    let both = json(&cloud.world, &["wait", &jobs[0].1, &jobs[1].1]);
    assert_eq!([0, 1].map(|job| text(&both["results"][job]["answer"]["text"])), [&*answer; 2]);
}

#[test]
fn a_terminal_shows_progress_and_then_the_answer() {
    let cloud = Cloud::new();
    let (thread, request) = running(&cloud, "Go");
    let mut terminal = cloud.world.roomd_on_terminal(&["wait", &request]);
    terminal.expect("running");
    thread.say("Reading the tests");
    terminal.expect("Reading the tests");
    thread.complete("All green");
    assert_in_order(&terminal.ok(), &["completed", "│ All green"]);
}

#[test]
fn a_wait_on_a_thread_keeps_to_its_message_through_a_restart() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "First");
    let mut terminal = cloud.world.roomd_on_terminal(&["wait", &thread.id]);
    terminal.expect("running");
    thread.send("Second");
    cloud.world.kill_daemon();
    eventually("the wait starts a daemon", || cloud.world.daemon_pid().is_some());
    thread.complete("The first answer");
    assert!(terminal.ok().contains("The first answer"));
}

#[test]
fn a_wait_outlasts_an_outage() {
    let cloud = Cloud::new();
    let (thread, request) = running(&cloud, "Go");
    let mut terminal = cloud.world.roomd_on_terminal(&["wait", &request]);
    terminal.expect("running");
    cloud.cloudroom.down();
    terminal.expect("stale");
    thread.complete("Done meanwhile");
    cloud.cloudroom.up();
    assert!(terminal.ok().contains("Done meanwhile"));
}

#[test]
#[ignore = "takes a minute"]
fn a_wait_goes_on_past_the_limit_of_an_agents_call() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::After(Duration::from_secs(55)));
    let waiting = Background::start(&cloud.world, &["spawn", "--wait", "Slowly"]);
    assert!(waiting.program.exit_status().success());
    assert_eq!(waiting.printed(), "Done: Slowly\n");
}
