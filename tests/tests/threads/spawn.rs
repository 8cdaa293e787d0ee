//! `thread_spawn`.

use crate::support::*;

#[test]
fn a_spawn_goes_to_personal_with_the_default_agent() {
    Cloud::each(|cloud| {
        cloud.cloudroom.set_turns(Turns::Hold);
        let id = new_request_id();
        let result = cloud.agent().spawn(json!({"request_id": id})).ok();
        let thread = spawned(cloud, &result);
        assert_has(
            &result,
            json!({
                "request_id": id,
                "replayed": false,
                "thread": {"id": thread.id, "projectId": PERSONAL, "executionTarget": "cloud", "canSpawnChild": false},
                "requested_execution": {
                    "provider": "acp-devin",
                    "model": "gpt-6-1-sol-high",
                    "reasoning_level": "high",
                    "machine": "cloud",
                    "base_branch": null,
                    "github_repo": null,
                    "project": PERSONAL,
                },
                "repository_registration_used": false,
                "completion_verified": false,
            }),
        );
        assert!(result["note"].is_string());
        assert_eq!(thread.execution(), Execution::default());
        assert_eq!(cloud.cloudroom.times_ran("Begin"), 1);
        for route in [Route::ListProjects, Route::GetProject, Route::Register] {
            assert_eq!(cloud.cloudroom.count(route), 0, "{route:?}");
        }
    });
}

#[test]
fn cloudrooms_key_is_the_callers_uuid_as_given() {
    Cloud::each(|cloud| {
        let id = new_request_id().to_uppercase();
        cloud.agent().spawn(json!({"request_id": id})).ok();
        assert_eq!(cloud.cloudroom.instructions()[0].key, Some(id));
    });
}

#[test]
fn every_choice_reaches_cloudroom() {
    Cloud::each(|cloud| {
        let project = cloud.cloudroom.add_project(REPO);
        let choices = json!({
            "provider": "pi",
            "model": "vendor/demo-1",
            "reasoning_level": "low",
            "machine": "cloud",
            "base_branch": "release/1.2",
        });
        let more = json!({"github_repo": "Acme/Widgets", "title": "  --json 제목 "});
        let result = cloud.agent_allowing(REPO).spawn(overlay(choices.clone(), more)).ok();
        let requested = overlay(choices, json!({"github_repo": REPO, "project": project}));
        assert_eq!(result["requested_execution"], requested);

        let thread = spawned(cloud, &result);
        assert_eq!(thread.execution(), Execution::new("pi", "vendor/demo-1", "low"));
        assert_eq!(thread.base_branch().as_deref(), Some("release/1.2"));
        assert_has(&thread.json(), json!({"projectId": project, "title": "--json 제목"}));
    });
}

#[test]
fn each_omitted_setting_takes_its_own_default() {
    let cloud = Cloud::new();
    cloud
        .world
        .set("CLOUDROOM_DEFAULT_PROVIDER", "codex")
        .set("CLOUDROOM_DEFAULT_REASONING_LEVEL", "max");
    let thread = spawned(&cloud, &cloud.agent().spawn(json!({"model": "demo"})).ok());
    assert_eq!(thread.execution(), Execution::new("codex", "demo", "max"));
}

#[test]
fn the_default_repository_and_branch_apply() {
    Cloud::each(|cloud| {
        let project = cloud.cloudroom.add_project(REPO);
        cloud.world.set("CLOUDROOM_GITHUB_REPO", " Acme/Widgets ");
        cloud.world.set("CLOUDROOM_DEFAULT_BASE_BRANCH", " develop ");
        let thread = spawned(cloud, &cloud.agent().spawn(json!({})).ok());
        assert_eq!(thread.json()["projectId"], project);
        assert_eq!(thread.base_branch().as_deref(), Some("develop"));
    });
}

#[test]
fn personal_never_gets_a_branch() {
    Cloud::each(|cloud| {
        cloud.world.set("CLOUDROOM_DEFAULT_BASE_BRANCH", "develop");
        let mut agent = cloud.agent();
        let id = new_request_id();
        let named = agent.spawn(json!({"base_branch": "main", "request_id": id}));
        let error = refused(named, "branch_not_applicable");
        assert_eq!((&error["request_id"], error.get("phase")), (&json!(id), None));
        assert_eq!(cloud.cloudroom.count_all(), 0);

        assert_eq!(spawned(cloud, &agent.spawn(json!({})).ok()).base_branch(), None);
    });
}

#[test]
fn a_model_that_cloudroom_refuses_is_reported_and_the_id_stays_usable() {
    Cloud::each(|cloud| {
        cloud.cloudroom.set_models("acp-devin", &[("other", &["high"])]);
        let (mut agent, id) = (cloud.agent(), json!({"request_id": new_request_id()}));
        let error = rejected_write(cloud, agent.spawn(id.clone()));
        assert_has(&error, overlay(id.clone(), json!({"phase": "thread_creation"})));
        assert_mentions(&error, "gpt-6-1-sol-high is not available");
        assert_eq!(error["choices"]["acp-devin"], json!(["other"]));
        assert!(error["guidance"].as_str().unwrap().contains("choices"), "{error:#}");
        if cloud.is_http() {
            assert_has(&error, json!({"upstream_code": "invalid_model", "http_status": 400}));
        }

        cloud.cloudroom.set_models("acp-devin", &[("gpt-6-1-sol-high", &["high"])]);
        assert_eq!(agent.spawn(id).ok()["replayed"], false);
        assert_eq!(cloud.cloudroom.times_ran("Begin"), 1);
    });
}

#[test]
fn a_reply_about_another_kind_of_thread_is_not_taken_for_success() {
    let changes: [fn(&mut Value); 3] = [
        |thread| thread["executionTarget"] = "local".into(),
        |thread| thread["projectId"] = "proj_other".into(),
        |thread| thread["providerId"] = "codex".into(),
    ];
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        for (number, change) in changes.into_iter().enumerate() {
            cloud.cloudroom.inject(Route::Spawn, Fault::Rewrite(change));
            let error = in_doubt(agent.spawn(json!({"prompt": format!("Job {number}")})));
            let created = cloud.cloudroom.threads().remove(number);
            assert_has(
                &error,
                json!({"phase": "thread_creation", "returned_thread_id": created.id}),
            );
            assert!(cloud.is_http() || error["code"] == "invalid_cli_response", "{error:#}");
        }
    });
}

#[test]
fn a_retried_start_needs_a_permit_under_the_cap_and_then_holds_it() {
    Cloud::each(|cloud| {
        cloud.cloudroom.set_turns(Turns::Hold);
        cloud.cloudroom.set_starts(Starts::Fail);
        let mut agent = cloud.world.launch().env("ROOMD_MAX_RUNNING", "1").start();
        let id = json!({"request_id": new_request_id()});
        let failed = spawned(cloud, &agent.spawn(id.clone()).ok());
        cloud.cloudroom.set_starts(Starts::Succeed);
        let other = spawned(cloud, &agent.spawn(json!({"prompt": "Other"})).ok());

        assert_eq!(refused(agent.spawn(id.clone()), "too_many_running")["thread_id"], failed.id);
        assert_eq!(cloud.cloudroom.count(Route::RetryStart), 0);

        other.finish();
        eventually("there is room", || !agent.spawn(id.clone()).is_error());
        refused(agent.spawn(json!({"prompt": "One too many"})), "too_many_running");
        assert!(failed.running_turn().is_some());
    });
}

#[test]
fn repeating_a_spawn_whose_start_failed_retries_that_start() {
    Cloud::each(|cloud| {
        cloud.cloudroom.set_starts(Starts::Fail);
        let (mut agent, id) = (cloud.agent(), json!({"request_id": new_request_id()}));
        let thread = spawned(cloud, &agent.spawn(id.clone()).ok());
        assert_eq!(thread.status(), "error");

        cloud.cloudroom.set_starts(Starts::Succeed);
        assert_eq!(agent.spawn(id).ok()["thread_id"], thread.id);
        assert_eq!((cloud.cloudroom.threads().len(), cloud.cloudroom.times_ran("Begin")), (1, 1));
    });
}
