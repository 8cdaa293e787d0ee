//! Every way in which a message ends other than by completing. No waiter hangs on any of them.

use roomd_tests::cloudroom::{CloudThread, Execution, Sandbox, Starts, Steers, Variant};
use roomd_tests::{Agent, Cloud, Transport};
use serde_json::{Value, json};

use crate::support::{Follows, held_thread, text};

/// Everywhere but on the older `room-cli`, which cannot mark a message.
fn each_keyed(test: impl Fn(&Cloud, &CloudThread, &mut Agent)) {
    for (transport, variant) in [
        (Transport::Http, Variant::Newer),
        (Transport::Http, Variant::Older),
        (Transport::Cli, Variant::Newer),
    ] {
        println!("{transport:?} {variant:?}");
        let cloud = Cloud::with(transport, variant);
        test(&cloud, &held_thread(&cloud), &mut cloud.agent());
    }
}

/// The result of a wait that is open while `disruption` happens.
fn wait_through(agent: &mut Agent, id: &str, disruption: impl FnOnce()) -> Value {
    let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
    agent.progress(waiting);
    disruption();
    let mut waited = agent.finish(waiting).ok();
    assert_eq!(waited["timed_out"], false, "{waited}");
    waited["results"][0].take()
}

#[track_caller]
fn assert_ended(result: &Value, state: &str, reason: &str) {
    assert_eq!(
        (&result["state"], &result["completion_verified"]),
        (&json!(state), &json!(false)),
        "{result}"
    );
    assert!(result["error"].as_str().unwrap_or_default().contains(reason), "{result}");
}

fn steer(agent: &mut Agent, thread: &CloudThread) -> String {
    let steer = json!({ "thread_id": thread.id, "prompt": "turn left", "mode": "steer" });
    text(&agent.call("thread_tell", steer).ok()["request_id"])
}

#[test]
fn a_failed_turn_gives_its_reason_and_a_stopped_one_is_interrupted() {
    each_keyed(|_, thread, agent| {
        let id = agent.tell(thread, "one");
        assert_ended(
            &wait_through(agent, &id, || thread.fail("out of credit")),
            "failed",
            "out of credit",
        );
        let id = agent.tell(thread, "two");
        assert_ended(&wait_through(agent, &id, || thread.stop()), "interrupted", "");
    });
}

#[test]
fn a_failed_start_is_failed_until_it_is_retried() {
    Cloud::each(|cloud| {
        cloud.cloudroom.set_starts(Starts::Hold);
        let mut agent = cloud.agent();
        let (id, _) = agent.spawn("begin");
        assert_ended(
            &wait_through(&mut agent, &id, || cloud.cloudroom.set_starts(Starts::Fail)),
            "failed",
            "",
        );

        cloud.cloudroom.set_starts(Starts::Succeed);
        agent.call("thread_spawn", json!({ "request_id": id, "prompt": "begin" })).ok();
        assert_eq!(agent.wait(&id)["state"], "completed");
    });
}

#[test]
fn an_unreachable_sandbox_is_given_as_the_reason_for_a_message_that_has_not_run() {
    each_keyed(|_, thread, agent| {
        thread.set_sandbox(Sandbox::Unreachable);
        let id = agent.tell(thread, "work");
        let seen = agent.sees(&id, "running");
        assert!(seen["error"].as_str().unwrap().contains("later"), "{seen}");
        thread.set_sandbox(Sandbox::Ready);
        thread.complete("after all");
        agent.sees(&id, "completed");
    });
}

#[test]
fn a_message_that_fails_before_its_turn_is_failed() {
    for reason in [Some("no such model"), None] {
        each_keyed(|_, thread, agent| {
            thread.set_sandbox(Sandbox::Stalled);
            let id = agent.tell(thread, "work");
            assert_ended(
                &wait_through(agent, &id, || thread.fail_next_message(reason)),
                "failed",
                reason.unwrap_or(""),
            );
        });
    }
}

#[test]
fn a_message_cancelled_elsewhere_is_cancelled_where_cloudroom_can_say_so() {
    each_keyed(|cloud, thread, agent| {
        thread.send("busy");
        let id = agent.tell(thread, "never mind");
        let result = wait_through(agent, &id, || {
            thread.cancel_waiting("never mind");
            thread.finish();
        });
        assert_ended(
            &result,
            if cloud.is_http() && cloud.is_newer() { "cancelled" } else { "unknown" },
            "",
        );
    });
}

#[test]
fn a_message_that_roomd_cancelled_is_cancelled_on_any_server() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let (thread, mut agent) = (held_thread(cloud), cloud.agent());
        thread.send("busy");
        let id = agent.tell(&thread, "never mind");
        let stop = json!({ "thread_id": thread.id, "cancel_request": id });
        assert_ended(
            &wait_through(&mut agent, &id, || drop(cloud.agent().call("thread_stop", stop).ok())),
            "cancelled",
            "",
        );
    });
}

#[test]
fn a_message_stopped_before_its_turn_is_paused_until_the_queue_resumes() {
    each_keyed(|_, thread, agent| {
        thread.send("busy");
        let id = agent.tell(thread, "behind");
        assert_ended(&wait_through(agent, &id, || thread.stop()), "paused", "thread_tell");
        thread.send("resume");
        thread.finish();
        thread.complete("mine");
        assert_eq!(agent.sees(&id, "completed")["answer"]["text"], "mine");
    });
}

#[test]
fn a_turn_left_open_is_unknown() {
    each_keyed(|_, thread, agent| {
        let id = agent.tell(thread, "work");
        thread.say("halfway");
        assert_ended(
            &wait_through(agent, &id, || thread.archive()),
            "unknown",
            "never reported an end",
        );
    });
}

#[test]
#[ignore = "takes a minute"]
fn trouble_that_lasts_a_minute_ends_a_wait() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let (asleep, unreachable) = (held_thread(&cloud), held_thread(&cloud));
    unreachable.set_sandbox(Sandbox::Unreachable);
    let ids = [agent.tell(&asleep, "work"), agent.tell(&unreachable, "work")];
    asleep.say("halfway");
    asleep.set_sandbox(Sandbox::Asleep);

    let mut wait = || agent.call("thread_wait", json!({ "ids": ids, "wait_ms": 40_000 })).ok();
    assert_eq!(wait()["timed_out"], true);
    let results = &wait()["results"];
    assert_ended(&results[0], "unknown", "never reported an end");
    assert_ended(&results[1], "paused", "later");
}

#[test]
fn a_lost_process_is_failed() {
    each_keyed(|_, thread, agent| {
        let id = agent.tell(thread, "work");
        assert_ended(
            &wait_through(agent, &id, || thread.lose_process("killed")),
            "failed",
            "killed",
        );
    });
}

#[test]
fn a_message_folded_into_another_turn_is_unknown() {
    each_keyed(|_, thread, agent| {
        thread.send("busy");
        let id = agent.tell(thread, "folded");
        let result = wait_through(agent, &id, || {
            thread.fold_next_message();
            thread.finish();
        });
        assert_ended(&result, "unknown", "no turn of its own");
    });
}

#[test]
fn a_steer_ends_with_the_turn_that_it_joined_or_was_queued_as() {
    each_keyed(|cloud, thread, agent| {
        thread.send("busy");
        let applied = steer(agent, thread);
        cloud.cloudroom.set_steers(Steers::Refuse);
        let refused = steer(agent, thread);
        assert_eq!(agent.look(&refused)["state"], "queued");
        thread.complete("steered");
        thread.complete("queued instead");
        assert_eq!(agent.wait(&applied)["answer"]["text"], "steered");
        assert_eq!(agent.wait(&refused)["answer"]["text"], "queued instead");
    });
}

#[test]
fn a_rewound_or_deleted_message_is_unknown() {
    each_keyed(|_, thread, agent| {
        let id = agent.tell(thread, "work");
        let message = thread.instructions().pop().unwrap().message_id;
        thread.set_sandbox(Sandbox::Asleep);
        thread.rewind(&message, "edited").unwrap();
        thread.finish();
        assert_ended(&agent.sees(&id, "unknown"), "unknown", "rewound");

        let id = agent.tell(thread, "more");
        assert_ended(&wait_through(agent, &id, || thread.delete()), "unknown", "deleted");
    });
}

#[test]
fn an_approval_ends_the_wait_and_is_left_to_the_person() {
    each_keyed(|cloud, thread, agent| {
        let id = agent.tell(thread, "work");
        let (writes, mut interaction) = (cloud.cloudroom.count_writes(), String::new());
        let result = wait_through(agent, &id, || interaction = thread.ask("approval"));
        assert_ended(&result, "needs_input", "open the thread in Cloudroom");
        assert_eq!(cloud.cloudroom.count_writes(), writes);
        thread.set_interaction_status(&interaction, "resolved");
        agent.sees(&id, "running");
    });
}

#[test]
fn a_compact_and_an_unmarked_message_are_unknown() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    thread.switch_to(Execution { provider: "codex".into(), ..thread.execution() });
    let id = agent.tell(&thread, "/compact");
    thread.finish();
    assert_ended(&agent.wait(&id), "unknown", "/compact");

    let cloud = Cloud::with(Transport::Cli, Variant::Older);
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, "work");
    assert_ended(&agent.wait(&id), "unknown", "Wait on the thread id");
    assert_eq!(
        wait_through(&mut agent, &thread.id, || thread.complete("found"))["answer"]["text"],
        "found"
    );
}
