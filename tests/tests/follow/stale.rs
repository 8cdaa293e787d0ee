//! While Cloudroom cannot be read, every read gives what was last known and says why it is stale.

use std::thread::scope;
use std::time::{Duration, Instant};

use roomd_tests::cloudroom::{CloudThread, Cloudroom, Fault, PERSONAL, Route, Sandbox, answer_to};
use roomd_tests::{Agent, Cloud, eventually_some};
use serde_json::{Value, json};

use crate::support::{Follows, held_thread, listed_row, on_both_transports, running_job};

/// Leaves room for a busy machine, and is far shorter than a call's timeout.
const A_FEW_SECONDS: Duration = Duration::from_secs(15);

#[test]
fn reads_are_stale_while_cloudroom_answers_nothing() {
    check_outage(Cloudroom::hang);
}

#[test]
fn reads_are_stale_while_cloudroom_answers_503() {
    check_outage(|cloudroom| fail(cloudroom, Fault::FailBefore(503, "cloudroom_unavailable")));
}

#[test]
fn reads_are_stale_while_cloudroom_answers_409() {
    check_outage(|cloudroom| fail(cloudroom, Fault::FailBefore(409, "conflict")));
}

#[test]
fn reads_are_stale_while_an_html_page_comes_as_a_200() {
    check_outage(|cloudroom| fail(cloudroom, Fault::Html(200)));
}

#[test]
fn reads_are_stale_while_an_html_page_comes_as_a_404() {
    check_outage(|cloudroom| fail(cloudroom, Fault::Html(404)));
}

#[test]
fn the_journal_alone_answers_while_cloudroom_answers_nothing() {
    check_outage_without_cache(Cloudroom::hang);
}

#[test]
fn the_journal_alone_answers_while_cloudroom_answers_409() {
    check_outage_without_cache(|cloudroom| fail(cloudroom, Fault::FailBefore(409, "conflict")));
}

#[test]
fn the_journal_alone_answers_while_an_html_page_comes_as_a_404() {
    check_outage_without_cache(|cloudroom| fail(cloudroom, Fault::Html(404)));
}

#[test]
fn events_that_fail_for_a_while_are_stale_and_none_is_skipped() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, id) = running_job(cloud, &mut agent);
        cloud.cloudroom.inject_always(Route::Events, Fault::FailBefore(500, "internal_error"));
        thread.complete("Nothing is lost.");
        assert_stale(&await_stale(&mut agent, &id), "running");

        cloud.cloudroom.clear_faults();
        let row = agent.wait(&id);
        assert_eq!(row["answer"]["text"], "Nothing is lost.", "{row}");
        assert!(row["skipped_events"].is_null(), "{row}");
    });
}

#[test]
fn interactions_that_cannot_be_read_make_a_job_stale() {
    for fault in [
        Fault::Rewrite(|list| *list = json!({})),
        Fault::Garbage,
        Fault::FailBefore(500, "internal_error"),
    ] {
        on_both_transports(|cloud| {
            let mut agent = cloud.agent();
            let (thread, id) = running_job(cloud, &mut agent);
            cloud.cloudroom.inject_always(Route::Interactions, fault.clone());
            thread.ask("approval");

            assert_stale(&await_stale(&mut agent, &id), "running");
            assert_stale(&agent.get(&thread, 0), "running");
            assert_stale(&cloud.world.roomd(&["show", &thread.id, "--json"]).json(), "running");

            cloud.cloudroom.clear_faults();
            let row = agent.wait(&id);
            assert!(row["state"] == "needs_input" && row["stale"].is_null(), "{row}");
        });
    }
}

#[test]
fn interactions_that_cannot_be_read_do_not_hide_an_ending() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, id) = running_job(cloud, &mut agent);
        cloud
            .cloudroom
            .inject_always(Route::Interactions, Fault::FailBefore(500, "internal_error"));
        cloud.cloudroom.drop_sockets();
        thread.complete("Done anyway.");
        assert_eq!(agent.wait(&id)["answer"]["text"], "Done anyway.");
    });
}

#[test]
fn interactions_that_cannot_be_read_do_not_hide_a_deletion() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, id) = running_job(cloud, &mut agent);
        let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
        agent.progress(waiting);
        let fault = Fault::FailBefore(500, "internal_error");
        cloud.cloudroom.inject_always(Route::Interactions, fault);
        thread.ask("approval");
        await_stale(&mut agent, &id);
        thread.delete();

        let waited = agent.finish(waiting).ok();
        assert_eq!(waited["timed_out"], false, "{waited}");
        let row = &waited["results"][0];
        assert!(row["state"] == "unknown" && row["stale"].is_null(), "{row}");
    });
}

#[test]
fn a_message_that_a_stale_copy_lacks_is_not_unknown() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, "work");
    let message = thread.instructions().pop().unwrap().message_id;
    thread.set_sandbox(Sandbox::Asleep);
    thread.rewind(&message, "edited").unwrap();
    thread.finish();
    agent.sees(&id, "unknown");

    fail(&cloud.cloudroom, Fault::FailBefore(503, "cloudroom_unavailable"));
    let stale_row = || Some(agent.look(&id)).filter(|row| row["stale"] == true);
    assert_stale(&eventually_some("the job is stale", stale_row), "queued");
    cloud.cloudroom.clear_faults();
    agent.sees(&id, "unknown");
}

/// Fails every request, and cuts the WebSocket that would vouch for the cache.
fn fail(cloudroom: &Cloudroom, fault: Fault) {
    cloudroom.inject_everywhere(fault);
    cloudroom.drop_sockets();
}

/// One job has completed and one is running when the outage begins.
fn check_outage(begin_outage: fn(&Cloudroom)) {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let done_id = completed_job(cloud, &mut agent);
        let (thread, id) = running_job(cloud, &mut agent);
        agent.call("thread_list", json!({})).ok();
        let waiting = agent.start("thread_wait", json!({ "ids": [id], "wait_ms": 50_000 }));
        agent.progress(waiting);

        begin_outage(&cloud.cloudroom);
        assert_stale(&await_stale(&mut agent, &id), "running");
        scope(|scope| {
            scope.spawn(|| check_commands(cloud, &thread));
            check_tools(&mut agent, &thread, &done_id);
        });

        cloud.cloudroom.clear_faults();
        thread.complete("Back again.");
        let row = &agent.finish(waiting).ok()["results"][0];
        assert!(row["answer"]["text"] == "Back again." && row["stale"].is_null(), "{row}");
    });
}

fn check_tools(agent: &mut Agent, running: &CloudThread, done_id: &str) {
    let calls = [
        agent.start("thread_wait", json!({ "ids": [done_id] })),
        agent.start("thread_wait", json!({ "ids": [running.id], "wait_ms": 500 })),
        agent.start("thread_get", json!({ "thread_id": running.id })),
        agent.start("thread_list", json!({})),
    ];
    let [done, by_thread, got, listed] =
        calls.map(|call| agent.try_finish(call, A_FEW_SECONDS).expect("a prompt reply").ok());

    assert_eq!(done["results"][0]["answer"]["text"], answer_to("first"), "{done}");
    assert_eq!(done["results"][0]["completion_verified"], true);
    assert_eq!(by_thread["timed_out"], true, "{by_thread}");
    assert_stale(&by_thread["results"][0], "running");
    assert_stale(&got, "running");
    assert_says_why(&listed);
    assert_eq!(listed_row(&listed, running)["state"], "running");
}

fn check_commands(cloud: &Cloud, running: &CloudThread) {
    let began = Instant::now();
    let (shown, listed, logs) = scope(|scope| {
        let shown = scope.spawn(|| cloud.world.roomd(&["show", &running.id, "--json"]));
        let listed = scope.spawn(|| cloud.world.roomd(&["ls", "--json"]));
        let logs = cloud.world.roomd(&["logs", &running.id, "--json"]);
        (shown.join().unwrap().json(), listed.join().unwrap().json(), logs.json())
    });
    assert!(began.elapsed() < A_FEW_SECONDS, "the commands took {:?}", began.elapsed());

    assert_stale(&shown, "running");
    assert_says_why(&listed);
    assert_eq!(listed_row(&listed, running)["state"], "running");
    assert_eq!(logs["stale"], true, "{logs}");
    assert!(logs["entries"].as_array().unwrap().iter().any(|entry| entry["text"] == "work"));
}

/// Like [`check_outage`], for a new daemon that has no cache.
fn check_outage_without_cache(begin_outage: fn(&Cloudroom)) {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let done_id = completed_job(cloud, &mut agent);
        let (thread, id) = running_job(cloud, &mut agent);
        drop(agent);
        cloud.world.lose_cache();
        begin_outage(&cloud.cloudroom);

        let mut agent = cloud.agent();
        let both = agent.start("thread_wait", json!({ "ids": [done_id, id], "wait_ms": 500 }));
        let both = agent.try_finish(both, A_FEW_SECONDS).expect("a prompt reply").ok();
        let (done, open) = (&both["results"][0], &both["results"][1]);
        assert_eq!(both["timed_out"], true, "{both}");
        assert_eq!(done["answer"]["text"], answer_to("first"), "{done}");
        assert!(open["state"] == "queued" || open["state"] == "running", "{open}");
        assert_says_why(open);

        let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
        cloud.cloudroom.clear_faults();
        thread.complete("Back again.");
        assert_eq!(agent.finish(waiting).ok()["results"][0]["answer"]["text"], "Back again.");
    });
}

fn completed_job(cloud: &Cloud, agent: &mut Agent) -> String {
    let id = agent.tell(&cloud.cloudroom.add_thread(PERSONAL), "first");
    agent.sees(&id, "completed");
    id
}

/// Looks at a running job until it is marked stale. It has to stay `running` meanwhile.
#[track_caller]
fn await_stale(agent: &mut Agent, id: &str) -> Value {
    let began = Instant::now();
    eventually_some("the job is stale", || {
        let row = agent.look(id);
        assert!(began.elapsed() < A_FEW_SECONDS, "after {:?}: {row}", began.elapsed());
        assert_eq!(row["state"], "running", "{row}");
        (row["stale"] == true).then_some(row)
    })
}

#[track_caller]
fn assert_stale(result: &Value, state: &str) {
    assert_eq!(result["state"], state, "{result}");
    assert_says_why(result);
}

#[track_caller]
fn assert_says_why(result: &Value) {
    assert_eq!(result["stale"], true, "{result}");
    let reason = result["stale_reason"].as_str().unwrap_or_default();
    assert!(!reason.is_empty() && !reason.contains("deleted"), "{result}");
}
