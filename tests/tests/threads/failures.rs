//! When Cloudroom is down, slow, or its answer is lost.

use std::fs;

use crate::support::*;

/// Long enough for a write to leave on a loaded machine.
const SHORT_TIMEOUT_MS: &str = "3000";

/// The older CLI cannot give a tell a key, so nothing about a lost one can be proved.
fn tells_have_keys(cloud: &Cloud) -> bool {
    cloud.is_http() || cloud.is_newer()
}

#[test]
fn with_cloudroom_down_every_call_says_so_and_works_once_it_is_back() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        cloud.cloudroom.down();
        // A call that waited for its deadline would outlast the harness's timeout.
        cloud.world.set("CLOUDROOM_TIMEOUT_MS", "120000");
        let (mut agent, id) = (cloud.agent_allowing(REPO), json!({"request_id": new_request_id()}));
        for reply in [
            agent.spawn(id.clone()),
            agent.spawn(json!({"github_repo": REPO})),
            agent.tell(&thread, json!({})),
            agent.get(&thread, json!({})),
            agent.stop(&thread, json!({})),
        ] {
            refused(reply, "cloudroom_unreachable");
        }

        cloud.cloudroom.up();
        assert_eq!(agent.spawn(id).ok()["replayed"], false);
        agent.tell(&thread, json!({})).ok();
        assert_eq!(
            (cloud.cloudroom.times_ran("Begin"), cloud.cloudroom.times_ran("Go on")),
            (1, 1)
        );
    });
}

#[test]
fn a_write_right_after_cloudroom_went_down_is_not_left_in_doubt() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        agent.spawn(json!({})).ok();
        cloud.cloudroom.down();
        refused(agent.spawn(json!({})), "cloudroom_unreachable");
    });
}

#[test]
fn a_spawn_runs_once_whichever_way_its_exchange_breaks() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        for fault in breakages() {
            let prompt = format!("{fault:?}");
            let arguments = json!({"prompt": prompt, "request_id": new_request_id()});
            cloud.cloudroom.inject(Route::Spawn, fault);
            assert_honest(cloud, agent.spawn(arguments.clone()), &prompt);
            agent.spawn(arguments).ok();
            assert_eq!(cloud.cloudroom.times_ran(&prompt), 1, "{prompt}");
        }
    });
}

#[test]
fn a_tell_runs_once_whichever_way_its_exchange_breaks() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        for fault in breakages() {
            let prompt = format!("{fault:?}");
            let arguments = json!({"prompt": prompt, "request_id": new_request_id()});
            cloud.cloudroom.inject(Route::Send, fault);
            assert_honest(cloud, agent.tell(&thread, arguments.clone()), &prompt);

            let sends = cloud.cloudroom.count(Route::Send);
            let again = agent.tell(&thread, arguments);
            if tells_have_keys(cloud) {
                again.ok();
                assert_eq!(cloud.cloudroom.times_ran(&prompt), 1, "{prompt}");
            } else {
                in_doubt(again);
                assert_eq!(cloud.cloudroom.count(Route::Send), sends, "{prompt}");
            }
        }
    });
}

fn breakages() -> [Fault; 6] {
    [
        Fault::DropRequest,
        Fault::DropReply,
        Fault::FailBefore(503, "cloudroom_unavailable"),
        Fault::FailAfter(503, "cloudroom_unavailable"),
        Fault::FailAfter(500, "internal_error"),
        Fault::Garbage,
    ]
}

/// Checks that success means that the prompt ran, and a definite error that it did not.
#[track_caller]
fn assert_honest(cloud: &Cloud, reply: Reply, prompt: &str) {
    let runs = cloud.cloudroom.times_ran(prompt);
    if !reply.is_error() {
        assert_eq!(runs, 1, "{prompt} was acknowledged");
    } else if reply.error()["outcome_unknown"] == false {
        assert_eq!(runs, 0, "{prompt} was denied: {:#}", reply.error());
    } else {
        in_doubt(reply);
    }
}

#[test]
fn a_lost_steer_or_compact_is_not_sent_again() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (busy(codex_thread(cloud)), cloud.agent());
        for (prompt, mode) in [("Left", "steer"), ("/compact", "queue")] {
            let arguments = json!({"prompt": prompt, "mode": mode, "request_id": new_request_id()});
            cloud.cloudroom.inject(Route::Send, Fault::DropReply);
            let first = agent.tell(&thread, arguments.clone());
            thread.finish();
            assert_honest(cloud, first, prompt);
            assert_honest(cloud, agent.tell(&thread, arguments), prompt);
            assert_eq!(cloud.cloudroom.times_ran(prompt), 1);
        }
    });
}

#[test]
fn a_message_that_was_saved_and_then_answered_with_an_error_is_not_denied() {
    Cloud::each(|cloud| {
        let thread = busy(idle_thread(cloud));
        thread.lose_process("Crashed");
        thread.set_sandbox(Sandbox::Unreachable);
        let reply = cloud.agent().tell(&thread, json!({}));
        thread.set_sandbox(Sandbox::Ready);
        assert_honest(cloud, reply, "Go on");
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 1);
    });
}

#[test]
fn a_write_that_outlasts_the_deadline_is_in_doubt_and_a_retry_finds_it() {
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = Cloud::with(transport, Variant::Newer);
        let (thread, gate) = (idle_thread(&cloud), cloud.cloudroom.hold_reply(Route::Send));
        let mut hasty = cloud.world.launch().env("CLOUDROOM_TIMEOUT_MS", SHORT_TIMEOUT_MS).start();
        let error = in_doubt(hasty.tell(&thread, json!({})));
        assert_has(&error, json!({"code": "timeout", "phase": "message_submission"}));
        gate.release();

        cloud.agent().tell(&thread, json!({"request_id": error["request_id"]})).ok();
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 1);
    }
}

#[test]
fn a_deadline_that_passes_before_the_write_leaves_no_doubt() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        cloud.cloudroom.inject_always(Route::GetThread, Fault::DelayReply(roomd_tests::DEADLINE));
        let mut hasty = cloud.world.launch().env("CLOUDROOM_TIMEOUT_MS", "200").start();
        refused(hasty.tell(&thread, json!({})), "timeout");
        refused(hasty.get(&thread, json!({})), "timeout");
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn a_write_that_has_left_outlives_its_agent_and_leaves_no_lock() {
    Cloud::each(|cloud| {
        let (thread, gate) = (idle_thread(cloud), cloud.cloudroom.hold_request(Route::Send));
        let (mut doomed, mut survivor) = (cloud.agent(), cloud.agent());
        let arguments = json!({"request_id": new_request_id()});
        doomed.start("thread_tell", tell_arguments(&thread, arguments.clone()));
        gate.wait_for_request();
        doomed.kill();
        gate.release();

        assert_eq!(survivor.tell(&thread, arguments).ok()["replayed"], true);
        survivor.tell(&thread, json!({"prompt": "Next"})).ok();
        assert_eq!((cloud.cloudroom.times_ran("Go on"), cloud.cloudroom.times_ran("Next")), (1, 1));
    });
}

#[test]
fn the_log_holds_no_prompt_token_or_environment() {
    Cloud::each(|cloud| {
        cloud.world.set("DEPLOY_KEY", "sesame-variable");
        let mut agent = cloud.agent_allowing(REPO);
        let secret = json!({"prompt": "sesame-prompt"});
        let spawn = agent.spawn(overlay(secret.clone(), json!({"github_repo": REPO})));
        let thread = spawned(cloud, &spawn.ok());
        for fault in breakages() {
            cloud.cloudroom.inject(Route::Send, fault);
            agent.tell(&thread, overlay(secret.clone(), json!({"request_id": new_request_id()})));
        }
        agent.tell(&thread, json!({"prompt": "sesame-prompt\0"})).error();
        agent.send_raw("{\"sesame-prompt\n");
        let shown = agent.get(&thread, json!({})).text();
        agent.kill();
        cloud.world.terminate_daemon();

        let log = fs::read_to_string(cloud.world.paths().log()).unwrap();
        assert!(!log.is_empty() && !log.contains("sesame"), "{log}");
        for token in cloud.cloudroom.tokens() {
            assert!(!log.contains(&token) && !shown.contains(&token), "{log}");
        }
    });
}

#[test]
fn a_lost_steer_that_cloudroom_queued_under_another_key_is_found() {
    for (transport, variant) in [
        (Transport::Http, Variant::Older),
        (Transport::Http, Variant::Newer),
        (Transport::Cli, Variant::Newer),
    ] {
        let cloud = Cloud::with(transport, variant);
        let (thread, mut agent) = (busy(idle_thread(&cloud)), cloud.agent());
        cloud.cloudroom.set_steers(Steers::Refuse);
        cloud.cloudroom.inject(Route::Send, Fault::DropReply);
        let steer = json!({"mode": "steer", "request_id": new_request_id()});
        agent.tell(&thread, steer.clone());
        assert_eq!(agent.tell(&thread, steer).ok()["replayed"], true);
        assert_eq!(thread.waiting(), ["Go on"]);
    }
}

#[test]
fn a_lost_spawn_is_not_sent_again_once_a_switch_has_voided_its_key() {
    Cloud::each(|cloud| {
        let (mut agent, id) = (cloud.agent(), json!({"request_id": new_request_id()}));
        cloud.cloudroom.inject(Route::Spawn, Fault::FailAfter(503, "cloudroom_unavailable"));
        in_doubt(agent.spawn(id.clone()));
        agent.tell(&cloud.cloudroom.threads()[0], json!({"model": "gpt-7"})).ok();
        assert_honest(cloud, agent.spawn(id), "Begin");
        assert_eq!(cloud.cloudroom.threads().len(), 1);
    });
}

#[test]
fn a_lost_spawn_is_not_denied_once_its_model_was_changed_in_place() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let arguments =
        json!({"provider": "claude-code", "model": "a", "request_id": new_request_id()});
    cloud.cloudroom.inject(Route::Spawn, Fault::DropReply);
    in_doubt(agent.spawn(arguments.clone()));
    agent.tell(&cloud.cloudroom.threads()[0], json!({"model": "b"})).ok();
    assert_honest(&cloud, agent.spawn(arguments), "Begin");
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}

#[test]
fn a_lost_spawn_is_not_sent_again_after_its_thread_was_switched_and_archived() {
    Cloud::each(|cloud| {
        let (mut agent, id) = (cloud.agent(), json!({"request_id": new_request_id()}));
        cloud.cloudroom.inject(Route::Spawn, Fault::FailAfter(503, "cloudroom_unavailable"));
        in_doubt(agent.spawn(id.clone()));
        let thread = cloud.cloudroom.threads().remove(0);
        agent.tell(&thread, json!({"model": "gpt-7"})).ok();
        thread.archive();
        agent.spawn(id);
        assert_eq!(cloud.cloudroom.threads().len(), 1);
    });
}
