//! How a new daemon recovers the work that an earlier one left, when its agent has gone too.

use roomd_tests::Transport;
use roomd_tests::cloudroom::{Fate, Fault, Route, Variant};

use crate::*;

const TEXT: &str = "Add a test";

#[test]
fn tell_that_arrived_is_reconciled_by_a_lookup() {
    Cloud::each(|cloud| {
        if !cloud.is_http() && !cloud.is_newer() {
            return;
        }
        let call = tell(&idle_thread(cloud), TEXT);
        crash_during(cloud, &cloud.cloudroom.hold_reply(Route::Send), TELL, &call);

        let mut agent = cloud.agent();
        await_stage(&cloud.world, &call, "done");
        assert_eq!(agent.call(TELL, call).ok()["replayed"], true);
        assert_eq!(cloud.cloudroom.count_writes(), 1);
    });
}

#[test]
fn restart_sends_nothing_and_says_what_stays_unknown() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let (idle, busy) = (idle_thread(cloud), busy_thread(cloud));
        let steer_is = if cloud.is_newer() { "is safe" } else { "steer cannot be sent twice" };
        let calls = [
            (Route::Spawn, SPAWN, spawn(TEXT), "is safe"),
            (Route::Send, TELL, tell(&idle, TEXT), "is safe"),
            (Route::Send, TELL, with(tell(&busy, TEXT), "mode", "steer"), steer_is),
            (Route::Send, TELL, tell(&idle, "/compact"), "no record of a /compact"),
            (Route::Stop, STOP, stop(&busy), "Nothing shows that the stop arrived"),
        ];
        let mut gates = Vec::new();
        for (route, tool, call, _) in &calls {
            gates.push(cloud.cloudroom.hold_request(*route));
            crash_during(cloud, gates.last().unwrap(), tool, call);
        }

        let _agent = cloud.agent();
        for (_, _, call, why) in &calls {
            let says_why = |entry: &Value| entry["reason"].as_str().unwrap_or("").contains(why);
            assert_eq!(await_entry(&cloud.world, call, says_why)["stage"], "unknown");
        }
        let shown = cloud.world.roomd(&["requests", "--stage", "unknown"]).ok();
        assert!(calls.iter().all(|(.., why)| shown.contains(why)), "{shown}");
        assert_eq!(cloud.cloudroom.count_writes(), calls.len());
    });
}

#[test]
fn open_requests_are_followed_again_and_their_endings_journaled() {
    Cloud::each_variant(Transport::Http, |cloud| {
        cloud.cloudroom.set_turns(Turns::Hold);
        let mut agent = cloud.agent();
        let spawned = agent.call(SPAWN, spawn("Start")).ok();
        let thread = cloud.cloudroom.thread(spawned["thread_id"].as_str().unwrap());
        let told = agent.call(TELL, tell(&thread, TEXT)).ok();
        drop(agent);
        cloud.world.kill_daemon();
        thread.complete("Ended while no daemon ran.");

        // It only starts the daemon. Nobody asks about the thread.
        drop(cloud.agent());
        assert_eq!(await_ending(&cloud.world, &spawned), "completed");
        thread.fail("Out of ideas");
        assert_eq!(await_ending(&cloud.world, &told), "failed");
    });
}

#[test]
fn recovery_waits_for_a_cloudroom_that_starts_later() {
    let cloud = Cloud::new();
    let call = tell(&idle_thread(&cloud), TEXT);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Send), TELL, &call);
    cloud.cloudroom.down();

    let _agent = cloud.agent();
    await_stage(&cloud.world, &call, "unknown");
    cloud.cloudroom.up();
    await_stage(&cloud.world, &call, "done");
}

#[test]
fn recovery_looks_again_after_a_failed_look() {
    let cloud = Cloud::new();
    let call = tell(&idle_thread(&cloud), TEXT);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Send), TELL, &call);
    cloud.cloudroom.inject_always(Route::GetThread, Fault::FailBefore(503, "starting"));

    let _agent = cloud.agent();
    let has_failed = |entry: &Value| entry["reason"].to_string().contains("could not be looked up");
    await_entry(&cloud.world, &call, has_failed);
    cloud.cloudroom.clear_faults();
    await_stage(&cloud.world, &call, "done");
}

#[test]
fn repeated_stop_never_hits_a_later_turn() {
    for has_arrived in [true, false] {
        Cloud::each(|cloud| {
            let (thread, cloudroom) = (busy_thread(cloud), &cloud.cloudroom);
            let call = stop(&thread);
            let gate = match has_arrived {
                true => cloudroom.hold_reply(Route::Stop),
                false => cloudroom.hold_request(Route::Stop),
            };
            crash_during(cloud, &gate, STOP, &call);
            thread.finish();
            thread.send("A later turn");

            let reply = cloud.agent().call(STOP, call);
            match has_arrived {
                true => assert_eq!(reply.ok()["replayed"], true),
                false => assert_eq!(reply.error()["code"], "outcome_unknown"),
            }
            assert_eq!(cloudroom.count(Route::Stop), 1);
            assert_eq!(thread.instructions().last().unwrap().fate, Fate::Running);
        });
    }
}

#[test]
fn repeated_clear_queue_spares_later_messages() {
    let cloud = Cloud::new();
    let thread = busy_thread(&cloud);
    thread.send("Old");
    thread.send("Also old");
    let call = with(stop(&thread), "clear_queue", true);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Stop), STOP, &call);
    thread.send("New, runs at once");
    thread.send("New");

    assert_eq!(cloud.agent().call(STOP, call).ok()["queued_messages_cancelled"], 2);
    assert_eq!(thread.waiting(), ["New"]);
    assert_eq!(cloud.cloudroom.count(Route::Stop), 1);
}

#[test]
fn cli_that_outlives_its_daemon_causes_no_second_run() {
    Cloud::each_variant(Transport::Cli, |cloud| {
        let call = tell(&idle_thread(cloud), TEXT);
        let gate = cloud.cloudroom.hold_request(Route::Send);
        crash_during(cloud, &gate, TELL, &call);
        let orphan = Process::find(cloud.cli_runs().last().unwrap().pid).expect("it still runs");

        let reply = cloud.agent().call(TELL, call);
        assert_eq!(reply.is_error(), !cloud.is_newer(), "only the newer one takes a key");
        gate.let_through();
        orphan.await_exit();
        assert_eq!(cloud.cloudroom.times_ran(TEXT), 1);
    });
}

#[test]
fn what_went_through_the_cli_waits_for_an_agent_that_has_it() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let call = tell(&idle_thread(&cloud), TEXT);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Send), TELL, &call);
    cloud.cloudroom.forget_requests();

    let _other = cloud.world.launch().env("ROOMD_TRANSPORT", "http").start();
    await_stage(&cloud.world, &call, "unknown");
    assert_eq!(cloud.cloudroom.count_all(), 0);
    let _matching = cloud.agent();
    await_stage(&cloud.world, &call, "done");
}

#[test]
fn lost_write_is_not_resent_by_the_other_transport() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let mut by_http = cloud.world.launch().env("ROOMD_TRANSPORT", "http").start();
    let calls =
        [(Route::Send, TELL, tell(&idle_thread(&cloud), TEXT)), (Route::Spawn, SPAWN, spawn(TEXT))];
    for (route, tool, call) in calls {
        cloud.cloudroom.inject(route, Fault::DropRequest);
        assert!(failure(&mut by_http, tool, &call).1);
        assert_eq!(failure(&mut cloud.agent(), tool, &call), ("outcome_unknown".into(), true));
        assert_eq!(cloud.cloudroom.count(route), 1);
    }
}

#[test]
fn unknown_spawn_is_not_resent_after_ten_minutes() {
    let cloud = Cloud::new();
    let call = spawn(TEXT);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Spawn), SPAWN, &call);
    age_journal(&cloud.world, 11);

    assert_eq!(failure(&mut cloud.agent(), SPAWN, &call), ("outcome_unknown".into(), true));
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);
}

#[test]
fn unknown_spawn_is_not_resent_once_its_thread_has_switched_model() {
    // Nothing is read in the background here, so each fault meets the call that it is meant for.
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/widgets");
    let (call, mut agent) = (spawn(TEXT), cloud.agent());
    cloud.cloudroom.inject(Route::Spawn, Fault::FailAfter(500, "internal_error"));
    assert!(failure(&mut agent, SPAWN, &call).1);
    let switch = with(tell(&cloud.cloudroom.threads()[0], "Go on"), "model", "model-b");
    agent.call(TELL, switch).ok();

    // A look that fails must not pass for one that found nothing.
    for (route, fault) in [
        (Route::GetProject, Fault::FailBefore(500, "internal_error")),
        (Route::Events, Fault::DropRequest),
    ] {
        cloud.cloudroom.inject(route, fault);
        assert!(failure(&mut agent, SPAWN, &call).1);
    }
    assert_eq!(failure(&mut agent, SPAWN, &call), ("outcome_unknown".into(), true));
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);
}

#[test]
fn unknown_spawn_is_not_resent_when_the_switch_lies_far_back() {
    let cloud = Cloud::new();
    let (call, mut agent) = (spawn(TEXT), cloud.agent());
    cloud.cloudroom.inject(Route::Spawn, Fault::DropReply);
    assert!(failure(&mut agent, SPAWN, &call).1);
    let thread = &cloud.cloudroom.threads()[0];
    thread.forget_spawn_key();
    thread.emit("system/operation", json!({ "operation": "harness_switch" }));
    (0..60).for_each(|number| drop(thread.send(&format!("Step {number}"))));

    assert_eq!(failure(&mut agent, SPAWN, &call), ("outcome_unknown".into(), true));
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);
}

#[test]
fn registration_whose_connection_broke_is_given_time_to_show() {
    let cloud = Cloud::new();
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/widgets");
    let mut agent = cloud.agent();
    cloud.cloudroom.inject(Route::Register, Fault::DropRequest);
    assert!(failure(&mut agent, SPAWN, &spawn("The one that broke")).1);
    cloud.cloudroom.forget_requests();

    let call = agent.start(SPAWN, spawn(TEXT));
    eventually("it has looked for the project", || cloud.cloudroom.count(Route::ListProjects) > 2);
    cloud.cloudroom.add_project("acme/widgets");
    agent.finish(call).ok();
    assert_eq!(cloud.cloudroom.count(Route::Register), 0);
}

#[test]
fn registration_that_is_still_under_way_is_not_made_again() {
    let cloud = Cloud::new();
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/widgets");
    let gate = cloud.cloudroom.hold_request(Route::Register);
    crash_during(&cloud, &gate, SPAWN, &spawn("The one that crashed"));
    cloud.cloudroom.forget_requests();

    let mut agent = cloud.agent();
    let call = agent.start(SPAWN, spawn(TEXT));
    eventually("it has looked for the project", || cloud.cloudroom.count(Route::ListProjects) > 2);
    gate.release();
    agent.finish(call).ok();
    assert_eq!(cloud.cloudroom.registrations(), ["acme/widgets"]);
}

#[test]
fn stop_does_not_call_a_tell_withdrawn_that_may_have_arrived() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (busy_thread(&cloud), cloud.agent());
    let lost = tell(&thread, TEXT);
    cloud.cloudroom.inject(Route::Send, Fault::DropReply);
    assert!(failure(&mut agent, TELL, &lost).1);

    cloud.cloudroom.inject_always(Route::Delivery, Fault::DelayReply(roomd_tests::DEADLINE));
    cloud.cloudroom.forget_requests();
    agent.start(TELL, lost.clone());
    eventually("its retry looks it up", || cloud.cloudroom.count(Route::Delivery) > 0);
    let stopped = agent.call(STOP, stop(&thread)).ok();
    assert_eq!(stopped["tells_withdrawn"], json!([]));
    assert_eq!(stopped["tells_in_flight"], json!([lost["request_id"]]));
}
