//! Tasks beside threads: in waits, lists and the terminal.

use std::fs::{self, File};

use roomd_tests::cloudroom::{Cloudroom, Turns, Variant};
use roomd_tests::json::merged;
use roomd_tests::model::{Gate, Reply};
use roomd_tests::pi::{Lab, await_end, dispatch};
use roomd_tests::{Agent, World, eventually, new_request_id, programs};
use serde_json::{Value, json};

use crate::{await_text, stalled};

/// A lab whose agents have threads too, which run until the test ends them.
fn lab_with_cloud(cloudroom: &Cloudroom) -> Lab {
    cloudroom.set_turns(Turns::Hold);
    let lab = Lab::new();
    lab.world.set("CLOUDROOM_SERVER_URL", cloudroom.url());
    lab.world.set("ROOMD_TOOLSETS", "threads,follow,tasks");
    lab
}

fn spawn(agent: &mut Agent, title: &str) -> Value {
    let spawn = json!({"prompt": "Go.", "title": title, "request_id": new_request_id()});
    agent.call("thread_spawn", spawn).ok()
}

#[test]
#[ignore = "needs Pi"]
fn one_wait_takes_tasks_and_threads_together() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let lab = lab_with_cloud(&cloudroom);
    let mut agent = lab.world.agent();
    let gate = Gate::default();
    let thread = spawn(&mut agent, "remote");
    let by_id = dispatch(&mut agent, lab.task([Reply::say("Local answer.").after(&gate)]));
    let by_request = agent.call("dispatch_task", lab.task([Reply::failure(401, "bad key")])).ok();

    let ids = json!([thread["request_id"], by_id, by_request["request_id"]]);
    let wait = agent.start("thread_wait", json!({"ids": ids}));
    cloudroom.thread(thread["thread_id"].as_str().unwrap()).complete("Remote answer.");
    gate.open();
    let waited = agent.finish(wait).ok();
    let jobs = waited["results"].as_array().unwrap();
    let states = Vec::from_iter(jobs.iter().map(|job| &job["state"]));
    assert_eq!(states, ["completed", "completed", "failed"], "{waited:#}");
    assert_eq!(
        (&jobs[1]["task_id"], &jobs[1]["answer"]["text"]),
        (&json!(by_id), &json!("Local answer."))
    );
    assert_eq!(jobs[2]["task_id"], by_request["taskId"]);

    let lists_it = |agent: &mut Agent| agent.call("thread_list", json!({})).text().contains(&by_id);
    assert!(lists_it(&mut agent));
    assert!(!lists_it(&mut lab.world.launch().env_remove("ROOMD_TOOLSETS").start()));
}

#[test]
#[ignore = "needs Pi"]
fn a_request_id_that_was_used_for_a_spawn_and_then_a_task_names_the_task() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let lab = lab_with_cloud(&cloudroom);
    let mut agent = lab.world.agent();
    let id = spawn(&mut agent, "remote")["request_id"].clone();
    dispatch(
        &mut agent,
        merged(lab.task([Reply::say("Local answer.")]), json!({"request_id": id})),
    );

    let waited = agent.call("thread_wait", json!({"ids": [id]})).ok();
    assert_eq!(waited["results"][0]["answer"]["text"], "Local answer.", "{waited:#}");
}

#[test]
#[ignore = "needs Pi"]
fn the_status_line_has_the_threads_and_tasks_under_way() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let lab = lab_with_cloud(&cloudroom);
    let mut agent = lab.world.agent();
    let line = || lab.world.roomd(&["statusline"]).ok();
    assert_eq!(line(), "");

    let thread = cloudroom.thread(spawn(&mut agent, "login")["thread_id"].as_str().unwrap());
    thread.ask("user_question");
    let label = json!({"label": "au\u{1b}dit\nnow"});
    let id = dispatch(&mut agent, merged(lab.task([stalled("So far")]), label));
    await_text(&mut agent, &id, "So far");
    eventually("both show", || line() == "thread login: needs input · task audit now: running\n");

    agent.call("cancel_task", json!({"taskId": id})).ok();
    await_end(&mut agent, &id);
    thread.stop();
    eventually("neither shows", || line().is_empty());
}

#[test]
#[ignore = "needs Pi"]
fn a_terminal_shows_an_agents_task_even_with_cloudroom_down() {
    let lab = Lab::new();
    let mut agent = lab.world.agent();
    lab.world.unset("ROOMD_TOOLSETS");
    let replies = [Reply::call("read", json!({"path": "notes.txt"})), stalled("So far")];
    let id = dispatch(&mut agent, merged(lab.task(replies), json!({"label": "audit"})));
    await_text(&mut agent, &id, "So far");

    let listed = lab.world.roomd(&["ls"]).ok();
    assert!(listed.contains("audit") && listed.contains("running"), "{listed}");
    let logs = lab.world.roomd(&["logs", &id]).ok();
    assert!(logs.contains("the cat is grey") && logs.contains("So far"), "{logs}");

    let screen = lab.world.home().join("screen");
    let mut watch = lab.world.command(programs::roomd());
    let _watch = lab.world.spawn(watch.arg("watch").stdout(File::create(&screen).unwrap()));
    let shows = |state: &str| {
        let text = fs::read_to_string(&screen).unwrap();
        text.lines().any(|line| line.contains("audit") && line.contains(state))
    };
    eventually("the watch shows the task", || shows("running"));
    agent.call("cancel_task", json!({"taskId": id})).ok();
    eventually("the watch shows its end", || shows("cancelled"));
}

#[test]
fn the_status_line_is_silent_without_a_daemon_or_a_cloudroom() {
    let world = World::new();
    assert_eq!(world.roomd(&["statusline"]).ok(), "");
    assert_eq!(world.daemon(), None);
    let _agent = world.agent();
    assert_eq!(world.roomd(&["statusline"]).ok(), "");
}

#[test]
#[ignore = "needs Pi"]
fn a_task_is_among_its_directorys_work_and_has_a_log() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let lab = lab_with_cloud(&cloudroom);
    let mut agent = lab.world.agent();
    let replies = [Reply::call("read", json!({"path": "missing.txt"})), Reply::say("Not there.")];
    let id = dispatch(&mut agent, lab.task(replies));
    await_end(&mut agent, &id);

    let row = agent.call("thread_list", json!({"mine": true})).ok()["threads"][0].take();
    assert!(
        row["task_id"] == id && row["model"].is_string() && row["duration_ms"].is_u64(),
        "{row}"
    );
    for id in [&row["task_id"], &row["request_id"]] {
        let entries = agent.call("thread_log", json!({"id": id})).ok()["entries"].take();
        assert!(entries[0]["failed"] == true && entries[0]["tool"] == "read", "{entries}");
        assert_eq!(entries[1]["text"], "Not there.");
        let mut without_tasks = lab.world.launch().env_remove("ROOMD_TOOLSETS").start();
        assert!(without_tasks.call("thread_log", json!({"id": id})).is_error());
    }
}

#[test]
#[ignore = "needs Pi"]
fn a_task_gets_long_waits_with_progress_and_wake_ups() {
    let cloudroom = Cloudroom::start(Variant::Newer);
    let lab = lab_with_cloud(&cloudroom);
    let mut agent = lab.world.launch().env("ROOMD_MAX_WAIT_MS", "3600000").start();
    let gate = Gate::default();
    let id = dispatch(&mut agent, lab.task([Reply::say("Local answer.").after(&gate)]));
    let marked = json!({"ids": [id], "background": true, "roomd_conversation": "first"});
    let promise = agent.call("thread_wait", marked).ok();
    let status = agent.start("get_status", json!({"taskId": id, "wait_ms": 3_600_000}));
    agent.progress(status);

    gate.open();

    assert_eq!(agent.finish(status).ok()["state"], "done");
    let wake_up = || fs::read_to_string(promise["wake_up_file"].as_str().unwrap());
    eventually("the wake-up is written", || wake_up().is_ok());
    assert!(wake_up().unwrap().contains(&format!("{id}: completed")));
}
