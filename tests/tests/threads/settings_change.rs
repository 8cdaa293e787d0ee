//! A tell that names a provider, model or reasoning level.

use crate::support::*;

fn other_model() -> Value {
    json!({"model": "gpt-7"})
}

fn nothing_was_sent(cloud: &Cloud) {
    assert_eq!(cloud.cloudroom.count(Route::Send), 0);
}

#[test]
fn omitted_settings_stay_as_they_are() {
    Cloud::each(|cloud| {
        let thread = codex_thread(cloud);
        assert_has(
            &cloud.agent().tell(&thread, json!({})).ok(),
            json!({
                "requested_execution": {"provider": "codex", "model": "gpt-6.1-sol", "reasoning_level": "low"},
                "settings_updated": false,
            }),
        );
        assert_eq!(cloud.cloudroom.count(Route::Update), 0);
        assert_eq!(thread.execution(), Execution::new("codex", "gpt-6.1-sol", "low"));
    });
}

#[test]
fn matching_settings_need_no_update_so_a_busy_thread_can_be_steered() {
    Cloud::each(|cloud| {
        let same = json!({"provider": "codex", "model": "gpt-6.1-sol", "reasoning_level": "low"});
        let steer = overlay(same, json!({"mode": "steer"}));
        let result = cloud.agent().tell(&busy(codex_thread(cloud)), steer).ok();
        assert_eq!(result["settings_updated"], false);
        assert_eq!(
            (cloud.cloudroom.count(Route::Update), cloud.cloudroom.times_ran("Go on")),
            (0, 1)
        );
    });
}

#[test]
fn a_change_is_applied_before_the_message_runs() {
    let cases = [
        (other_model(), Execution::new("codex", "gpt-7", "low"), true),
        (json!({"reasoning_level": "max"}), Execution::new("codex", "gpt-6.1-sol", "max"), false),
        (json!({"provider": "pi", "model": "a/b"}), Execution::new("pi", "a/b", "low"), true),
    ];
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        for (change, wanted, new_session) in cases.clone() {
            let thread = codex_thread(cloud);
            assert_has(
                &agent.tell(&thread, change).ok(),
                json!({
                    "requested_execution": {"provider": wanted.provider, "model": wanted.model, "reasoning_level": wanted.reasoning},
                    "settings_updated": true,
                    "native_session_may_have_changed": new_session,
                }),
            );
            let told = thread.instructions().pop().unwrap();
            assert_eq!((told.text.as_str(), told.execution), ("Go on", wanted));
        }
        let updates = cloud.cloudroom.requests_to(Route::Update);
        let providers: Value = updates.iter().map(|one| one.json()["providerId"].take()).collect();
        assert_eq!(providers, json!([null, null, "pi"]));
    });
}

#[test]
fn another_provider_needs_a_model() {
    Cloud::each(|cloud| {
        let reply = cloud.agent().tell(&codex_thread(cloud), json!({"provider": "pi"}));
        assert_mentions(&refused(reply, "invalid_input"), "model");
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn a_thread_in_error_can_be_switched() {
    Cloud::each(|cloud| {
        let thread = busy(codex_thread(cloud));
        thread.lose_process("Usage limit");
        assert_eq!(cloud.agent().tell(&thread, other_model()).ok()["settings_updated"], true);
    });
}

#[test]
fn a_busy_thread_or_a_paused_queue_blocks_a_change() {
    Cloud::each(|cloud| {
        let (running, paused) = (busy(codex_thread(cloud)), busy(codex_thread(cloud)));
        paused.send("Queued");
        paused.stop();
        let mut agent = cloud.agent();
        for thread in [running, paused] {
            let error = refused(agent.tell(&thread, other_model()), "settings_change_blocked");
            assert_has(&error, json!({"requested_execution": other_model()}));
            assert_eq!(error.get("phase"), None);
        }
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn an_open_or_unrecognised_interaction_blocks_a_change() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (codex_thread(cloud), cloud.agent());
        let interaction = thread.ask("plugin");
        for status in ["pending", "resolving", "something-new"] {
            thread.set_interaction_status(&interaction, status);
            let error = refused(agent.tell(&thread, other_model()), "settings_change_blocked");
            assert_has(&error, json!({"phase": "settings_preflight", "settings_updated": false}));
        }
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn finished_interactions_do_not_block_but_an_unreadable_list_does() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (codex_thread(cloud), cloud.agent());
        cloud
            .cloudroom
            .inject_always(Route::Interactions, Fault::Rewrite(|list| *list = json!({})));
        let error = refused(agent.tell(&thread, other_model()), "settings_change_blocked");
        assert_eq!(error["phase"], "settings_preflight");

        cloud.cloudroom.clear_faults();
        let finished =
            |list: &mut Value| *list = json!([{"status": "resolved"}, {"status": "interrupted"}]);
        cloud.cloudroom.inject_always(Route::Interactions, Fault::Rewrite(finished));
        assert_eq!(agent.tell(&thread, other_model()).ok()["settings_updated"], true);
    });
}

#[test]
fn a_change_needs_the_current_settings() {
    Cloud::each(|cloud| {
        cloud
            .cloudroom
            .inject_always(Route::CloudState, Fault::Rewrite(|state| *state = Value::Null));
        refused(cloud.agent().tell(&codex_thread(cloud), other_model()), "execution_unknown");
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn a_refused_update_sends_no_message() {
    Cloud::each(|cloud| {
        let error =
            cloud.agent().tell(&idle_thread(cloud), json!({"reasoning_level": "low"})).error();
        assert_has(
            &error,
            json!({
                "code": rejection(cloud),
                "phase": "settings_update",
                "settings_updated": false,
                "native_session_may_have_changed": false,
            }),
        );
        assert_mentions(&error, "fixed when it starts");
        nothing_was_sent(cloud);
    });
}

#[test]
fn an_update_that_does_not_hold_sends_no_message() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (codex_thread(cloud), cloud.agent());
        let gate = cloud.cloudroom.hold_reply(Route::Update);
        let call = agent.start("thread_tell", tell_arguments(&thread, other_model()));
        gate.wait_for_request();
        thread.switch_to(Execution::new("codex", "something-else", "low"));
        gate.release();

        assert_has(
            &refused(agent.finish(call), "settings_mismatch"),
            json!({
                "phase": "settings_verification",
                "settings_updated": true,
                "native_session_may_have_changed": true,
            }),
        );
        nothing_was_sent(cloud);
    });
}

#[test]
fn a_refused_message_still_reports_the_update_before_it() {
    Cloud::each(|cloud| {
        cloud.cloudroom.inject(Route::Send, Fault::FailBefore(409, "thread_busy"));
        assert_has(
            &cloud.agent().tell(&codex_thread(cloud), other_model()).error(),
            json!({
                "phase": "message_submission",
                "settings_updated": true,
                "native_session_may_have_changed": true,
            }),
        );
        assert_eq!(cloud.cloudroom.count(Route::Send), 1);
    });
}

#[test]
fn a_tell_goes_on_under_its_id_after_an_update_whose_reply_was_lost() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (codex_thread(cloud), cloud.agent());
        cloud.cloudroom.inject(Route::Update, Fault::DropReply);
        let arguments = overlay(other_model(), json!({"request_id": new_request_id()}));
        assert_eq!(agent.tell(&thread, arguments.clone()).error()["phase"], "settings_update");
        nothing_was_sent(cloud);

        agent.tell(&thread, arguments).ok();
        assert_eq!(
            (cloud.cloudroom.count(Route::Update), cloud.cloudroom.times_ran("Go on")),
            (1, 1)
        );
    });
}
