//! Repeating a request under its id.

use crate::support::*;

fn fresh_id() -> Value {
    json!({"request_id": new_request_id()})
}

#[track_caller]
fn assert_replay(again: Reply, first: &Value) {
    let again = again.ok();
    assert_eq!(again["replayed"], true);
    for field in ["request_id", "thread_id", "requested_execution", "delivery", "settings_updated"]
    {
        assert_eq!(again[field], first[field], "{field}");
    }
}

#[test]
fn a_repeated_spawn_runs_once_also_after_a_restart_and_a_model_switch() {
    Cloud::each(|cloud| {
        let (mut agent, id) = (cloud.agent(), fresh_id());
        let first = agent.spawn(id.clone()).ok();
        assert_replay(agent.spawn(id.clone()), &first);

        cloud.world.kill_daemon();
        assert_replay(agent.spawn(id.clone()), &first);

        agent.tell(&spawned(cloud, &first), json!({"model": "gpt-7"})).ok();
        assert_replay(cloud.world.launch().name("another").start().spawn(id), &first);
        assert_eq!((cloud.cloudroom.threads().len(), cloud.cloudroom.times_ran("Begin")), (1, 1));
    });
}

#[test]
fn a_repeated_tell_runs_once_also_after_a_restart_and_a_model_switch() {
    Cloud::each(|cloud| {
        let (thread, mut agent, id) = (idle_thread(cloud), cloud.agent(), fresh_id());
        let first = agent.tell(&thread, id.clone()).ok();
        assert_replay(agent.tell(&thread, id.clone()), &first);

        cloud.world.kill_daemon();
        assert_replay(agent.tell(&thread, id.clone()), &first);

        thread.switch_to(Execution::new("codex", "gpt-7", "low"));
        assert_replay(cloud.world.launch().name("another").start().tell(&thread, id), &first);
        assert_eq!(
            (cloud.cloudroom.count(Route::Send), cloud.cloudroom.times_ran("Go on")),
            (1, 1)
        );
    });
}

#[test]
fn a_repeated_tell_does_not_switch_the_model_back() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        let arguments = overlay(fresh_id(), json!({"model": "gpt-7"}));
        let first = agent.tell(&thread, arguments.clone()).ok();
        thread.switch_to(Execution::default());
        assert_replay(agent.tell(&thread, arguments), &first);
        assert_eq!(thread.execution(), Execution::default());
    });
}

#[test]
fn an_id_that_roomd_made_replays_too_in_either_case() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    let id = agent.tell(&thread, json!({})).ok()["request_id"].as_str().unwrap().to_uppercase();
    assert_eq!(agent.tell(&thread, json!({"request_id": id})).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.times_ran("Go on"), 1);
}

#[test]
fn what_cloudroom_does_not_deduplicate_runs_once_all_the_same() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (busy(codex_thread(cloud)), cloud.agent());
        let steer = overlay(fresh_id(), json!({"prompt": "Left", "mode": "steer"}));
        let compact = overlay(fresh_id(), json!({"prompt": "/compact"}));
        for arguments in [steer, compact] {
            let first = agent.tell(&thread, arguments.clone()).ok();
            thread.finish();
            assert_replay(agent.tell(&thread, arguments), &first);
        }
        assert_eq!(
            (cloud.cloudroom.times_ran("Left"), cloud.cloudroom.times_ran("/compact")),
            (1, 1)
        );
    });
}

#[test]
fn other_arguments_under_a_spawns_id_conflict() {
    Cloud::each(|cloud| {
        let (mut agent, id) = (cloud.agent_allowing(REPO), fresh_id());
        let thread = spawned(cloud, &agent.spawn(id.clone()).ok());
        for other in [
            json!({"prompt": "Begin "}),
            json!({"title": "Named"}),
            json!({"model": "gpt-7"}),
            json!({"reasoning_level": "low"}),
            json!({"github_repo": REPO}),
        ] {
            assert_has(
                &refused(agent.spawn(overlay(id.clone(), other)), "request_conflict"),
                id.clone(),
            );
        }
        refused(agent.tell(&thread, id.clone()), "request_conflict");
        refused(agent.stop(&thread, id), "request_conflict");
        assert_eq!(cloud.cloudroom.count_writes(), 1);
    });
}

#[test]
fn other_arguments_under_a_tells_id_conflict() {
    Cloud::each(|cloud| {
        let (thread, mut agent, id) = (idle_thread(cloud), cloud.agent(), fresh_id());
        agent.tell(&thread, id.clone()).ok();
        for other in [
            json!({"prompt": "Go back"}),
            json!({"mode": "steer"}),
            json!({"model": "gpt-7"}),
            json!({"thread_id": idle_thread(cloud).id}),
        ] {
            refused(agent.tell(&thread, overlay(id.clone(), other)), "request_conflict");
        }
        assert_eq!(cloud.cloudroom.count_writes(), 1);
    });
}

#[test]
fn identical_writes_that_were_each_answered_are_separate_requests() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        for _ in 0..3 {
            assert_eq!(agent.tell(&thread, json!({})).ok()["replayed"], false);
            assert_eq!(agent.spawn(json!({})).ok()["replayed"], false);
        }
        assert_eq!(
            (cloud.cloudroom.times_ran("Go on"), cloud.cloudroom.times_ran("Begin")),
            (3, 3)
        );
    });
}

#[test]
fn a_request_that_had_no_effect_can_be_tried_again_under_its_id() {
    Cloud::each(|cloud| {
        let (thread, mut agent, id) = (idle_thread(cloud), cloud.agent(), fresh_id());
        thread.archive();
        assert_has(&refused(agent.tell(&thread, id.clone()), "thread_not_writable"), id.clone());
        thread.unarchive();
        assert_eq!(agent.tell(&thread, id).ok()["replayed"], false);
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 1);
    });
}

#[test]
fn a_tell_that_cloudroom_refused_can_be_tried_again_under_its_id() {
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = Cloud::with(transport, Variant::Newer);
        let (thread, mut agent, id) = (idle_thread(&cloud), cloud.agent(), fresh_id());
        thread.set_switching(true);
        rejected_write(&cloud, agent.tell(&thread, id.clone()));
        thread.set_switching(false);
        assert_eq!(agent.tell(&thread, id).ok()["replayed"], false);
        assert_eq!(cloud.cloudroom.times_ran("Go on"), 1);
    }
}

#[test]
fn one_id_on_two_servers_is_never_answered_with_the_other_servers_thread() {
    let (cloud, other) = (Cloud::new(), Cloudroom::start(Variant::Newer));
    let id = fresh_id();
    cloud.agent().spawn(id.clone()).ok();
    let reply = cloud.world.launch().env("CLOUDROOM_SERVER_URL", other.url()).start().spawn(id);
    assert_eq!(reply.ok()["replayed"], false);
    assert_eq!(other.times_ran("Begin"), 1);
}

#[test]
fn the_loopback_names_of_one_port_are_one_server() {
    let cloud = Cloud::new();
    let (thread, id) = (idle_thread(&cloud), fresh_id());
    let first = cloud.agent().tell(&thread, id.clone()).ok();
    let by_name = cloud.cloudroom.url().replace("127.0.0.1", "localhost");
    let mut agent = cloud.world.launch().env("CLOUDROOM_SERVER_URL", by_name).start();
    assert_replay(agent.tell(&thread, id), &first);
}
