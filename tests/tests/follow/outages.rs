//! What a wait says while Cloudroom or the daemon is away.

use roomd_tests::cloudroom::{Fault, PERSONAL, Route, answer_to};
use roomd_tests::{Cloud, DEADLINE};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Follows, held_thread};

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
    let ended = agent.try_finish(long, std::time::Duration::ZERO).expect("it has ended");
    assert_eq!(ended.ok()["timed_out"], true);
}
