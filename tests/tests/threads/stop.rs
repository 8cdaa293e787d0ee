//! `thread_stop`, and the queue that it leaves behind.

use crate::support::*;

/// A busy thread with `a` and `b` queued by this agent, and the request id of `a`.
fn thread_with_queue(cloud: &Cloud, agent: &mut Agent) -> (CloudThread, Value) {
    let thread = busy(idle_thread(cloud));
    let first = agent.tell(&thread, json!({"prompt": "a"})).ok()["request_id"].take();
    agent.tell(&thread, json!({"prompt": "b"})).ok();
    (thread, first)
}

#[test]
fn a_stop_interrupts_the_running_turn() {
    Cloud::each(|cloud| {
        let thread = busy(cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO)));
        let result = cloud.agent_allowing(REPO).stop(&thread, json!({})).ok();
        assert_has(
            &result,
            json!({
                "thread_id": thread.id,
                "github_repo": REPO,
                "result": {"ok": true, "threadId": thread.id},
                "replayed": false,
                "queued_messages_kept": 0,
                "queued_messages_cancelled": 0,
            }),
        );
        assert!(result["note"].is_string() && result["request_id"].is_string());
        assert_eq!(thread.instructions().pop().unwrap().fate, Fate::Interrupted);
    });
}

#[test]
fn a_stop_keeps_the_queue_and_the_next_tell_says_that_it_resumed_it() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        let (thread, _) = thread_with_queue(cloud, &mut agent);
        let stopped = agent.stop(&thread, json!({})).ok();
        assert_has(&stopped, json!({"queued_messages_kept": 2, "queued_messages_cancelled": 0}));
        assert_eq!(thread.waiting(), ["a", "b"]);

        thread.set_turns(Turns::Instant);
        assert_eq!(agent.tell(&thread, json!({})).ok()["queued_messages_resumed"], 2);
        assert_eq!((cloud.cloudroom.times_ran("a"), cloud.cloudroom.times_ran("b")), (1, 1));
        assert_eq!(agent.tell(&thread, json!({})).ok()["queued_messages_resumed"], 0);
    });
}

#[test]
fn clear_queue_cancels_every_queued_message_without_letting_one_start() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let mut agent = cloud.agent();
        let (thread, _) = thread_with_queue(cloud, &mut agent);
        thread.send("From the app");
        let stopped = agent.stop(&thread, json!({"clear_queue": true})).ok();
        assert_has(&stopped, json!({"queued_messages_kept": 0, "queued_messages_cancelled": 3}));

        assert_eq!(agent.tell(&thread, json!({})).ok()["queued_messages_resumed"], 0);
        let fates: Vec<_> = thread.instructions().iter().map(|one| one.fate).collect();
        use Fate::*;
        assert_eq!(fates, [Completed, Interrupted, Cancelled, Cancelled, Cancelled, Running]);
    });
}

#[test]
fn clear_queue_also_reaches_messages_that_the_sandbox_has_not_taken() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let (thread, mut agent) = (busy(idle_thread(cloud)), cloud.agent());
        thread.set_sandbox(Sandbox::Stalled);
        agent.tell(&thread, json!({})).ok();
        let stopped = agent.stop(&thread, json!({"clear_queue": true})).ok();
        assert_has(&stopped, json!({"queued_messages_kept": 0, "queued_messages_cancelled": 1}));
        assert!(thread.waiting().is_empty());
    });
}

#[test]
fn cancel_request_withdraws_one_message_and_leaves_the_turn_running() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let mut agent = cloud.agent();
        let (thread, first) = thread_with_queue(cloud, &mut agent);
        let result = agent.stop(&thread, json!({"cancel_request": first})).ok();
        assert_has(&result, json!({"queued_messages_kept": 1, "queued_messages_cancelled": 1}));
        assert_eq!(thread.waiting(), ["b"]);
        assert!(thread.running_turn().is_some() && cloud.cloudroom.stops().is_empty());
    });
}

#[test]
fn cancel_request_stops_nothing_if_its_message_is_not_queued() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let mut agent = cloud.agent();
        let (thread, first) = thread_with_queue(cloud, &mut agent);
        let (_, elsewhere) = thread_with_queue(cloud, &mut agent);
        thread.finish();
        for id in [first, elsewhere, json!(new_request_id())] {
            let error = agent.stop(&thread, json!({"cancel_request": id})).error();
            assert_eq!(error["outcome_unknown"], false);
        }
        assert!(cloud.cloudroom.instructions().iter().all(|one| one.fate != Fate::Cancelled));
        assert!(cloud.cloudroom.stops().is_empty());
    });
}

#[test]
fn clear_queue_and_cancel_request_exclude_each_other() {
    let cloud = Cloud::new();
    let both = json!({"clear_queue": true, "cancel_request": new_request_id()});
    refused(cloud.agent().stop(&idle_thread(&cloud), both), "invalid_input");
    assert_eq!(cloud.cloudroom.count_all(), 0);
}

#[test]
fn the_cli_cannot_cancel_and_says_so_before_it_stops_anything() {
    Cloud::each_variant(Transport::Cli, |cloud| {
        let mut agent = cloud.agent();
        let (thread, first) = thread_with_queue(cloud, &mut agent);
        for more in [json!({"clear_queue": true}), json!({"cancel_request": first})] {
            refused(agent.stop(&thread, more), "unsupported_by_transport");
        }
        assert!(cloud.cloudroom.stops().is_empty());
    });
}

#[test]
fn a_repeated_stop_does_not_hit_a_later_turn() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (busy(idle_thread(cloud)), cloud.agent());
        let id = json!({"request_id": new_request_id()});
        agent.stop(&thread, id.clone()).ok();
        thread.send("Later work");
        assert_eq!(agent.stop(&thread, id).ok()["replayed"], true);
        assert!(thread.running_turn().is_some());

        assert_eq!(agent.stop(&thread, json!({})).ok()["replayed"], false);
        assert_eq!(thread.running_turn(), None);
    });
}

#[test]
fn a_stop_whose_reply_was_lost_is_not_sent_at_a_later_turn() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (busy(idle_thread(cloud)), cloud.agent());
        let id = json!({"request_id": new_request_id()});
        cloud.cloudroom.inject(Route::Stop, Fault::DropReply);
        agent.stop(&thread, id.clone());
        thread.send("Later work");
        agent.stop(&thread, id);
        assert_eq!(cloud.cloudroom.stops().len(), 1);
    });
}

#[test]
fn a_stop_that_may_not_have_reached_the_sandbox_stays_an_error() {
    Cloud::each(|cloud| {
        let thread = busy(idle_thread(cloud));
        thread.set_sandbox(Sandbox::Unreachable);
        in_doubt(cloud.agent().stop(&thread, json!({})));
        assert_eq!(cloud.cloudroom.count(Route::Stop), 1);
    });
}

#[test]
fn clear_queue_fails_if_a_cancel_does_and_its_repeat_finishes_the_work() {
    Cloud::each_variant(Transport::Http, |cloud| {
        for (status, failures) in [(500, 2), (500, 1), (403, 2)] {
            let mut agent = cloud.agent();
            let (thread, _) = thread_with_queue(cloud, &mut agent);
            cloud.cloudroom.forget_requests();
            for _ in 0..failures {
                cloud.cloudroom.inject(Route::CancelQueued, Fault::FailBefore(status, "refused"));
            }
            let error = in_doubt(agent.stop(&thread, json!({"clear_queue": true})));
            assert_has(&error, json!({"http_status": status, "queued_messages_kept": failures}));
            assert_mentions(&error, "The stop was accepted");
            assert_eq!(thread.waiting().len(), failures);

            let repeat = json!({"clear_queue": true, "request_id": error["request_id"]});
            let stopped = agent.stop(&thread, repeat).ok();
            assert_has(
                &stopped,
                json!({"queued_messages_kept": 0, "queued_messages_cancelled": 2}),
            );
            assert!(thread.waiting().is_empty());
            assert_eq!(cloud.cloudroom.count(Route::Stop), 1);
        }
    });
}

#[test]
fn clear_queue_fails_if_the_queue_cannot_be_read_after_the_stop() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (busy(idle_thread(&cloud)), cloud.agent());
    let call = json!({"thread_id": thread.id, "clear_queue": true, "request_id": new_request_id()});
    let gate = cloud.cloudroom.hold_request(Route::Stop);
    let open = agent.start("thread_stop", call.clone());
    gate.wait_for_request();
    thread.send("Slipped in");
    cloud.cloudroom.inject_always(Route::ListQueue, Fault::FailBefore(500, "internal_error"));
    gate.release();
    assert_mentions(&in_doubt(agent.finish(open)), "The stop was accepted");

    cloud.cloudroom.clear_faults();
    assert_eq!(agent.call("thread_stop", call).ok()["queued_messages_cancelled"], 1);
    assert!(thread.waiting().is_empty());
}

#[test]
fn clear_queue_says_when_it_came_too_late_for_a_message() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let (thread, _) = thread_with_queue(&cloud, &mut agent);
    cloud.cloudroom.inject(Route::CancelQueued, Fault::FailAfter(409, "queued_message_started"));
    let stopped = agent.stop(&thread, json!({"clear_queue": true})).ok();
    assert_has(&stopped, json!({"queued_messages_cancelled": 1, "queued_messages_missed": 1}));
    assert!(stopped["note"].as_str().unwrap().contains("may have run"));
}
