//! What `thread_wait` waits for, and what it answers.

use roomd_tests::cloudroom::{Fault, PERSONAL, Route, Sandbox, Turns, Variant, answer_to};
use roomd_tests::{Cloud, Transport, eventually, new_request_id};
use serde_json::{Value, json};

use crate::support::{Follows, held_thread, text};

#[test]
fn each_of_three_queued_messages_gets_its_own_answer() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (held_thread(cloud), cloud.agent());
        thread.send("keeps it busy");
        let ids = ["one", "two", "three"].map(|prompt| agent.tell(&thread, prompt));
        assert_eq!(agent.look(&ids[2])["state"], "queued");
        let waiting = agent.start("thread_wait", json!({ "ids": ids }));
        agent.progress(waiting);

        thread.finish();
        thread.run_unrelated_turn("somebody else's answer");
        thread.complete("second answer");
        thread.complete("third answer");

        let waited = agent.finish(waiting).ok();
        let answers = [answer_to("one"), "second answer".into(), "third answer".into()];
        for (index, answer) in answers.iter().enumerate() {
            let result = &waited["results"][index];
            assert_eq!(
                (&result["request_id"], &result["thread_id"]),
                (&json!(ids[index]), &json!(thread.id))
            );
            assert_eq!(result["completion_verified"], true, "{waited}");
            assert_eq!(
                result["answer"],
                json!({ "text": answer, "truncated": false, "next_offset": null })
            );
        }
    });
}

#[test]
fn a_thread_does_not_stand_for_its_last_turn_while_a_later_message_has_not_shown() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
        agent.sees(&thread.id, "completed");
        thread.stop();
        thread.set_sandbox(Sandbox::Stalled);
        agent.tell(&thread, "not taken yet");
        if cloud.is_http() {
            assert_eq!(agent.look(&thread.id)["completion_verified"], false);
        } else {
            // `room-cli` cannot show that it is on its way, so the wait gives up on it.
            assert_eq!(agent.wait(&thread.id)["state"], "unknown");
        }
        thread.set_sandbox(Sandbox::Ready);
        let seen = agent.sees(&thread.id, "completed");
        assert_eq!(seen["answer"]["text"], answer_to("not taken yet"));
    });
}

#[test]
fn a_tell_that_waits_for_the_thread_lock_is_queued() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let (gate, id) = (cloud.cloudroom.hold_reply(Route::Send), new_request_id());
    agent.start("thread_tell", json!({ "thread_id": thread.id, "prompt": "ahead" }));
    gate.wait_for_request();
    agent.start("thread_tell", json!({ "thread_id": thread.id, "prompt": "it", "request_id": id }));
    assert_eq!(agent.look(&id)["state"], "queued");
    gate.release();
    assert_eq!(agent.wait(&id)["answer"]["text"], answer_to("it"));
}

#[test]
fn an_idle_thread_with_old_output_is_not_taken_for_completed() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (held_thread(cloud), cloud.agent());
        thread.send("is stopped");
        thread.stop();
        thread.set_sandbox(Sandbox::Stalled);
        let id = agent.tell(&thread, "not taken yet");
        assert_eq!(thread.status(), "idle");

        for asked in [&id, &thread.id] {
            let seen = agent.look(asked);
            assert_eq!(
                (&seen["completion_verified"], &seen["answer"]),
                (&json!(false), &Value::Null),
                "{seen}"
            );
        }
        let got =
            agent.call("thread_get", json!({ "thread_id": thread.id, "request_id": id })).ok();
        assert_eq!(got["completion_verified"], false);
        assert!(got["latest_available_output"]["text"].is_string());

        thread.set_sandbox(Sandbox::Ready);
        thread.complete("at last");
        if cloud.is_http() || cloud.is_newer() {
            assert_eq!(agent.sees(&id, "completed")["answer"]["text"], "at last");
            let got =
                agent.call("thread_get", json!({ "thread_id": thread.id, "request_id": id })).ok();
            assert_eq!(
                (&got["state"], &got["completion_verified"]),
                (&json!("completed"), &json!(true))
            );
        }
    });
}

#[test]
fn a_thread_id_stands_for_the_message_that_was_newest_when_the_wait_began() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (held_thread(cloud), cloud.agent());
        thread.send("running");
        thread.send("queued by the app");
        let waiting = agent.start("thread_wait", json!({ "ids": [thread.id] }));
        agent.progress(waiting);
        thread.send("later");
        thread.complete("first");
        thread.complete("the one waited for");

        let result = &agent.finish(waiting).ok()["results"][0];
        assert_eq!(
            (&result["answer"]["text"], &result["request_id"]),
            (&json!("the one waited for"), &Value::Null)
        );
    });
}

#[test]
fn a_spawn_is_proved_with_its_duration_and_tokens() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        let arguments = json!({ "request_id": new_request_id(), "prompt": "Go", "provider": "codex", "model": "m" });
        let spawned = agent.call("thread_spawn", arguments).ok();
        for id in [&spawned["request_id"], &spawned["thread_id"]] {
            let result = agent.wait(&text(id));
            assert_eq!(
                (&result["request_id"], &result["answer"]["text"]),
                (&spawned["request_id"], &json!(answer_to("Go")))
            );
            assert!(
                result["duration_ms"].is_u64() && result["tokens"]["total"].as_u64() > Some(0),
                "{result}"
            );
        }
    });
}

#[test]
fn any_ends_at_the_first_and_a_timeout_is_a_small_normal_result() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    let mut agent = cloud.agent();
    let (ids, threads): (Vec<_>, Vec<_>) =
        (0..50).map(|job| agent.spawn(&format!("job {job}"))).unzip();
    cloud.cloudroom.thread(&threads[0]).call_tool("bash", json!({}), "ok");

    let reply = agent.call("thread_wait", json!({ "ids": ids, "wait_ms": 50 }));
    assert_eq!(reply.ok()["timed_out"], true);
    assert!(reply.ok().to_string().len() < 50 * 200 && reply.text().len() < 50 * 200);
    eventually("the activity shows", || agent.look(&ids[0])["activity"] == "bash");

    let waiting = agent.start("thread_wait", json!({ "ids": ids, "until": "any" }));
    assert_eq!(agent.progress(waiting)["message"], "50 of 50 still under way");
    cloud.cloudroom.thread(&threads[7]).complete("seventh");
    let waited = agent.finish(waiting).ok();
    assert_eq!(
        (&waited["timed_out"], &waited["results"][8]["state"]),
        (&json!(false), &json!("running"))
    );
    assert_eq!(waited["results"][7]["answer"]["text"], "seventh");

    threads
        .iter()
        .filter(|id| **id != threads[7])
        .for_each(|id| cloud.cloudroom.thread(id).complete(&"\"`é\n".repeat(5000)));
    for count in [2, 10, 50] {
        let reply = agent.call("thread_wait", json!({ "ids": ids[..count] }));
        assert!(
            reply.ok().to_string().len() < 10_000 && reply.text().len() < 10_000,
            "{count} ids"
        );
        assert_eq!(reply.ok()["results"][1]["answer"]["truncated"], true);
    }
}

#[test]
fn a_long_answer_is_paged_whole() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let (id, answer) =
        (agent.tell(&thread, "write a lot"), "줄 하나\t\"quoted\" ```\n".repeat(2000));
    thread.complete(&answer);
    thread.send("and another turn follows");
    thread.complete("not this");

    let (mut read, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let reply = agent.call("thread_wait", json!({ "ids": [id], "offset": offset }));
        assert!(reply.text().len() < 10_000);
        let page = &reply.ok()["results"][0]["answer"];
        read += &text(&page["text"]);
        offset = page["next_offset"].clone();
    }
    assert_eq!(read, answer);
    for arguments in [
        json!({ "ids": [id], "offset": 1 }),
        json!({ "ids": [id, id], "offset": 3 }),
        json!({ "ids": [id], "offset": 9_999_999 }),
    ] {
        assert_eq!(agent.call("thread_wait", arguments).error()["field"], "offset");
    }
}

#[test]
fn a_bad_id_fails_alone() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        let private = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project("acme/private"));
        let theirs = cloud.agent_allowing("acme/private").tell(&private, "secret");
        let (good, _) = agent.spawn("fine");
        let ids =
            json!(["nonsense\n# x", new_request_id(), "thr_nosuch", private.id, theirs, good]);

        let reply = agent.call("thread_wait", json!({ "ids": ids }));
        let results = reply.ok()["results"].as_array().unwrap().clone();
        let missing = if cloud.is_http() { "cloudroom_rejected" } else { "cli_failed" };
        let codes = [
            "invalid_input",
            "unknown_id",
            missing,
            "repository_not_allowed",
            "repository_not_allowed",
        ];
        for (result, code) in results.iter().zip(codes) {
            assert_eq!(
                (&result["state"], &result["error_code"]),
                (&json!("unknown"), &json!(code)),
                "{result}"
            );
        }
        assert_eq!(results[5]["state"], "completed");
        assert!(!reply.text().contains("secret") && !reply.text().contains("\n# x"));
    });
}

#[test]
fn limits_are_named() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    for (arguments, field) in [
        (json!({ "ids": [] }), "ids"),
        (json!({ "ids": vec!["thr_a"; 51] }), "ids"),
        (json!({ "ids": ["thr_a"], "wait_ms": 50_001 }), "wait_ms"),
        (json!({ "ids": ["thr_a"], "until": "some" }), "until"),
    ] {
        assert_eq!(agent.call("thread_wait", arguments).error()["field"], field);
    }
}

#[test]
fn fifty_waiters_cost_no_more_reads_than_one() {
    let reads_with = |waiters: usize| {
        let cloud = Cloud::new();
        let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project("acme/w"));
        thread.set_turns(Turns::Hold);
        let mut agents: Vec<_> = (0..waiters).map(|_| cloud.agent_allowing("acme/w")).collect();
        let id = agents[0].tell(&thread, "work");
        eventually("the thread is quiet", || {
            cloud.cloudroom.forget_requests();
            agents[0].look(&id)["state"] == "running" && cloud.cloudroom.count_all() == 0
        });

        let waits: Vec<_> = agents
            .iter_mut()
            .map(|agent| agent.start("thread_wait", json!({ "ids": [id] })))
            .collect();
        agents.iter_mut().zip(&waits).for_each(|(agent, wait)| drop(agent.progress(*wait)));
        assert_eq!(cloud.cloudroom.count_all(), 0);
        thread.complete("done");
        for (agent, wait) in agents.iter_mut().zip(waits) {
            assert_eq!(agent.finish(wait).ok()["results"][0]["answer"]["text"], "done");
        }
        cloud.cloudroom.count(Route::Events)
    };
    // How a burst of change notices falls into readings differs from run to run: one or two, of two rounds at most.
    for waiters in [1, 50] {
        let reads = reads_with(waiters);
        assert!((1..=4).contains(&reads), "{waiters} waiters caused {reads} reads");
    }
}

#[test]
fn without_the_socket_only_what_is_awaited_is_polled() {
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = Cloud::with(transport, Variant::Newer);
        cloud.cloudroom.inject_always(Route::Socket, Fault::FailBefore(500, "internal_error"));
        let (awaited, ignored, mut agent) =
            (held_thread(&cloud), held_thread(&cloud), cloud.agent());
        agent.tell(&ignored, "nobody waits");
        let id = agent.tell(&awaited, "work");
        cloud.cloudroom.forget_requests();

        let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
        eventually("it has polled", || cloud.cloudroom.count(Route::Events) > 4);
        awaited.complete("polled");
        assert_eq!(agent.finish(waiting).ok()["results"][0]["answer"]["text"], "polled");
        assert!(
            cloud.cloudroom.requests().iter().all(|request| !request.uri.contains(&ignored.id))
        );
    }
}

#[test]
fn a_wait_rides_out_an_outage() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, "work");
    let waiting = agent.start("thread_wait", json!({ "ids": [id] }));
    agent.progress(waiting);

    cloud.cloudroom.down();
    eventually("it is known to be stale", || agent.look(&id)["stale"] == true);
    assert_eq!(agent.look(&id)["state"], "running");
    thread.complete("meanwhile");
    cloud.cloudroom.up();
    assert_eq!(agent.finish(waiting).ok()["results"][0]["answer"]["text"], "meanwhile");
}

#[test]
fn a_proved_ending_outlasts_the_cache_and_the_thread() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let id = agent.tell(&thread, "remember");
    agent.wait(&id);
    agent.get(&thread, 0);
    drop(agent);
    cloud.world.lose_cache();
    thread.delete();

    let result = cloud.agent().look(&id);
    assert_eq!(
        (&result["state"], &result["answer"]["text"]),
        (&json!("completed"), &json!(answer_to("remember")))
    );
}

#[test]
fn short_answers_stay_whole_among_many_long_ones() {
    let (cloud, long) = (Cloud::new(), "word ".repeat(2000));
    let mut agent = cloud.agent();
    let threads: Vec<_> = (0..36).map(|_| held_thread(&cloud)).collect();
    for (index, thread) in threads.iter().enumerate() {
        thread.send("work");
        thread.complete(if index == 0 { "Done." } else { &long });
    }
    for count in [2, 20, 36] {
        let ids: Vec<_> = threads[..count].iter().map(|thread| &thread.id).collect();
        let waited = agent.call("thread_wait", json!({ "ids": ids })).ok();
        assert_eq!(waited["results"][0]["answer"]["text"], "Done.", "among {count}");
    }
}

#[test]
fn a_wait_that_times_out_leaves_the_model_to_the_one_that_ends() {
    let cloud = Cloud::new();
    let (mut agent, thread) = (cloud.agent(), held_thread(&cloud));
    let id = agent.tell(&thread, "work");
    let waiting = agent.sees(&id, "running");
    assert_eq!((waiting.get("title"), waiting.get("model")), (None, None));
    thread.complete("done");
    assert!(agent.wait(&id)["model"].is_string());
}
