//! What is particular to speaking HTTP with Cloudroom.

use std::fs;

use crate::support::*;

#[test]
fn one_proof_serves_every_call_and_leaves_no_file() {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    let mut agents = [cloud.agent(), cloud.agent(), cloud.agent()];
    let calls =
        agents.each_mut().map(|agent| agent.start("thread_spawn", spawn_arguments(json!({}))));
    for (agent, call) in agents.iter_mut().zip(calls) {
        agent.finish(call).ok();
        agent.tell(&thread, json!({})).ok();
    }
    assert_eq!(cloud.cloudroom.count(Route::Prove), 1);
    assert_eq!(fs::read_dir(cloud.cloudroom.proof_directory()).unwrap().count(), 0);
}

#[test]
fn it_proves_itself_again_after_a_401_and_after_a_restart() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    agent.tell(&thread, json!({})).ok();
    for void_tokens in [Cloudroom::expire_tokens, Cloudroom::restart] {
        void_tokens(&cloud.cloudroom);
        agent.spawn(json!({})).ok();
        void_tokens(&cloud.cloudroom);
        agent.tell(&thread, json!({})).ok();
    }
    assert_eq!((cloud.cloudroom.times_ran("Begin"), cloud.cloudroom.times_ran("Go on")), (2, 3));
}

#[test]
fn a_proof_that_keeps_failing_is_a_definite_error() {
    let cloud = Cloud::new();
    cloud.cloudroom.inject_always(Route::Prove, Fault::FailBefore(403, "caller_proof_failed"));
    let mut agent = cloud.agent();
    assert_eq!(agent.spawn(json!({})).error()["outcome_unknown"], false);
    assert_eq!(fs::read_dir(cloud.cloudroom.proof_directory()).unwrap().count(), 0);

    cloud.cloudroom.clear_faults();
    eventually("a spawn works again", || !agent.spawn(json!({})).is_error());
}

#[test]
fn a_malformed_challenge_is_not_answered() {
    let changes: [fn(&mut Value); 4] = [
        |challenge| challenge["id"] = "../escaped".into(),
        |challenge| challenge["claim"] = "c".repeat(65).into(),
        |challenge| challenge["directory"] = "caller-proofs".into(),
        |challenge| {
            let parent = challenge["directory"].as_str().unwrap().replace("/caller-proofs", "");
            challenge["directory"] = parent.into();
        },
    ];
    for change in changes {
        let cloud = Cloud::new();
        cloud.cloudroom.inject_always(Route::Challenge, Fault::Rewrite(change));
        assert_eq!(cloud.agent().spawn(json!({})).error()["outcome_unknown"], false);
        assert_eq!(cloud.cloudroom.count(Route::Prove), 0);
        let beside = fs::read_dir(cloud.cloudroom.proof_directory().parent().unwrap()).unwrap();
        assert_eq!(beside.count(), 1);
    }
}

#[test]
fn a_proof_folder_that_is_a_link_is_not_written_to() {
    let cloud = Cloud::new();
    let (folder, elsewhere) = (cloud.cloudroom.proof_directory(), cloud.world.home().join("other"));
    fs::create_dir(&elsewhere).unwrap();
    fs::remove_dir(&folder).unwrap();
    std::os::unix::fs::symlink(&elsewhere, &folder).unwrap();
    assert_eq!(cloud.agent().spawn(json!({})).error()["outcome_unknown"], false);
    assert_eq!(cloud.cloudroom.count(Route::Prove), 0);
}

#[test]
fn independent_reads_are_made_at_the_same_time() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        let gates =
            [Route::GetThread, Route::CloudState].map(|route| cloud.cloudroom.hold_reply(route));
        let call = agent.start("thread_tell", tell_arguments(&thread, json!({})));
        gates.iter().for_each(Gate::wait_for_request);
        drop(gates);
        agent.finish(call).ok();
    });
}

#[test]
fn a_redirect_is_not_followed() {
    let (cloud, other) = (Cloud::new(), Cloudroom::start(Variant::Older));
    let target = format!("{}/api/v1/threads", other.url());
    cloud.cloudroom.inject_always(Route::Spawn, Fault::Redirect(target));
    cloud.agent().spawn(json!({})).error();
    assert_eq!(other.count_all(), 0);
}

#[test]
fn proxy_variables_are_ignored() {
    let (cloud, proxy) = (Cloud::new(), Cloudroom::start(Variant::Older));
    for name in ["http_proxy", "HTTP_PROXY", "ALL_PROXY"] {
        cloud.world.set(name, proxy.url());
    }
    cloud.agent().spawn(json!({})).ok();
    assert_eq!(proxy.count_all(), 0);
}

#[test]
fn the_callers_own_thread_is_not_passed_on() {
    let cloud = Cloud::new();
    cloud.world.set("ROOM_THREAD_ID", "thr_caller");
    let mut agent = cloud.agent();
    let thread = spawned(&cloud, &agent.spawn(json!({})).ok());
    agent.tell(&thread, json!({})).ok();
    let mentions_it = |request: &Request| request.json().to_string().contains("thr_caller");
    assert!(!cloud.cloudroom.requests().iter().any(mentions_it));
}

#[test]
fn an_unreadable_answer_suggests_the_cli_transport() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    for fault in [Fault::Garbage, Fault::Rewrite(|thread| *thread = json!({"v2": true}))] {
        cloud.cloudroom.clear_faults();
        cloud.cloudroom.inject_always(Route::GetThread, fault);
        let error = agent.tell(&thread, json!({})).error();
        assert_eq!(error["outcome_unknown"], false);
        assert!(error.to_string().contains("ROOMD_TRANSPORT=cli"), "{error:#}");
    }
}

#[test]
fn an_answer_over_a_mebibyte_is_clipped_and_does_not_fail_the_get() {
    let cloud = Cloud::new();
    let thread = busy(idle_thread(&cloud));
    thread.complete(&"x".repeat(1_200_000));
    let result = cloud.agent().get(&thread, json!({})).ok();
    assert_eq!(result["latest_available_output"]["original_chars"], 1_200_000);
}

#[test]
fn an_unreadable_answer_to_a_write_suggests_it_too() {
    let cloud = Cloud::new();
    cloud.cloudroom.inject(Route::Spawn, Fault::Garbage);
    let error = in_doubt(cloud.agent().spawn(json!({})));
    assert!(error["guidance"].as_str().unwrap().contains("ROOMD_TRANSPORT=cli"), "{error:#}");
}

#[test]
fn a_tell_to_a_thread_that_failed_to_start_says_how_to_start_it() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_starts(Starts::Fail);
    let mut agent = cloud.agent();
    let thread = spawned(&cloud, &agent.spawn(json!({})).ok());
    let error = rejected_write(&cloud, agent.tell(&thread, json!({})));
    assert!(error["guidance"].as_str().unwrap().contains("thread_spawn"), "{error:#}");
}

#[test]
fn a_registration_that_cannot_be_proved_asks_for_the_app() {
    let cloud = Cloud::new();
    cloud.cloudroom.inject_always(Route::Register, Fault::FailBefore(401, "caller_proof_required"));
    let error = cloud.agent_allowing(REPO).spawn(json!({"github_repo": REPO})).error();
    assert_has(
        &error,
        json!({"code": "github_registration_requires_approval", "http_status": 401}),
    );
    assert!(error["guidance"].as_str().unwrap().contains("Cloudroom"), "{error:#}");
}
