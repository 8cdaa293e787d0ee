//! What an agent sees when the daemon dies: nothing, unless no daemon can run.

use std::fs;
use std::time::Duration;

use roomd_tests::cloud::Cloud;
use roomd_tests::cloudron::Cloudron;
use roomd_tests::cloudroom::{Fault, PERSONAL, Route};
use roomd_tests::{DEADLINE, Era, World, eventually, eventually_some};
use rustix::process::Signal;
use serde_json::json;

use crate::upgrades::Install;
use crate::{assert_serves, clients, tell, tell_in_flight};

#[test]
fn an_idle_agent_replaces_a_dead_daemon_and_sees_nothing() {
    for era in Era::BOTH {
        let world = World::new();
        let mut agent = world.launch().era(era).start();
        let tools = agent.tools();
        for _ in 0..3 {
            world.kill_daemon();
            eventually("the shim is back, unasked", || clients(&world) == Some(1));
            assert_eq!(agent.tools(), tools);
        }
        assert!(agent.unclaimed().is_empty());
        assert_eq!(agent.stderr(), "");
    }
}

#[test]
fn calls_open_at_a_crash_get_one_reply_each_and_run_once() {
    for era in Era::BOTH {
        let cloud = Cloud::new();
        let mut agent = cloud.world.launch().era(era).start();
        let (sent, _answer) = tell_in_flight(&cloud, &mut agent, "Sent");
        let thread = cloud.cloudroom.add_thread(PERSONAL);
        let daemon = cloud.world.signal_daemon(Signal::STOP).unwrap();
        let unread = agent.start("thread_tell", tell(&thread, "Unread"));
        let read = agent.start("thread_get", json!({"thread_id": thread.id}));
        daemon.signal(Signal::KILL);

        for call in [sent, unread, read] {
            agent.finish(call).ok();
        }
        assert_serves(&mut agent);
        assert!(agent.unclaimed().is_empty());
        assert_eq!(["Sent", "Unread"].map(|text| cloud.cloudroom.times_ran(text)), [1, 1]);
    }
}

#[test]
fn a_call_that_was_cancelled_before_a_crash_is_not_sent_again() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let gate = cloud.cloudroom.hold_request(Route::GetThread);
    let call = agent.start("thread_tell", tell(&thread, "Withdrawn"));
    gate.wait_for_request();
    agent.cancel(call);
    assert_serves(&mut agent);
    cloud.world.kill_daemon();

    agent.call("thread_tell", tell(&thread, "Later")).ok();
    assert_eq!(cloud.cloudroom.times_ran("Withdrawn"), 0);
    assert!(agent.unclaimed().is_empty());
}

#[test]
fn a_tell_answered_just_before_a_crash_can_be_made_again_on_purpose() {
    for era in Era::BOTH {
        let cloud = Cloud::new();
        let mut agent = cloud.world.launch().era(era).start();
        let thread = cloud.cloudroom.add_thread(PERSONAL);
        for times in 1..=3 {
            assert_eq!(agent.call("thread_tell", tell(&thread, "Go on")).ok()["replayed"], false);
            cloud.world.kill_daemon();
            assert_eq!(cloud.cloudroom.times_ran("Go on"), times);
            eventually("the shim is back", || clients(&cloud.world) == Some(1));
        }
    }
}

#[test]
fn while_no_daemon_can_run_calls_say_why_and_the_shim_keeps_trying() {
    for era in Era::BOTH {
        let cloud = Cloud::new();
        let install = Install::built(&cloud.world, "bin");
        let mut agent = cloud.world.launch().era(era).program(install.shim()).start();
        let (sent, _answer) = tell_in_flight(&cloud, &mut agent, "Sent");
        let aside = install.daemon().with_extension("aside");
        fs::rename(install.daemon(), &aside).unwrap();
        cloud.world.kill_daemon();

        let reply = agent.finish(sent);
        assert_eq!(reply.error()["code"], "daemon_unavailable");
        assert_eq!(reply.error()["outcome_unknown"], true);
        assert_eq!(reply.text(), json!({"error": reply.error()}).to_string());
        let unsent = agent.call("thread_tell", json!({})).error();
        assert_eq!(unsent["outcome_unknown"], false);
        assert!(unsent["message"].as_str().unwrap().contains("bin/roomd"), "{unsent}");
        assert_eq!(agent.request("tools/list", json!({})).rpc_error()["code"], -32603);

        fs::rename(aside, install.daemon()).unwrap();
        eventually("the shim is back, unasked", || clients(&cloud.world) == Some(1));
        assert_serves(&mut agent);
    }
}

#[test]
fn a_daemons_reason_for_not_starting_reaches_the_agent() {
    let world = World::new();
    fs::create_dir(world.paths().lifetime_lock()).unwrap();
    let mut agent = world.launch().spawn();
    let error = agent.handshake().rpc_error().clone();
    assert!(error["message"].as_str().unwrap().contains("roomd.lock"), "{error}");

    fs::remove_dir(world.paths().lifetime_lock()).unwrap();
    eventually("the shim connects, unasked", || clients(&world) == Some(1));
    agent.handshake().result();
    assert_serves(&mut agent);
}

#[test]
fn a_call_under_which_the_daemon_keeps_dying_fails_in_the_end() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    cloud.cloudroom.inject_always(Route::GetThread, Fault::DelayRequest(DEADLINE));
    let call = agent.start("thread_get", json!({"thread_id": thread.id}));

    let reply = eventually_some("the shim gives the call up", || {
        cloud.world.signal_daemon(Signal::KILL);
        agent.try_finish(call, Duration::from_millis(200)).ok()
    });
    assert_eq!(reply.error()["code"], "daemon_unavailable");
    assert_serves(&mut agent);
}

#[test]
fn a_form_open_at_a_crash_is_asked_again_and_the_old_answer_does_not_count() {
    for era in Era::BOTH {
        let (cloudron, world) = (Cloudron::start(), World::new());
        for (name, value) in cloudron.env() {
            world.set(name, value);
        }
        let mut agent = world.launch().era(era).forms().start();
        let admin = json!({"email": "new@example.com", "role": "admin"});
        let call = agent.start("cloudron_create_user", admin);
        let old = agent.form(call);
        world.kill_daemon();
        if era == Era::Legacy {
            let withdrawal =
                agent.receive(|message| message["method"] == "notifications/cancelled");
            assert_eq!(withdrawal["params"]["requestId"], old.id);
        }

        agent.accept(&old, json!({"confirm": true}));
        let new = agent.form(call);
        assert!(cloudron.writes().is_empty());
        agent.accept(&new, json!({"confirm": true}));
        agent.finish(call).ok();
    }
}
