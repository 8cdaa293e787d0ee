//! The same words, said again after a call that got no answer. Once the agent has read how the
//! first request ended, or the thread has moved on, they are a new instruction.

use roomd_tests::cloudroom::{Fault, Route};

use crate::*;

const TEXT: &str = "Run the tests";

#[test]
fn tell_whose_answer_was_read_is_over() {
    Cloud::each(|cloud| {
        for reader in [WAIT, GET] {
            let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
            let call = tell_without_id(&thread, reader);
            cancel_after_sending(cloud, &mut agent, Route::Send, TELL, &call);
            read_answer(&mut agent, reader, &thread.id);

            assert_eq!(agent.call(TELL, call).ok()["replayed"], false);
            assert_eq!(cloud.cloudroom.times_ran(reader), 2);
        }
    });
}

#[test]
fn spawn_whose_answer_was_read_is_over() {
    Cloud::each(|cloud| {
        let (call, mut agent) = (json!({ "prompt": TEXT }), cloud.agent());
        let first = cancel_after_sending(cloud, &mut agent, Route::Spawn, SPAWN, &call);
        read_answer(&mut agent, WAIT, first["target"].as_str().unwrap());

        assert_ne!(agent.call(SPAWN, call).ok()["thread_id"], first["target"]);
        assert_eq!(cloud.cloudroom.times_ran(TEXT), 2);
    });
}

#[test]
fn tell_whose_reply_was_lost_and_whose_answer_was_read_is_over() {
    let cloud = Cloud::new();
    let (call, mut agent) = (tell_without_id(&idle_thread(&cloud), TEXT), cloud.agent());
    cloud.cloudroom.inject(Route::Send, Fault::DropReply);
    let id = agent.call(TELL, call.clone()).error()["request_id"].take();
    read_answer(&mut agent, WAIT, id.as_str().unwrap());

    assert_eq!(agent.call(TELL, with(call.clone(), "request_id", id)).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 1);

    cloud.cloudroom.inject(Route::Send, Fault::DropReply);
    let id = agent.call(TELL, call.clone()).error()["request_id"].take();
    read_answer(&mut agent, WAIT, id.as_str().unwrap());
    assert_eq!(agent.call(TELL, call).ok()["replayed"], false);
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 3);
}

#[test]
fn tell_that_a_message_from_the_app_followed_is_over() {
    Cloud::each(|cloud| {
        for (thread, text) in [(idle_thread(cloud), "Idle"), (busy_thread(cloud), "Busy")] {
            let (call, mut agent) = (tell_without_id(&thread, text), cloud.agent());
            cancel_after_sending(cloud, &mut agent, Route::Send, TELL, &call);
            thread.send("Now change the schema");

            assert_eq!(agent.call(TELL, call).ok()["replayed"], false, "{text}");
            assert_eq!(times_sent(&thread, text), 2, "{text}");
        }
    });
}

#[test]
fn retry_is_delivered_once_whatever_came_before_it() {
    Cloud::each(|cloud| {
        let with_queue = busy_thread(cloud);
        with_queue.send("Queued earlier");
        for thread in [idle_thread(cloud), busy_thread(cloud), with_queue] {
            let (call, mut agent) = (tell_without_id(&thread, TEXT), cloud.agent());
            cancel_after_sending(cloud, &mut agent, Route::Send, TELL, &call);
            if thread.running_turn().is_some() {
                thread.finish();
            }

            assert_eq!(agent.call(TELL, call).ok()["replayed"], true);
            assert_eq!(times_sent(&thread, TEXT), 1);
        }
    });
}

#[test]
fn retry_is_delivered_once_after_a_look_at_the_running_turn() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    thread.set_turns(Turns::Hold);
    let call = tell_without_id(&thread, TEXT);
    cancel_after_sending(&cloud, &mut agent, Route::Send, TELL, &call);
    assert_eq!(agent.call(GET, json!({ "thread_id": thread.id })).ok()["state"], "running");
    thread.finish();

    assert_eq!(agent.call(TELL, call).ok()["replayed"], true);
    assert_eq!(times_sent(&thread, TEXT), 1);
}

#[test]
fn retry_is_delivered_once_after_someone_else_read_the_answer() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    let call = tell_without_id(&thread, TEXT);
    cancel_after_sending(&cloud, &mut agent, Route::Send, TELL, &call);
    read_answer(&mut cloud.world.launch().name("another-agent").start(), WAIT, &thread.id);
    cloud.world.roomd(&["wait", &thread.id]).ok();

    assert_eq!(agent.call(TELL, call).ok()["replayed"], true);
    assert_eq!(times_sent(&thread, TEXT), 1);
}

#[test]
fn spawn_without_an_id_is_retried_once_and_repeated_after_its_result() {
    Cloud::each(|cloud| {
        let (call, mut agent) = (json!({ "prompt": TEXT }), cloud.agent());
        let first = cancel_after_sending(cloud, &mut agent, Route::Spawn, SPAWN, &call);
        assert_eq!(agent.call(SPAWN, call.clone()).ok()["request_id"], first["request_id"]);
        assert_eq!(cloud.cloudroom.times_ran(TEXT), 1);

        assert_eq!(agent.call(SPAWN, call).ok()["replayed"], false);
        assert_eq!(cloud.cloudroom.times_ran(TEXT), 2);
    });
}

#[test]
fn spawn_without_an_id_starts_one_thread_through_a_crash() {
    let (cloud, call) = (Cloud::new(), json!({ "prompt": TEXT }));
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Spawn), SPAWN, &call);
    cloud.agent().call(SPAWN, call).ok();
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}

#[test]
fn replay_says_when_the_request_was_first_made() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    for (tool, call) in [(SPAWN, spawn(TEXT)), (TELL, tell(&thread, TEXT)), (STOP, stop(&thread))] {
        let first = agent.call(tool, call.clone()).ok();
        assert_eq!(first.get("first_made_at"), None);
        age_journal(&cloud.world, 3 * 24 * 60);

        let replay = agent.call(tool, call.clone()).ok();
        let entry = await_stage(&cloud.world, &call, "done");
        assert_eq!(replay["first_made_at"], entry["created_at"], "{tool}");
        let note = replay["note"].as_str().unwrap();
        assert!(!note.contains("not finished"), "{note}");
        assert!(tool == STOP || note.contains("first made at 20"), "{note}");
    }
}

/// Cancels a call that Cloudroom has acted on. Gives its entry, once the outcome is journaled.
fn cancel_after_sending(
    cloud: &Cloud,
    agent: &mut Agent,
    route: Route,
    tool: &str,
    call: &Value,
) -> Value {
    let gate = cloud.cloudroom.hold_reply(route);
    let open = agent.start(tool, call.clone());
    gate.wait_for_request();
    agent.cancel(open);
    // Its answer shows that the daemon has read the cancellation.
    agent.tools();
    gate.release();
    let entry = cloud.world.get("/v1/requests").json()["requests"][0].take();
    let entry = await_stage(&cloud.world, &entry, "done");
    await_free_locks(&cloud.world);
    entry
}

fn read_answer(agent: &mut Agent, tool: &str, id: &str) {
    eventually("the agent reads that it completed", || {
        let result = match tool {
            WAIT => agent.call(WAIT, json!({ "ids": [id] })).ok()["results"][0].take(),
            _ => agent.call(GET, json!({ "thread_id": id })).ok(),
        };
        result["state"] == "completed"
    });
}

fn times_sent(thread: &CloudThread, text: &str) -> usize {
    thread.instructions().iter().filter(|instruction| instruction.text == text).count()
}
