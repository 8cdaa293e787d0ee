//! `background: true`, with the test in the place of the extension for Pi or OpenCode.

use std::fs;
use std::path::{Path, PathBuf};

use roomd_tests::cloudroom::{Background, Turns};
use roomd_tests::{Agent, Cloud, Era, eventually, eventually_some};
use serde_json::{Value, json};

use crate::Job;

fn marked(mut arguments: Value) -> Value {
    arguments["roomd_conversation"] = json!("first");
    arguments
}

/// Gives the file in which the wake-up will appear.
fn wait_in_background(agent: &mut Agent, arguments: Value) -> PathBuf {
    let reply = agent.call("thread_wait", marked(arguments));
    assert!(reply.text().contains("will_wake: true"), "{}", reply.text());
    assert_eq!(reply.ok()["will_wake"], true);
    reply.ok()["wake_up_file"].as_str().unwrap().into()
}

fn await_wake_up(file: &Path) -> String {
    eventually_some("the wake-up is written", || fs::read_to_string(file).ok())
}

#[test]
fn a_wake_up_holds_ids_and_states_and_no_other_words_from_outside() {
    for era in Era::BOTH {
        let cloud = Cloud::new();
        let mut agent = cloud.world.launch().era(era).start();
        let [first, second] = [(); 2].map(|()| Job::start(&cloud, &mut agent));
        let ids = json!([first.id, second.id, "thr_words_from_outside", "words from outside"]);
        let file = wait_in_background(&mut agent, json!({"ids": ids, "background": true}));

        first.thread.set_title("words from outside");
        first.thread.complete("words from outside");
        eventually("the first ends", || first.look(&mut agent)["state"] == "completed");
        assert!(!file.exists());
        second.thread.fail("words from outside");

        let expected = format!(
            "[roomd, automatic message] Your background wait is over.\n\
             - {}: completed\n- {}: failed\n- an id: unknown\n- an id: unknown\n\
             For the results, call thread_wait with the same ids and wait_ms 0.",
            first.id, second.id
        );
        assert_eq!(await_wake_up(&file), expected);
    }
}

#[test]
fn a_wake_up_for_a_group_counts_its_jobs() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let jobs = json!([{"name": "cart"}, {"name": "search"}]);
    let batch = agent.call("thread_batch", json!({"prompt": "Convert it.", "jobs": jobs})).ok();
    let group = batch["group"].as_str().unwrap();
    let file = wait_in_background(&mut agent, json!({"ids": [group], "background": true}));

    eventually("both jobs run", || cloud.cloudroom.instructions().len() == 2);
    let threads = cloud.cloudroom.threads();
    threads[0].complete("Done.");
    threads[1].fail("It broke.");

    let text = await_wake_up(&file);
    assert!(text.contains(&format!("is over.\n- {group}: 1 completed, 1 failed\n")), "{text}");
}

#[test]
fn without_the_extension_the_call_waits_and_promises_nothing() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().name("pi").start();
    let job = Job::start(&cloud, &mut agent);
    let waiting = agent.start("thread_wait", job.in_background());
    agent.progress(waiting);

    job.thread.complete("Done.");

    let reply = agent.finish(waiting);
    assert_eq!(reply.ok()["will_wake"], false);
    assert_eq!(reply.ok()["results"][0]["answer"]["text"], "Done.");
    assert!(reply.text().contains("will_wake: false") && reply.text().contains("Done."));
}

#[test]
fn a_job_that_has_ended_is_answered_at_once() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let job = Job::start(&cloud, &mut agent);
    job.thread.complete("Done.");
    eventually("the job ends", || job.look(&mut agent)["state"] == "completed");

    let waited = agent.call("thread_wait", marked(job.in_background())).ok();

    assert_eq!(waited["will_wake"], false);
    assert_eq!(waited["results"][0]["answer"]["text"], "Done.");
}

#[test]
fn a_wait_outlives_the_daemon_and_an_outage_with_its_agent_idle() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let job = Job::start(&cloud, &mut agent);
    let file = wait_in_background(&mut agent, job.in_background());

    cloud.world.terminate_daemon();
    eventually("the shim starts a daemon", || cloud.world.daemon_pid().is_some());
    cloud.cloudroom.down();
    cloud.world.kill_daemon();
    job.thread.complete("Done.");
    eventually("the shim starts a daemon", || cloud.world.daemon_pid().is_some());
    cloud.cloudroom.up();

    assert!(await_wake_up(&file).contains(&format!("{}: completed", job.id)));
}

#[test]
fn an_interim_answer_wakes_the_agent_once_and_is_left_for_it_to_read() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let job = Job::start(&cloud, &mut agent);
    let first = wait_in_background(&mut agent, job.in_background());

    let command = job.thread.start_background(Background::Command, "Run the suite");
    job.thread.complete("The suite is running.");

    assert!(await_wake_up(&first).contains(&format!("{}: running", job.id)));
    assert_eq!(job.look(&mut agent)["interim_answer"]["text"], "The suite is running.");
    let second = wait_in_background(&mut agent, job.in_background());
    job.thread.end_background(&command);
    job.thread.begin_auto_turn();
    job.thread.complete("It passed.");
    assert!(await_wake_up(&second).contains(&format!("{}: completed", job.id)));
}

#[test]
fn a_job_that_outlasts_the_wait_still_leads_to_a_wake_up() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().env("ROOMD_MAX_BACKGROUND_MS", "1000").start();
    let job = Job::start(&cloud, &mut agent);

    let text = await_wake_up(&wait_in_background(&mut agent, job.in_background()));

    assert!(text.contains(&format!("has timed out.\n- {}: running", job.id)), "{text}");
}

#[test]
fn a_wake_up_that_cannot_be_written_comes_once_it_can() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let job = Job::start(&cloud, &mut agent);
    let file = wait_in_background(&mut agent, job.in_background());
    let folder = file.parent().unwrap();
    fs::remove_dir(folder).unwrap();
    fs::write(folder, "in the way").unwrap();

    job.thread.complete("Done.");
    let log = || fs::read_to_string(cloud.world.paths().log()).unwrap_or_default();
    eventually("the failure is logged", || log().contains("cannot write a wake-up"));
    let refused =
        agent.call("thread_wait", marked(Job::start(&cloud, &mut cloud.agent()).in_background()));
    assert_eq!(refused.error()["code"], "storage_unavailable");
    fs::remove_file(folder).unwrap();

    assert!(await_wake_up(&file).contains(&format!("{}: completed", job.id)));
}

#[test]
fn past_64_background_waits_a_call_waits_itself() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().env("ROOMD_MAX_WAIT_MS", "1000").start();
    let job = Job::start(&cloud, &mut agent);

    let promises = (0..65).map(|conversation| {
        let mut arguments = job.in_background();
        arguments["roomd_conversation"] = json!(conversation.to_string());
        agent.call("thread_wait", arguments).ok()["will_wake"] == true
    });

    assert_eq!(Vec::from_iter(promises), [vec![true; 64], vec![false]].concat());
}

#[test]
fn a_background_wait_does_not_keep_the_shim_from_exiting() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let job = Job::start(&cloud, &mut agent);
    wait_in_background(&mut agent, job.in_background());

    agent.close_input();

    assert!(agent.exit_status().success());
    assert!(cloud.cloudroom.stops().is_empty());
}
