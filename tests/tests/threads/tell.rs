//! `thread_tell`, without a change of settings.

use crate::support::*;

#[test]
fn a_tell_to_an_idle_thread_is_sent() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        thread.set_turns(Turns::Hold);
        let result = cloud.agent().tell(&thread, json!({})).ok();
        assert_has(
            &result,
            json!({
                "thread_id": thread.id,
                "replayed": false,
                "github_repo": null,
                "delivery": {"ok": true, "threadId": thread.id, "delivery": "sent"},
                "requested_execution": {"provider": "acp-devin", "model": "gpt-6-1-sol-high", "reasoning_level": "high"},
                "settings_updated": false,
                "native_session_may_have_changed": false,
                "queued_messages_resumed": 0,
                "completion_verified": false,
            }),
        );
        assert!(result["note"].is_string());
        assert!(uuid::Uuid::parse_str(result["request_id"].as_str().unwrap()).is_ok());
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 1);
    });
}

#[test]
fn a_tell_carries_its_id_as_32_hex_digits_and_no_model() {
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = Cloud::with(transport, Variant::Newer);
        let id = new_request_id();
        let more = json!({"request_id": id.to_uppercase(), "model": "gpt-6-1-sol-high"});
        cloud.agent().tell(&idle_thread(&cloud), more).ok();
        let sent = cloud.cloudroom.requests_to(Route::Send)[0].json();
        assert_eq!((&sent["requestId"], sent.get("model")), (&json!(id.replace('-', "")), None));
    }
}

#[test]
fn queue_and_auto_wait_behind_a_running_turn() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (busy(idle_thread(cloud)), cloud.agent());
        for more in [json!({"prompt": "a"}), json!({"prompt": "b", "mode": "auto"})] {
            let result = agent.tell(&thread, more).ok();
            assert_has(
                &result,
                json!({"delivery": {"delivery": "queued"}, "queued_messages_resumed": 0}),
            );
            assert!(result["delivery"]["queuedMessage"]["id"].is_string());
        }
        assert_eq!(thread.waiting(), ["a", "b"]);
    });
}

#[test]
fn a_steer_joins_the_running_turn() {
    Cloud::each(|cloud| {
        let thread = busy(idle_thread(cloud));
        let result = cloud.agent().tell(&thread, json!({"mode": "steer"})).ok();
        assert_eq!(result["delivery"]["delivery"], "sent");
        let steer = thread.instructions().pop().unwrap();
        assert_eq!((steer.kind, steer.turn_id), (Kind::Steer, thread.running_turn()));
    });
}

#[test]
fn a_steer_that_the_agent_cannot_take_is_refused() {
    Cloud::each(|cloud| {
        cloud.cloudroom.edit_catalog(|all| all.iter_mut().for_each(|one| one.can_steer = false));
        let execution = Execution::new("acp-cursor", "demo", "high");
        let thread = cloud.cloudroom.add_thread_with(NewThread { execution, ..Default::default() });
        let error = cloud.agent().tell(&thread, json!({"mode": "steer"})).error();
        assert_has(
            &error,
            json!({
                "code": rejection(cloud),
                "phase": "message_submission",
                "settings_updated": false,
                "native_session_may_have_changed": false,
            }),
        );
        if cloud.is_http() {
            let upstream = json!({"upstream_code": "cloudroom_unsupported", "http_status": 409});
            assert_has(&error, overlay(upstream, json!({"outcome_unknown": false})));
        }
        assert_eq!(
            (cloud.cloudroom.count(Route::Send), cloud.cloudroom.times_ran("Go on")),
            (1, 0)
        );
    });
}

#[test]
fn a_tell_waits_for_a_thread_that_is_still_starting() {
    Cloud::each(|cloud| {
        cloud.cloudroom.set_starts(Starts::Hold);
        let mut agent = cloud.agent();
        let thread = spawned(cloud, &agent.spawn(json!({})).ok());
        assert_eq!(agent.tell(&thread, json!({})).ok()["delivery"]["delivery"], "queued");
        cloud.cloudroom.set_starts(Starts::Succeed);
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 1);
    });
}

#[test]
fn a_tell_revives_a_thread_in_error_or_asleep() {
    Cloud::each(|cloud| {
        let (crashed, asleep) = (busy(idle_thread(cloud)), idle_thread(cloud));
        crashed.lose_process("Out of memory");
        asleep.set_sandbox(Sandbox::Asleep);
        let mut agent = cloud.agent();
        agent.tell(&crashed, json!({})).ok();
        agent.tell(&asleep, json!({})).ok();
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 2);
    });
}

#[test]
fn an_archived_thread_can_be_read_but_not_told_or_stopped() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        agent.get(&thread, json!({})).ok();
        thread.archive();
        let error = refused(agent.tell(&thread, json!({})), "thread_not_writable");
        assert!(error["request_id"].is_string() && error.get("phase").is_none(), "{error:#}");
        refused(agent.stop(&thread, json!({})), "thread_not_writable");
        agent.get(&thread, json!({})).ok();
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn an_unknown_or_deleted_thread_is_not_written_to() {
    Cloud::each(|cloud| {
        let (deleted, mut agent) = (idle_thread(cloud), cloud.agent());
        deleted.delete();
        for more in [json!({}), json!({"thread_id": "thr_nosuchthread"})] {
            refused(agent.tell(&deleted, more.clone()), rejection(cloud));
            refused(agent.get(&deleted, more.clone()), rejection(cloud));
            refused(agent.stop(&deleted, more), rejection(cloud));
        }
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}
