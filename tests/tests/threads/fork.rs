//! `thread_spawn` with `fork`.

use crate::support::*;

fn finished_codex_thread(cloud: &Cloud, project: &str) -> CloudThread {
    let execution = Execution::new("codex", "gpt-6.1-sol", "low");
    let new = NewThread { project_id: project.into(), execution, ..Default::default() };
    let thread = cloud.cloudroom.add_thread_with(new);
    thread.send("Write it");
    thread
}

#[test]
fn a_fork_has_its_sources_project_and_agent_and_its_own_answer() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let project = cloud.cloudroom.add_project(REPO);
        let source = finished_codex_thread(cloud, &project);
        cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/other");
        let mut agent = cloud.agent_allowing("acme/widgets,acme/other");
        let result = agent.spawn(json!({"fork": source.id})).ok();
        let fork = spawned(cloud, &result);
        assert_has(&fork.json(), json!({"sourceThreadId": source.id, "projectId": project}));
        assert_eq!(fork.execution(), source.execution());
        assert_eq!(result["requested_execution"]["github_repo"], REPO);

        let waited = agent.call("thread_wait", json!({"ids": [result["request_id"]]})).ok();
        assert!(waited.to_string().contains(&answer_to("Begin")), "{waited:#}");
    });
}

#[test]
fn a_fork_that_comes_just_before_its_turns_checkpoint_is_tried_again() {
    let cloud = Cloud::new();
    let source = finished_codex_thread(&cloud, PERSONAL);
    source.set_checkpoint_late(true);
    let gate = cloud.cloudroom.hold_reply(Route::Spawn);
    let mut agent = cloud.agent();
    let call = agent.start("thread_spawn", json!({"prompt": "Begin", "fork": source.id}));
    gate.wait_for_request();
    source.set_checkpoint_late(false);
    gate.release();

    agent.finish(call).ok();
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 2);
    assert_eq!(cloud.cloudroom.times_ran("Begin"), 1);
}

#[test]
fn only_a_newer_cloudroom_forks_to_another_agent() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let source = finished_codex_thread(cloud, PERSONAL);
        let other = json!({"fork": source.id, "provider": "pi", "model": "vendor/demo-1"});
        let reply = cloud.agent().spawn(other);
        if cloud.is_newer() {
            assert_eq!(spawned(cloud, &reply.ok()).execution().provider, "pi");
        } else {
            assert_mentions(&refused(reply, "cloudroom_rejected"), "Only Codex and Claude Code");
        }
    });
}

#[test]
fn a_resend_forks_from_the_same_turn_although_the_source_has_gone_on() {
    let cloud = Cloud::new();
    let source = idle_thread(&cloud);
    source.send("Write it");
    let mut agent = cloud.agent();
    let arguments = json!({"fork": source.id, "request_id": new_request_id()});
    cloud.cloudroom.inject(Route::Spawn, Fault::DropReply);
    in_doubt(agent.spawn(arguments.clone()));

    source.send("Write more");
    agent.spawn(arguments).ok();
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 2);
    assert_eq!(cloud.cloudroom.times_ran("Begin"), 1);
}

/// Cloudroom checks the source before it looks at the key, so its refusal says nothing of the first try.
#[test]
fn a_lost_fork_stays_in_doubt_if_its_source_is_archived_meanwhile() {
    let cloud = Cloud::new();
    let source = finished_codex_thread(&cloud, PERSONAL);
    let mut agent = cloud.agent();
    let arguments = json!({"fork": source.id, "request_id": new_request_id()});
    cloud.cloudroom.inject(Route::Spawn, Fault::DropReply);
    in_doubt(agent.spawn(arguments.clone()));

    source.archive();
    in_doubt(agent.spawn(arguments));
    assert_eq!(cloud.cloudroom.times_ran("Begin"), 1);
}

#[test]
fn a_fork_that_cannot_be_made_is_refused_before_anything_is_sent() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent();
    let off_the_allowlist = finished_codex_thread(&cloud, &cloud.cloudroom.add_project(REPO));
    refused(agent.spawn(json!({"fork": off_the_allowlist.id})), "repository_not_allowed");

    let source = finished_codex_thread(&cloud, PERSONAL);
    refused(agent.spawn(json!({"fork": source.id, "base_branch": "main"})), "invalid_input");
    source.archive();
    let error = refused(agent.spawn(json!({"fork": source.id})), "fork_unavailable");
    assert_mentions(&error, "is archived");
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 0);

    cloud.cloudroom.set_turns(Turns::Hold);
    let running = agent.spawn(json!({})).ok();
    let error = refused(agent.spawn(json!({"fork": running["thread_id"]})), "fork_unavailable");
    assert_mentions(&error, "has not finished a turn");
    assert_eq!(cloud.cloudroom.count(Route::Spawn), 1);
}

#[test]
fn a_fork_needs_the_http_transport() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let source = finished_codex_thread(&cloud, PERSONAL);
    refused(cloud.agent().spawn(json!({"fork": source.id})), "unsupported_by_transport");
}
