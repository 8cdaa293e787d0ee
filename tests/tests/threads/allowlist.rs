//! Which threads and repositories an agent may touch.

use crate::support::*;

/// Checks that tell, get and stop all end with this code, and that none wrote anything.
#[track_caller]
fn assert_out_of_reach(cloud: &Cloud, agent: &mut Agent, thread: &CloudThread, code: &str) {
    let writes = cloud.cloudroom.count_writes();
    refused(agent.tell(thread, json!({})), code);
    refused(agent.stop(thread, json!({})), code);
    let error = refused(agent.get(thread, json!({})), code);
    assert!(!error.to_string().contains("Look around"), "{error:#}");
    assert_eq!(cloud.cloudroom.count_writes(), writes);
}

#[test]
fn a_spawn_on_an_unlisted_repository_asks_cloudroom_nothing() {
    Cloud::each(|cloud| {
        let reply = cloud.agent_allowing("acme/other").spawn(json!({"github_repo": REPO}));
        let error = refused(reply, "repository_not_allowed");
        assert!(error["github_repo"] == REPO && error["request_id"].is_string(), "{error:#}");
        assert_eq!(cloud.cloudroom.count_all(), 0);
    });
}

#[test]
fn a_thread_of_an_unlisted_repository_is_out_of_reach() {
    Cloud::each(|cloud| {
        let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO));
        cloud.agent_allowing(REPO).get(&thread, json!({})).ok();
        let mut agent = cloud.agent_allowing("acme/other");
        assert_out_of_reach(cloud, &mut agent, &thread, "repository_not_allowed");
        assert_eq!(agent.get(&thread, json!({})).error()["github_repo"], REPO);
    });
}

#[test]
fn a_thread_whose_remote_is_not_github_is_out_of_reach() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent_allowing(REPO);
        for remote in [None, Some("https://gitlab.example/acme/widgets.git")] {
            let project = cloud.cloudroom.add_project_with_remote(REPO, remote);
            let thread = cloud.cloudroom.add_thread(&project);
            assert_out_of_reach(cloud, &mut agent, &thread, "repository_mismatch");
        }
    });
}

#[test]
fn a_local_thread_is_out_of_reach() {
    Cloud::each(|cloud| {
        let thread =
            cloud.cloudroom.add_thread_with(NewThread { local: true, ..Default::default() });
        assert_out_of_reach(cloud, &mut cloud.agent(), &thread, "cloud_only");
    });
}

#[test]
fn an_answer_about_another_thread_or_project_is_not_trusted() {
    Cloud::each(|cloud| {
        let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO));
        let mut agent = cloud.agent_allowing(REPO);
        for route in [Route::GetThread, Route::GetProject] {
            cloud.cloudroom.clear_faults();
            let other_id =
                |body: &mut Value| body["id"] = format!("{}x", body["id"].as_str().unwrap()).into();
            cloud.cloudroom.inject_always(route, Fault::Rewrite(other_id));
            assert_eq!(agent.tell(&thread, json!({})).error()["outcome_unknown"], false);
            assert_eq!(agent.stop(&thread, json!({})).error()["outcome_unknown"], false);
        }
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn every_write_checks_the_current_remote_even_if_no_notice_came() {
    Cloud::each(|cloud| {
        let project = cloud.cloudroom.add_project(REPO);
        let mut agent = cloud.agent_allowing(REPO);
        let thread = spawned(cloud, &agent.spawn(json!({"github_repo": REPO})).ok());
        agent.tell(&thread, json!({})).ok();
        agent.get(&thread, json!({})).ok();

        cloud.cloudroom.freeze_sockets();
        cloud.cloudroom.set_remote(&project, Some("https://github.com/other/place"));
        refused(agent.tell(&thread, json!({})), "repository_not_allowed");
        refused(agent.stop(&thread, json!({})), "repository_not_allowed");
        let moved_on = agent.spawn(json!({"github_repo": REPO})).ok();
        assert_ne!(moved_on["requested_execution"]["project"], project);
    });
}

#[test]
fn a_get_notices_a_changed_remote() {
    Cloud::each(|cloud| {
        let project = cloud.cloudroom.add_project(REPO);
        let (thread, mut agent) =
            (cloud.cloudroom.add_thread(&project), cloud.agent_allowing(REPO));
        agent.get(&thread, json!({})).ok();
        cloud.cloudroom.set_remote(&project, Some("https://github.com/other/place"));
        eventually("the get is refused", || agent.get(&thread, json!({})).is_error());
        refused(agent.get(&thread, json!({})), "repository_not_allowed");
    });
}

#[test]
fn two_agents_share_a_daemon_and_each_keeps_its_own_settings_in_either_order() {
    let ones = [("acme/red", "red-model"), ("acme/blue", "blue-model")];
    for order in [ones, [ones[1], ones[0]]] {
        Cloud::each(|cloud| {
            let mut agents = order.map(|(repo, model)| {
                let launch = cloud.world.launch().env("CLOUDROOM_GITHUB_REPO", repo);
                launch.env("CLOUDROOM_DEFAULT_MODEL", model).start()
            });
            let mut plain = cloud.agent();
            assert_eq!(cloud.world.get("/v1/status").json()["clients"], 3);

            let threads = [0, 1].map(|own| {
                let result = agents[own].spawn(json!({})).ok();
                assert_eq!(result["requested_execution"]["github_repo"], order[own].0);
                assert_eq!(spawned(cloud, &result).execution().model, order[own].1);
                spawned(cloud, &result)
            });
            for (own, other) in [(0, 1), (1, 0)] {
                agents[own].tell(&threads[own], json!({})).ok();
                assert_out_of_reach(
                    cloud,
                    &mut agents[own],
                    &threads[other],
                    "repository_not_allowed",
                );
                let trespass = agents[own].spawn(json!({"github_repo": order[other].0}));
                refused(trespass, "repository_not_allowed");
            }
            let unconfigured = spawned(cloud, &plain.spawn(json!({})).ok());
            assert_eq!(unconfigured.json()["projectId"], PERSONAL);
            assert_eq!(unconfigured.execution(), Execution::default());
        });
    }
}

#[test]
fn a_replay_is_no_way_around_an_allowlist() {
    Cloud::each(|cloud| {
        let mut insider = cloud.agent_allowing(REPO);
        let spawn = spawn_arguments(json!({"github_repo": REPO}));
        let thread = spawned(cloud, &insider.call("thread_spawn", spawn.clone()).ok());
        let tell = tell_arguments(&thread, json!({"request_id": new_request_id()}));
        let stop = json!({"thread_id": thread.id, "request_id": new_request_id()});
        insider.call("thread_tell", tell.clone()).ok();
        insider.call("thread_stop", stop.clone()).ok();

        let mut outsider = cloud.agent_allowing("acme/other");
        for (tool, arguments) in
            [("thread_spawn", spawn), ("thread_tell", tell), ("thread_stop", stop)]
        {
            refused(outsider.call(tool, arguments), "repository_not_allowed");
        }
    });
}

#[test]
fn what_the_person_did_outside_github_is_not_given_from_the_journal() {
    Cloud::each_variant(Transport::Http, |cloud| {
        let thread =
            cloud.cloudroom.add_thread(&cloud.cloudroom.add_project_with_remote(REPO, None));
        let as_person = |tool, arguments: &Value| {
            cloud.world.roomd(&["call", "--json", tool, &arguments.to_string()]).json()
        };
        let tell = tell_arguments(&thread, json!({"request_id": new_request_id()}));
        let wait = json!({"ids": [tell["request_id"]]});
        let stop = json!({"thread_id": thread.id, "request_id": new_request_id()});
        as_person("thread_tell", &tell);
        assert_eq!(as_person("thread_wait", &wait)["results"][0]["state"], "completed");
        as_person("thread_stop", &stop);
        // Only the journal knows of it now.
        thread.delete();
        cloud.world.lose_cache();

        let mut agent = cloud.agent_allowing(REPO);
        let waited = agent.call("thread_wait", wait.clone()).ok()["results"][0].to_string();
        assert!(waited.contains("repository_mismatch") && !waited.contains("Go on"), "{waited}");
        assert!(as_person("thread_wait", &wait).to_string().contains("Go on"));
        for (tool, arguments) in [("thread_tell", tell), ("thread_stop", stop)] {
            assert_eq!(as_person(tool, &arguments)["replayed"], true);
            refused(agent.call(tool, arguments), "repository_mismatch");
        }
    });
}

#[test]
fn a_spawn_on_a_default_repository_is_not_replayed_to_an_agent_without_it() {
    let cloud = Cloud::new();
    let id = json!({"request_id": new_request_id()});
    let mut insider = cloud.world.launch().env("CLOUDROOM_GITHUB_REPO", REPO).start();
    let thread = spawned(&cloud, &insider.spawn(id.clone()).ok());
    let error = cloud.agent().spawn(id).error();
    assert!(!error.to_string().contains(&thread.id), "{error:#}");
}

#[test]
fn a_get_does_not_tell_which_request_ids_a_thread_out_of_reach_has() {
    Cloud::each(|cloud| {
        let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO));
        let sent = cloud.agent_allowing(REPO).tell(&thread, json!({})).ok()["request_id"].take();
        let mut agent = cloud.agent_allowing("acme/other");
        for id in [sent, json!(new_request_id())] {
            refused(agent.get(&thread, json!({"request_id": id})), "repository_not_allowed");
        }
    });
}
