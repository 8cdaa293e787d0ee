//! Finding a repository's project, and registering the repository if it has none.

use crate::support::*;

fn spawn_on_repo(cloud: &Cloud) -> Reply {
    cloud.agent_allowing(REPO).spawn(json!({"github_repo": REPO}))
}

#[test]
fn an_unknown_repository_is_registered_once() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent_allowing(REPO);
        let first = agent.spawn(json!({"github_repo": REPO})).ok();
        let project = cloud.cloudroom.projects().remove(0).id;
        assert_eq!(first["repository_registration_used"], true);
        assert_eq!(spawned(cloud, &first).json()["projectId"], project);

        let second = agent.spawn(json!({"github_repo": REPO})).ok();
        assert_eq!(second["repository_registration_used"], false);
        assert_eq!(cloud.cloudroom.registrations(), [REPO]);
    });
}

#[test]
fn a_hidden_project_is_brought_back() {
    Cloud::each(|cloud| {
        let project = cloud.cloudroom.add_project(REPO);
        cloud.cloudroom.hide_project(&project);
        assert_eq!(spawn_on_repo(cloud).ok()["requested_execution"]["project"], project);
    });
}

#[test]
fn https_and_scp_style_remotes_match_in_any_case() {
    let cloud = Cloud::new();
    let mut agent = cloud.agent_allowing(REPO);
    for remote in [
        "https://github.com/acme/widgets",
        "https://github.com/Acme/Widgets.git",
        "git@github.com:acme/widgets.git",
        "git@github.com:acme/widgets",
    ] {
        let project = cloud.cloudroom.add_project_with_remote("any name", Some(remote));
        let result = agent.spawn(json!({"github_repo": REPO})).ok();
        assert_eq!(result["requested_execution"]["project"], project, "{remote}");
        cloud.cloudroom.delete_project(&project);
    }
    assert_eq!(cloud.cloudroom.count(Route::Register), 0);
}

#[test]
fn names_and_look_alike_remotes_do_not_match() {
    Cloud::each(|cloud| {
        cloud.cloudroom.add_project_with_remote(REPO, None);
        for remote in [
            "http://github.com/acme/widgets",
            "https://user:secret@github.com/acme/widgets",
            "https://github.com:8443/acme/widgets",
            "https://github.com/acme/widgets?x=1",
            "https://github.com/acme/widgets/tree/main",
            "https://github.com.example/acme/widgets",
            "https://notgithub.example/github.com/acme/widgets",
            "git@github.com.example:acme/widgets",
            "https://github.com/acme/widgets-2",
        ] {
            cloud.cloudroom.add_project_with_remote("widgets", Some(remote));
        }
        let result = spawn_on_repo(cloud).ok();
        let registered = cloud.cloudroom.projects().pop().unwrap();
        assert_eq!(registered.remote.unwrap(), "https://github.com/acme/widgets.git");
        assert_eq!(result["requested_execution"]["project"], registered.id);
    });
}

#[test]
fn two_projects_on_one_remote_are_ambiguous() {
    Cloud::each(|cloud| {
        cloud.cloudroom.add_project(REPO);
        cloud.cloudroom.add_project_with_remote("twin", Some("git@github.com:acme/widgets.git"));
        let error = refused(spawn_on_repo(cloud), "ambiguous_repository");
        assert_has(&error, json!({"github_repo": REPO, "phase": "repository_resolution"}));
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn a_failed_lookup_never_falls_back_to_personal() {
    Cloud::each(|cloud| {
        cloud
            .cloudroom
            .inject_always(Route::ListProjects, Fault::FailBefore(500, "internal_error"));
        let error = refused(spawn_on_repo(cloud), rejection(cloud));
        assert_has(&error, json!({"github_repo": REPO, "phase": "repository_resolution"}));
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn a_failed_registration_is_tried_once_and_creates_no_thread() {
    let cases = [
        (Fault::FailBefore(500, "internal_error"), "github_registration_failed"),
        (Fault::DropRequest, "github_registration_failed"),
        (Fault::Redirect("/api/v1/elsewhere".to_owned()), "github_registration_failed"),
        (Fault::Oversized(65_537), "github_response_limit"),
        (Fault::Garbage, "invalid_github_response"),
        (Fault::Rewrite(|body| body["projectId"] = PERSONAL.into()), "invalid_github_response"),
        (
            Fault::Rewrite(|body| body["projectId"] = "proj_a/../b".into()),
            "invalid_github_response",
        ),
    ];
    Cloud::each(|cloud| {
        for (number, (fault, code)) in cases.iter().enumerate() {
            let repo = format!("acme/repo-{number}");
            cloud.cloudroom.inject(Route::Register, fault.clone());
            let error = cloud.agent_allowing(&repo).spawn(json!({"github_repo": repo})).error();
            let context =
                json!({"code": code, "phase": "repository_registration", "github_repo": repo});
            assert_has(&error, overlay(context, json!({"outcome_unknown": true})));
            assert!(error["guidance"].is_string() && error["request_id"].is_string(), "{error:#}");
            assert!(number > 0 || error["http_status"] == 500, "{error:#}");
        }
        assert_eq!(cloud.cloudroom.count(Route::Register), cases.len());
        assert!(
            cloud.cloudroom.requests().iter().all(|request| !request.uri.contains("elsewhere"))
        );
        assert_eq!(cloud.cloudroom.count(Route::Spawn), 0);
    });
}

#[test]
fn a_spawn_goes_on_under_its_id_after_a_registration_whose_reply_was_lost() {
    Cloud::each(|cloud| {
        cloud.cloudroom.inject(Route::Register, Fault::DropReply);
        let mut agent = cloud.agent_allowing(REPO);
        let arguments = json!({"github_repo": REPO, "request_id": new_request_id()});
        in_doubt(agent.spawn(arguments.clone()));
        agent.spawn(arguments).ok();
        assert_eq!(
            (cloud.cloudroom.registrations().len(), cloud.cloudroom.threads().len()),
            (1, 1)
        );
    });
}

#[test]
fn the_registered_project_is_verified() {
    Cloud::each(|cloud| {
        let gate = cloud.cloudroom.hold_reply(Route::Register);
        let mut agent = cloud.agent_allowing(REPO);
        let call = agent.start("thread_spawn", spawn_arguments(json!({"github_repo": REPO})));
        gate.wait_for_request();
        let project = cloud.cloudroom.projects().remove(0).id;
        cloud.cloudroom.set_remote(&project, Some("https://github.com/other/place"));
        gate.release();

        assert_has(
            &agent.finish(call).error(),
            json!({
                "code": "repository_mismatch",
                "repository_registration_used": true,
                "returned_project_id": project,
            }),
        );
        assert_eq!(cloud.cloudroom.count(Route::Spawn), 0);
    });
}

#[test]
fn a_registration_is_reported_even_if_the_thread_is_refused() {
    Cloud::each(|cloud| {
        cloud.cloudroom.inject(Route::Spawn, Fault::FailBefore(400, "invalid_model"));
        assert_has(
            &spawn_on_repo(cloud).error(),
            json!({
                "phase": "thread_creation",
                "github_repo": REPO,
                "repository_registration_used": true,
                "project_id": cloud.cloudroom.projects()[0].id,
            }),
        );
    });
}
