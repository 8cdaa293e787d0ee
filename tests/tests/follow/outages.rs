//! What a wait says while Cloudroom or the daemon is away.

use std::time::{Duration, Instant};

use roomd_tests::cloudroom::{Fault, PERSONAL, Route, answer_to};
use roomd_tests::{Cloud, DEADLINE, eventually, new_request_id};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Follows, held_thread, listed_row, on_both_transports, running_job};

/// Far longer than a read that is retried in seconds, and far shorter than a call's timeout.
const SOON: Duration = Duration::from_secs(20);

#[test]
fn a_thread_that_was_last_seen_completed_is_stale_but_a_proved_request_is_not() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let id = agent.tell(&thread, "first");
    agent.wait(&id);
    agent.get(&thread, 0);
    cloud.world.roomd(&["shutdown"]).ok();
    thread.send("unseen");
    cloud.cloudroom.down();

    let (by_thread, by_request) = (agent.wait(&thread.id), agent.wait(&id));
    assert_eq!(by_thread["answer"]["text"], answer_to("first"));
    assert!(by_thread["stale"] == true && by_thread["as_of"].is_i64(), "{by_thread}");
    assert!(by_request["completion_verified"] == true && by_request["stale"].is_null());

    let piped = cloud.world.roomd(&["wait", &thread.id]);
    assert_eq!((piped.status.code(), &*piped.stdout), (Some(1), ""));
    assert_eq!(cloud.world.roomd(&["wait", &id]).ok().trim(), answer_to("first"));
}

#[test]
fn a_wait_is_stale_once_cloudroom_hangs() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, "work");
    agent.sees(&id, "running");
    let waiting = agent.start("thread_wait", json!({ "ids": [id], "wait_ms": 20_000 }));
    agent.progress(waiting);
    cloud.cloudroom.inject_always(Route::GetThread, Fault::DelayReply(DEADLINE));
    cloud.cloudroom.drop_sockets();

    let seen = &agent.finish(waiting).ok()["results"][0];
    assert_eq!((&seen["state"], &seen["stale"]), (&json!("running"), &json!(true)));
}

#[test]
fn a_restart_of_the_daemon_does_not_begin_a_wait_anew() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, "work");
    let long = agent.start("thread_wait", json!({ "ids": [id], "wait_ms": 8000 }));
    agent.call("thread_wait", json!({ "ids": [id], "wait_ms": 5000 })).ok();
    cloud.world.signal_daemon(Signal::KILL);

    // Begun anew, the long one would outlast this one by two seconds.
    agent.call("thread_wait", json!({ "ids": [id], "wait_ms": 6000 })).ok();
    let ended = agent.try_finish(long, Duration::ZERO).expect("it has ended");
    assert_eq!(ended.ok()["timed_out"], true);
}

#[test]
fn a_passing_html_404_is_not_a_deleted_thread() {
    on_both_transports(|cloud| {
        let mut agent = cloud.world.launch().env("ROOMD_MAX_RUNNING", "1").start();
        let (thread, id) = running_job(cloud, &mut agent);
        let waiting = agent.start("thread_wait", json!({ "ids": [id, thread.id] }));
        agent.progress(waiting);

        cloud.cloudroom.inject_everywhere(Fault::Html(404));
        cloud.cloudroom.drop_sockets();
        let during = agent.try_finish(waiting, Duration::from_millis(1500));
        assert!(during.is_err(), "the wait ended: {during:#?}");
        let stop = agent.call("thread_stop", json!({ "thread_id": thread.id }));
        assert!(stop.is_error() && !stop.text().contains("deleted"), "{}", stop.text());
        cloud.cloudroom.clear_faults();

        let another = json!({ "request_id": new_request_id(), "prompt": "another" });
        assert_eq!(agent.call("thread_spawn", another).error()["code"], "too_many_running");
        thread.complete("Still here.");
        for row in agent.finish(waiting).ok()["results"].as_array().unwrap() {
            assert_eq!(row["answer"]["text"], "Still here.", "{row}");
        }
    });
}

#[test]
fn cloudrooms_own_404_ends_a_wait() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, id) = running_job(cloud, &mut agent);
        let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
        agent.progress(waiting);
        thread.delete();

        let waited = agent.finish(waiting).ok();
        assert_eq!(waited["timed_out"], false);
        assert_eq!(waited["results"][0]["state"], "unknown");
        assert!(waited["results"][0]["error"].to_string().contains("deleted"), "{waited}");
    });
}

#[test]
fn one_hung_events_request_holds_up_neither_other_jobs_nor_its_own() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (stuck, stuck_id) = running_job(cloud, &mut agent);
        let other_id = agent.tell(&cloud.cloudroom.add_thread(PERSONAL), "other");
        agent.wait(&other_id);

        let waiting = agent.start("thread_wait", json!({ "ids": [stuck_id] }));
        agent.progress(waiting);
        cloud.cloudroom.inject(Route::Events, Fault::Hang);
        stuck.say("Halfway.");
        eventually("the request hangs", || cloud.cloudroom.requests_hung() == 1);

        let any = json!({ "ids": [stuck_id, other_id], "until": "any", "wait_ms": 1000 });
        let any = agent.start("thread_wait", any);
        let any = agent.try_finish(any, Duration::from_secs(5)).expect("wait_ms holds").ok();
        assert_eq!(any["results"][0]["state"], "running", "{any}");
        assert_eq!(any["results"][1]["answer"]["text"], answer_to("other"), "{any}");

        stuck.complete("Finished.");
        let waited = agent.try_finish(waiting, SOON).expect("the read is retried").ok();
        assert_eq!(waited["results"][0]["answer"]["text"], "Finished.", "{waited}");
    });
}

#[test]
#[ignore = "waits for the slowest poll"]
fn an_ending_whose_notice_was_lost_is_found_with_or_without_a_waiter() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let (awaited, id) = running_job(&cloud, &mut agent);
    let (unwatched, _) = running_job(&cloud, &mut agent);
    agent.call("thread_list", json!({})).ok();
    let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
    agent.progress(waiting);

    cloud.cloudroom.drop_notices();
    awaited.complete("Quietly.");
    unwatched.complete("Quietly too.");
    let ended = Instant::now();
    let waited = agent.finish(waiting).ok();
    assert_eq!(waited["results"][0]["answer"]["text"], "Quietly.", "{waited}");
    eventually("the list shows the other ending", || {
        listed_row(&agent.call("thread_list", json!({})).ok(), &unwatched)["state"] == "completed"
    });
    assert!(ended.elapsed() < Duration::from_secs(35), "it took {:?}", ended.elapsed());
    assert!(cloud.cloudroom.notices_dropped() > 0);
}

#[test]
fn a_wait_on_a_thread_keeps_to_its_message_through_a_restart_of_the_daemon() {
    on_both_transports(|cloud| {
        let mut agent = cloud.agent();
        let (thread, id) = running_job(cloud, &mut agent);
        let waiting = agent.start("thread_wait", json!({ "ids": [thread.id] }));
        agent.progress(waiting);
        agent.tell(&thread, "later");

        cloud.world.kill_daemon();
        thread.complete("The first answer.");
        thread.complete("The later answer.");
        let row = &agent.finish(waiting).ok()["results"][0];
        assert_eq!(row["answer"]["text"], "The first answer.", "{row}");
        assert_eq!(row["request_id"], id);
    });
}

#[test]
fn roomd_wait_on_a_thread_keeps_to_its_message_through_a_restart_of_the_daemon() {
    on_both_transports(|cloud| {
        let thread = held_thread(cloud);
        thread.send("from the app");
        let mut terminal = cloud.world.roomd_on_terminal(&["wait", &thread.id]);
        terminal.expect("running");
        thread.send("later");
        eventually("the daemon has seen the later message", || {
            cloud.world.roomd(&["show", &thread.id, "--json"]).json()["queued_message_count"] == 1
        });

        cloud.world.kill_daemon();
        thread.complete("The first answer.");
        thread.complete("The later answer.");
        let shown = terminal.ok();
        assert!(shown.contains("The first answer."), "{shown}");
    });
}
