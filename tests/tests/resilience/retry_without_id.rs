//! Calls that are repeated with no id, or a spawn under a fresh one: when they continue the earlier
//! request, and when they are requests of their own.

use roomd_tests::cloudroom::{Fault, Route};

use crate::*;

const TEXT: &str = "Add a test";

/// Makes a call that Cloudroom acts on, and sees to it that the agent gets no definite answer.
type UnansweredCall = fn(&Cloud, Route, &str, Value) -> Agent;

#[test]
fn repeat_after_a_timeout_continues() {
    assert_continued(|cloud, route, tool, call| {
        let _gate = cloud.cloudroom.hold_reply(route);
        let mut hasty = cloud.world.launch().env("CLOUDROOM_TIMEOUT_MS", "3000").start();
        assert_eq!(failure(&mut hasty, tool, &call), ("timeout".into(), true));
        cloud.agent()
    });
}

#[test]
fn repeat_after_a_cancellation_continues() {
    assert_continued(|cloud, route, tool, call| {
        let (gate, mut agent) = (cloud.cloudroom.hold_reply(route), cloud.agent());
        let call = agent.start(tool, call);
        gate.wait_for_request();
        agent.cancel(call);
        // Its answer shows that the daemon has read the cancellation.
        agent.tools();
        agent
    });
}

#[test]
fn repeat_continues_while_a_cancelled_repeat_still_winds_down() {
    let ran = runs_after(|cloud, _, call| {
        let mut agent = cloud.agent();
        let lock = journal(&cloud.world);
        lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
        // It is held up by the journal, with its claim on the first request made.
        let cancelled = agent.start(TELL, call.clone());
        agent.call(GET, json!({ "thread_id": "thr_absent" })).error();
        agent.cancel(cancelled);
        let repeat = agent.start(TELL, call.clone());
        agent.call(GET, json!({ "thread_id": "thr_absent" })).error();
        drop(lock);
        if agent.finish(repeat).is_error() {
            // A slow machine kept the lock for longer than the daemon waits.
            agent.call(TELL, call).ok();
        }
    });
    assert_eq!(ran, 1);
}

#[test]
fn repeat_after_a_disconnect_continues() {
    assert_continued(|cloud, route, tool, call| {
        let (gate, mut agent) = (cloud.cloudroom.hold_reply(route), cloud.agent());
        agent.start(tool, call);
        gate.wait_for_request();
        agent.kill();
        cloud.agent()
    });
}

#[test]
fn repeat_after_a_crash_of_everything_continues() {
    assert_continued(|cloud, route, tool, call| {
        crash_during(cloud, &cloud.cloudroom.hold_reply(route), tool, &call);
        cloud.agent()
    });
}

#[test]
fn repeat_after_an_unknown_outcome_continues() {
    assert_continued(lose_reply);
}

#[test]
fn repeat_after_needs_confirmation_continues() {
    let cloud = Cloud::new();
    let mut agent = cloud.world.launch().env("ROOMD_CONFIRM_SPAWN", "*").start();
    let first = agent.call(SPAWN, spawn(TEXT)).error();
    let second = agent.call(SPAWN, spawn(TEXT)).error();
    assert_eq!(second["code"], "needs_confirmation");
    assert_eq!(second["command"], first["command"]);
}

#[test]
fn fresh_id_of_a_continued_spawn_names_the_same_request_for_good() {
    let cloud = Cloud::new();
    let mut agent = lose_reply(&cloud, Route::Spawn, SPAWN, spawn(TEXT));
    let repeat = spawn(TEXT);
    let spawned = agent.call(SPAWN, repeat.clone()).ok();
    cloud.world.kill_daemon();
    age_journal(&cloud.world, 60);

    assert_eq!(agent.call(SPAWN, repeat).ok()["thread_id"], spawned["thread_id"]);
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}

#[test]
fn repeat_with_the_defaults_spelled_out_continues() {
    let cloud = Cloud::new();
    let call = tell_without_id(&idle_thread(&cloud), TEXT);
    let mut agent = lose_reply(&cloud, Route::Send, TELL, call.clone());
    agent.call(TELL, with(call, "mode", "queue")).ok();
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 1);
}

#[test]
fn repeat_continues_for_ten_minutes() {
    for (minutes, runs) in [(8, 1), (11, 2)] {
        let ran = runs_after(|cloud, _, call| {
            age_journal(&cloud.world, minutes);
            cloud.agent().call(TELL, call).ok();
        });
        assert_eq!(ran, runs, "after {minutes} minutes");
    }
}

#[test]
fn call_of_another_client_or_directory_is_its_own_request() {
    let by_name = runs_after(|cloud, _, call| {
        cloud.world.launch().name("another-agent").start().call(TELL, call).ok();
    });
    let by_directory = runs_after(|cloud, _, call| {
        let elsewhere = cloud.world.home().parent().unwrap();
        cloud.world.launch().directory(elsewhere).start().call(TELL, call).ok();
    });
    assert_eq!((by_name, by_directory), (2, 2));
}

#[test]
fn call_with_other_arguments_or_an_id_is_its_own_request() {
    for (name, value) in [("mode", "auto".to_owned()), ("request_id", new_request_id())] {
        let ran = runs_after(|cloud, _, call| {
            cloud.agent().call(TELL, with(call, name, value)).ok();
        });
        assert_eq!(ran, 2, "with {name}");
    }
}

#[test]
fn later_write_to_the_thread_ends_the_chance_to_continue() {
    let ran = runs_after(|cloud, thread, call| {
        let mut agent = cloud.agent();
        agent.call(TELL, tell(thread, "Something else")).ok();
        agent.call(TELL, call).ok();
    });
    assert_eq!(ran, 2);
}

#[test]
fn later_write_that_was_refused_does_not() {
    let ran = runs_after(|cloud, thread, call| {
        let mut agent = cloud.agent();
        cloud.cloudroom.inject(Route::Send, Fault::FailBefore(409, "thread_busy"));
        assert!(!failure(&mut agent, TELL, &tell(thread, "Something else")).1);
        agent.call(TELL, call).ok();
    });
    assert_eq!(ran, 1);
}

#[test]
fn repeat_that_an_allowlist_refused_does_not_either() {
    let (cloud, repo) = (Cloud::new(), "acme/widgets");
    let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(repo));
    let call = tell_without_id(&thread, TEXT);
    let (gate, mut first) = (cloud.cloudroom.hold_reply(Route::Send), cloud.agent_allowing(repo));
    first.start(TELL, call.clone());
    gate.wait_for_request();
    first.kill();
    drop(gate);
    roomd_tests::eventually("the tell is recorded and its agent has gone", || {
        cloud.world.get("/v1/requests").json()["requests"][0]["stage"] == "done"
            && cloud.world.get("/v1/status").json()["clients"] == 0
    });

    assert_eq!(failure(&mut cloud.agent(), TELL, &call).0, "repository_not_allowed");
    assert_eq!(cloud.agent_allowing(repo).call(TELL, call).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 1);
}

#[test]
fn writes_are_earlier_or_later_by_when_they_left() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    let call = tell(&thread, TEXT);
    cloud.cloudroom.inject(Route::Send, Fault::FailBefore(409, "thread_busy"));
    assert!(!failure(&mut agent, TELL, &call).1);
    agent.call(TELL, tell(&thread, "Something else")).ok();

    lose_reply(&cloud, Route::Send, TELL, call);
    agent.call(TELL, tell_without_id(&thread, TEXT)).ok();
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 1);
}

#[test]
fn stops_never_match() {
    let cloud = Cloud::new();
    let call = json!({ "thread_id": busy_thread(&cloud).id });
    let mut agent = lose_reply(&cloud, Route::Stop, STOP, call.clone());
    assert_eq!(agent.call(STOP, call).ok()["replayed"], false);
    assert_eq!(cloud.cloudroom.stops().len(), 2);
}

#[test]
fn identical_writes_that_were_each_answered_are_separate() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    for _ in 0..20 {
        agent.call(TELL, tell_without_id(&thread, TEXT)).ok();
        agent.call(SPAWN, spawn(TEXT)).ok();
    }
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 40);
}

#[test]
fn identical_writes_that_are_each_awaited_are_separate() {
    for has_crash in [false, true] {
        let cloud = Cloud::new();
        let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
        let gate = cloud.cloudroom.hold_reply(Route::Send);
        let first = agent.start(TELL, tell_without_id(&thread, TEXT));
        gate.wait_for_request();
        let second = agent.start(TELL, tell_without_id(&thread, TEXT));
        await_waiting(&cloud.world, 1);
        if has_crash {
            cloud.world.kill_daemon();
        }
        gate.release();

        assert_ne!(agent.finish(first).ok()["request_id"], agent.finish(second).ok()["request_id"]);
        assert_eq!(cloud.cloudroom.times_ran(TEXT), 2);
    }
}

/// The repeat is the first request, and the same call after its answer is a new one.
fn assert_continued(unanswered_call: UnansweredCall) {
    for (route, tool) in [(Route::Send, TELL), (Route::Spawn, SPAWN)] {
        let cloud = Cloud::new();
        let thread = idle_thread(&cloud);
        let call = || if tool == TELL { tell_without_id(&thread, TEXT) } else { spawn(TEXT) };
        let mut agent = unanswered_call(&cloud, route, tool, call());
        let first = cloud.world.get("/v1/requests").json()["requests"][0].take();

        assert_eq!(agent.call(tool, call()).ok()["request_id"], first["request_id"], "{tool}");
        assert_eq!(cloud.cloudroom.times_ran(TEXT), 1, "{tool}");
        assert_eq!(agent.call(tool, call()).ok()["replayed"], false, "{tool}");
        assert_eq!(cloud.cloudroom.times_ran(TEXT), 2, "{tool}");
    }
}

fn lose_reply(cloud: &Cloud, route: Route, tool: &str, call: Value) -> Agent {
    let mut agent = cloud.agent();
    cloud.cloudroom.inject(route, Fault::DropReply);
    assert!(failure(&mut agent, tool, &call).1);
    agent
}

/// How often a tell has run, after its reply was lost and `then` was done.
fn runs_after(then: impl FnOnce(&Cloud, &CloudThread, Value)) -> usize {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    let call = tell_without_id(&thread, TEXT);
    lose_reply(&cloud, Route::Send, TELL, call.clone());
    then(&cloud, &thread, call);
    cloud.cloudroom.times_ran(TEXT)
}
